package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
)

// Programs are those that this package runs.
var Programs = []string{"go", "ip", "ldd", "nft", "nsenter"}

// CheckVisible fails for a path that the lab's tmpfs would hide.
func CheckVisible(paths ...string) error {
	for _, path := range paths {
		if path, _ = filepath.Abs(path); strings.HasPrefix(path+"/", diskDir+"/") {
			return fmt.Errorf("real nodes get a new %s, which would hide %s; use another place", diskDir, path)
		}
	}
	return nil
}

var (
	// clientAddr is where DialContext's connections come from. Any other connection of the
	// lab to a machine comes from that machine's gateway, so a filter can tell them apart.
	clientAddr = netip.MustParseAddr("172.30.0.1")
	// forwardAddr has a port for each Forward.
	forwardAddr = netip.MustParseAddr("172.30.0.2")
	forwards    atomic.Uint32
)

const firstForwardPort = 6443

// natTable masquerades, so that a machine can be forwarded to itself. The last chain is
// never used: it tries what the faults and kube-proxy need of the kernel.
const natTable = `table ip lab {
	chain forwards { type nat hook prerouting priority dstnat; }
	chain replies { type nat hook postrouting priority srcnat; ct status dnat masquerade; }
	chain features { type filter hook prerouting priority raw; tcp dport 0 numgen random mod 2 0 fib daddr type local reject with tcp reset; }
}
delete chain ip lab features`

// setUp turns this process's namespaces into the router and the home of the disks.
var setUp = sync.OnceValue(func() error {
	// Anywhere else, what follows would change the real machine.
	if !netns.InsideAsRoot() {
		return errors.New("machines need a process that netns.RerunAsRoot has started")
	}
	if err := mountTmpfs(diskDir); err != nil {
		return fmt.Errorf("mount a tmpfs on %s: %w", diskDir, err)
	}
	for _, setting := range []string{"ip_forward", "conf/all/route_localnet"} {
		if err := os.WriteFile("/proc/sys/net/ipv4/"+setting, []byte("1"), 0); err != nil {
			return fmt.Errorf("the lab's own network namespace needs a writable /proc/sys: %w", err)
		}
	}
	// A kernel that filters bridges would bridge a machine's packet to itself, and so lose it.
	if err := os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte("0"), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ctx := context.Background()
	if err := nft(ctx, natTable); err != nil {
		return fmt.Errorf("the kernel must be Linux 5.11 or later, with nftables: run `modprobe -a nf_tables nft_chain_nat nft_masq nft_numgen nft_fib_ipv4 nft_reject_ipv4`: %w", err)
	}
	return ip(ctx, fmt.Sprintf("address add %s dev lo", clientAddr))
})

// Forward returns a new address at which machines reach target, as through a load
// balancer. target is on a machine, or on the lab's loopback.
func Forward(ctx context.Context, target netip.AddrPort) (netip.AddrPort, error) {
	if err := setUp(); err != nil {
		return netip.AddrPort{}, err
	}
	addr := netip.AddrPortFrom(forwardAddr, uint16(firstForwardPort+forwards.Add(1)-1))
	return addr, nft(ctx, fmt.Sprintf("add rule ip lab forwards ip daddr %s tcp dport %d dnat to %s", addr.Addr(), addr.Port(), target))
}

// DialContext connects to a machine or one of its pods as a client does that is no part
// of the lab's servers.
func DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: clientAddr.AsSlice()}}
	return dialer.DialContext(ctx, network, address)
}

func nft(ctx context.Context, script string) error {
	_, err := programs.Run(ctx, script+"\n", "nft", "--file", "-")
	return err
}

func ip(ctx context.Context, commands ...string) error {
	_, err := programs.Run(ctx, strings.Join(commands, "\n")+"\n", "ip", "-batch", "-")
	return err
}
