package fleet

import (
	"net/netip"
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/lab"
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
