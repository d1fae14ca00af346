package main

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
)

const podPort = 8080

// A webPod answers every request with replyBytes.
type webPod struct {
	address  netip.Addr
	server   *http.Server
	requests atomic.Int64
}

func (a *testbed) listenAsPod() (netip.Addr, net.Listener, error) {
	a.lastPod = a.lastPod.Next()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(a.lastPod, podPort)))
	return a.lastPod, listener, err
}

func (a *testbed) startWebPod() (*webPod, error) {
	address, listener, err := a.listenAsPod()
	if err != nil {
		return nil, err
	}
	pod, reply := &webPod{address: address}, make([]byte, replyBytes)
	pod.server = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		pod.requests.Add(1)
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(reply) // The load generator counts failures.
	})}
	return pod, a.lab.Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { pod.server.Close() })()
		_ = pod.server.Serve(listener) // It ends when the pod is stopped.
	})
}

// startBulkPod starts a pod that sends without end to whoever connects.
func (a *testbed) startBulkPod() error {
	address, listener, err := a.listenAsPod()
	if err != nil {
		return err
	}
	a.bulk = address
	return a.lab.Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { listener.Close() })()
		block := make([]byte, bulkBlock)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			// If the lab has closed, so will the listener.
			_ = a.lab.Go(func(context.Context) {
				defer conn.Close()
				for err := error(nil); err == nil; {
					_, err = conn.Write(block)
				}
			})
		}
	})
}
