package main

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	grpctesting "google.golang.org/grpc/interop/grpc_testing"
)

const podPort = 8080

// The paths of a webPod.
const (
	smallPath  = "/api/v1/items/42"
	largePath  = "/large"
	uploadPath = "/upload"
	echoPath   = "/echo"
	// filteredPath is what the filters make of unfilteredPath.
	unfilteredPath, filteredPath = "/old/items", "/new/items"
)

// The bodies are random, so that bytes out of order are noticed.
var small, large = randomBytes(1 << 10), randomBytes(1 << 20)

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It never fails.
	return b
}

// startPod serves at a new address until the lab closes.
func (a *testbed) startPod(serve func(net.Listener) error, stop func()) (netip.Addr, error) {
	a.lastPod = a.lastPod.Next()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(a.lastPod, podPort)))
	if err != nil {
		return netip.Addr{}, err
	}
	return a.lastPod, a.lab.Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { listener.Close(); stop() })()
		_ = serve(listener) // Clients count the failures of a pod that has ended.
	})
}

// A webPod speaks HTTP/1.1. It refuses a request that the proxy did not forward as it should.
type webPod struct {
	address  netip.Addr
	server   http.Server
	requests atomic.Int64
}

func (a *testbed) startWebPod() (pod *webPod, err error) {
	pod = new(webPod)
	pod.server.Handler = pod
	pod.address, err = a.startPod(pod.server.Serve, func() { pod.server.Close() })
	return pod, err
}

var uploadBuffers = sync.Pool{New: func() any { return new([1 << 20]byte) }}

func (p *webPod) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.requests.Add(1)
	reply, right := small, r.Header.Get("X-Forwarded-For") != ""
	switch r.URL.Path {
	case smallPath:
	case largePath:
		reply = large
	case filteredPath:
		right = right && r.Header.Get("Set") != "" && r.Header.Get("Added") != "" && r.Header.Get("Removed") == ""
	case uploadPath:
		buffer := uploadBuffers.Get().(*[1 << 20]byte)
		defer uploadBuffers.Put(buffer)
		right = right && expectAll(r.Body, buffer[:], large) == nil
	case echoPath:
		websocket.Handler(echo).ServeHTTP(w, r)
		return
	default:
		right = false
	}
	if !right {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
	_, _ = w.Write(reply) // The client counts failures.
}

func echo(socket *websocket.Conn) {
	socket.PayloadType = websocket.BinaryFrame
	_, _ = io.Copy(socket, socket) // The client counts failures.
}

var (
	grpcRequest  = &grpctesting.SimpleRequest{ResponseSize: int32(len(small))}
	grpcResponse = &grpctesting.SimpleResponse{Payload: &grpctesting.Payload{Body: small}}
)

type grpcPod struct {
	grpctesting.UnimplementedBenchmarkServiceServer
}

func (grpcPod) UnaryCall(_ context.Context, request *grpctesting.SimpleRequest) (*grpctesting.SimpleResponse, error) {
	if request.GetResponseSize() != grpcRequest.GetResponseSize() {
		return nil, errWrongBytes
	}
	return grpcResponse, nil
}

func (a *testbed) startGRPCPod() (netip.Addr, error) {
	server := grpc.NewServer()
	grpctesting.RegisterBenchmarkServiceServer(server, grpcPod{})
	return a.startPod(server.Serve, server.Stop)
}

// serveBulk sends the large body again and again to whoever connects.
func (a *testbed) serveBulk(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		// If the lab has closed, so will the listener.
		_ = a.lab.Go(func(context.Context) {
			defer conn.Close()
			for err := error(nil); err == nil; {
				_, err = conn.Write(large)
			}
		})
	}
}
