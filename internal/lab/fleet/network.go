package fleet

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"
)

// podRange starts the pods' addresses. EndpointSlices refuse loopback, so outside
// a network namespace these are names only: no packet is ever sent to one.
var podRange = netip.MustParseAddr("10.128.0.0")

// A network maps pod addresses to the loopback listeners behind them.
type network struct {
	mu        sync.Mutex
	last      netip.Addr
	listeners map[netip.AddrPort]string
}

func newNetwork() *network {
	return &network{last: podRange, listeners: map[netip.AddrPort]string{}}
}

// DialContext connects to a pod's address and one of its declared container
// ports, and fits [http.Transport]. Any other address is refused without a packet.
func (f *Fleet) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	addr, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, fmt.Errorf("dial pod %s: %w", address, err)
	}
	f.network.mu.Lock()
	listener, ok := f.network.listeners[addr]
	f.network.mu.Unlock()
	if !ok {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: net.TCPAddrFromAddrPort(addr), Err: syscall.ECONNREFUSED}
	}
	return new(net.Dialer).DialContext(ctx, network, listener)
}

func (n *network) allocate() netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.last = n.last.Next()
	return n.last
}

// serveHTTP is the default Program. It answers every request with the pod's name.
func (n *network) serveHTTP(ctx context.Context, c Container) error {
	if addrs := declaredAddrs(c.IP, c.Pod); len(addrs) > 0 {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", nodeIP+":0")
		if err != nil {
			return err
		}
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, c.Pod.Name)
		})}
		var wg sync.WaitGroup
		wg.Go(func() { _ = server.Serve(listener) })
		defer wg.Wait()
		defer server.Close()
		defer n.publish(addrs, listener.Addr().String())()
	}
	c.Ready()
	select {
	case <-ctx.Done():
	case <-c.Stop:
	}
	return nil
}

func (n *network) publish(addrs []netip.AddrPort, listener string) (withdraw func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, addr := range addrs {
		n.listeners[addr] = listener
	}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, addr := range addrs {
			delete(n.listeners, addr)
		}
	}
}

func declaredAddrs(ip netip.Addr, pod *corev1.Pod) (addrs []netip.AddrPort) {
	for _, c := range pod.Spec.Containers {
		for _, p := range c.Ports {
			addrs = append(addrs, netip.AddrPortFrom(ip, uint16(p.ContainerPort)))
		}
	}
	return addrs
}
