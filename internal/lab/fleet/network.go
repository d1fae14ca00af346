package fleet

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// How Linux treats a connection attempt that gets no answer, without its backoff.
const (
	connectRetry   = time.Second
	connectTimeout = 127 * time.Second
)

// A network knows which node has which address.
type network struct {
	allocator

	ownersMu sync.Mutex
	// owners has port 0 for an address that is wholly one node's.
	owners map[netip.AddrPort]*stack
}

func newNetwork(l *lab.Lab, local bool) *network {
	return &network{allocator: allocator{lab: l, local: local}, owners: map[netip.AddrPort]*stack{}}
}

// DialContext connects to a pod's address or a node's as a client in the cluster
// would, and fits [net/http.Transport]. So it reaches an isolated node, and times out
// on a dead one. An address that is not the fleet's is refused without a packet.
func (f *Fleet) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	addr, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", address, err)
	}
	listener, err := f.network.resolve(ctx, addr)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: net.TCPAddrFromAddrPort(addr), Err: err}
	}
	var dialer net.Dialer
	if canFilter {
		dialer.LocalAddr = &net.TCPAddr{IP: clientIP.AsSlice()}
	}
	return dialer.DialContext(ctx, network, listener.String())
}

// resolve returns the listener behind addr. It waits while addr is silent.
func (n *network) resolve(ctx context.Context, addr netip.AddrPort) (net.Addr, error) {
	refused := os.NewSyscallError("connect", syscall.ECONNREFUSED)
	for start := time.Now(); time.Since(start) < connectTimeout; {
		owner := n.owner(addr)
		if owner == nil {
			return nil, refused
		}
		switch listener, silent := owner.find(addr); {
		case listener != nil:
			return listener, nil
		case !silent:
			return nil, refused
		case !lab.Sleep(ctx, connectRetry):
			return nil, ctx.Err()
		}
	}
	return nil, os.NewSyscallError("connect", syscall.ETIMEDOUT)
}

func (n *network) owner(addr netip.AddrPort) *stack {
	n.ownersMu.Lock()
	defer n.ownersMu.Unlock()
	if owner := n.owners[addr]; owner != nil {
		return owner
	}
	return n.owners[netip.AddrPortFrom(addr.Addr(), 0)]
}

// assignNode gives a stack its node's address, and returns it with the kubelet's port.
func (n *network) assignNode(s *stack) (netip.AddrPort, error) {
	addr, err := n.node()
	if err != nil {
		return addr, err
	}
	owned := addr
	if addr.Addr() != localhost {
		owned = netip.AddrPortFrom(addr.Addr(), 0)
	}
	n.ownersMu.Lock()
	defer n.ownersMu.Unlock()
	n.owners[owned] = s
	return addr, nil
}

// assignPod gives a stack an address for a pod.
func (n *network) assignPod(s *stack) (netip.Addr, error) {
	ip, err := n.pod()
	if err != nil {
		return ip, err
	}
	n.ownersMu.Lock()
	defer n.ownersMu.Unlock()
	n.owners[netip.AddrPortFrom(ip, 0)] = s
	return ip, nil
}

// releasePod undoes assignPod.
func (n *network) releasePod(s *stack, ip netip.Addr) {
	if !s.forget(ip) {
		return
	}
	n.ownersMu.Lock()
	defer n.ownersMu.Unlock()
	delete(n.owners, netip.AddrPortFrom(ip, 0))
}
