// Package netns runs this program again in a network namespace of its own, as
// `unshare -rn` would. There, pods and Gateways can have addresses that are not
// loopback, and low ports, and still no packet can leave.
package netns

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
)

// Every address of these ranges is local inside the namespace.
var (
	// Fleets has the addresses that fleets give to their nodes and pods.
	Fleets = netip.MustParsePrefix("100.64.0.0/10")
	// Pods is for servers that a test or a benchmark starts in place of pods.
	Pods = netip.MustParsePrefix("10.128.0.0/16")
	// Pool is for a gateway's address pool.
	Pool = netip.MustParsePrefix("192.0.2.0/24")
)

// ErrUnavailable means that this system gives an ordinary user no network namespace.
var ErrUnavailable = errors.New("cannot create a network namespace")

// marker tells a process that it has been started again, and how.
const marker, asRoot = "HOLDFAST_LAB_NETNS", "root"

// rerunAs is the marker's value. Programs that this one starts do not inherit it, so they
// can make namespaces of their own.
var rerunAs = func() string {
	defer os.Unsetenv(marker)
	return os.Getenv(marker)
}()

// Inside reports whether this process was started by Rerun or RerunAsRoot. It must then
// call SetUp.
func Inside() bool { return rerunAs != "" }

// InsideAsRoot reports whether it was started by RerunAsRoot, and has called SetUp.
func InsideAsRoot() bool { return rerunAs == asRoot && isSetUp }

var isSetUp bool

// IsLocal reports whether SetUp has put one of the ranges on the loopback interface.
// It asks the kernel, so it also answers in a child of the process that called SetUp.
func IsLocal(prefix netip.Prefix) bool {
	lo, err := net.InterfaceByName("lo")
	if err != nil {
		return false
	}
	addrs, _ := lo.Addrs() // With none the answer is no, which is safe.
	want := netip.PrefixFrom(prefix.Addr().Next(), prefix.Bits()).String()
	return slices.ContainsFunc(addrs, func(addr net.Addr) bool { return addr.String() == want })
}
