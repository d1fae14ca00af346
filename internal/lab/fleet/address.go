package fleet

import (
	"encoding/binary"
	"net/netip"
	"runtime"
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
	"github.com/holdfast-k8s/holdfast/internal/lab/port"
)

const (
	// blockSize times port.Count addresses fit into each range, which is a /10.
	blockSize = 256

	standardKubeletPort = 10250
)

// The ranges for use outside a lab's network namespace.
var (
	loopbackNodes = netip.MustParsePrefix("127.64.0.0/10")
	// EndpointSlices refuse loopback, and any other unicast address leads off the
	// machine. They accept multicast, to which no kernel opens a TCP connection.
	multicastPods = netip.MustParsePrefix("239.64.0.0/10")
)

// An allocator gives out addresses that no other fleet has, and none twice.
//
// It takes them in blocks. A block's number comes from a port that the lab has
// reserved, so it is unique among processes too, and free again however they end.
type allocator struct {
	lab *lab.Lab
	// local says that netns.Fleets is local, so that anything can listen there.
	local bool

	mu    sync.Mutex
	block uint16 // the reserved port
	used  uint32 // addresses of the block
}

// node returns the address and port of a new node's kubelet.
func (a *allocator) node() (netip.AddrPort, error) {
	switch {
	case a.local:
		ip, _, err := a.next(netns.Fleets)
		return netip.AddrPortFrom(ip, standardKubeletPort), err
	case runtime.GOOS == "linux":
		// The machine may have a real kubelet, which listens on all addresses.
		ip, reserved, err := a.next(loopbackNodes)
		return netip.AddrPortFrom(ip, reserved), err
	default:
		// Other systems have only 127.0.0.1 on loopback.
		return a.lab.FreeAddr()
	}
}

// pod returns the address of a new sandbox.
func (a *allocator) pod() (netip.Addr, error) {
	within := multicastPods
	if a.local {
		within = netns.Fleets
	}
	ip, _, err := a.next(within)
	return ip, err
}

func (a *allocator) next(within netip.Prefix) (_ netip.Addr, block uint16, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// Addresses that end in 0 or 255 work, but look like mistakes.
	if a.block == 0 || a.used == blockSize-2 {
		reserved, err := a.lab.FreeAddr()
		if err != nil {
			return netip.Addr{}, 0, err
		}
		a.block, a.used = reserved.Port(), 0
	}
	a.used++
	// The first block stays unused: the interface has its own address there.
	offset := (1+uint32(a.block)%port.Count)*blockSize + a.used
	var ip [4]byte
	binary.BigEndian.PutUint32(ip[:], binary.BigEndian.Uint32(within.Addr().AsSlice())+offset)
	return netip.AddrFrom4(ip), a.block, nil
}
