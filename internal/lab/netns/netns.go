// Package netns runs this program again in a network namespace of its own, as
// `unshare -rn` would. There, pods and Gateways can have addresses that are not
// loopback, and low ports, and still no packet can leave.
package netns

import (
	"errors"
	"net/netip"
	"os"
)

// Every address of these ranges is local inside the namespace.
var (
	// Pods has the addresses that a fleet gives to its pods.
	Pods = netip.MustParsePrefix("10.128.0.0/16")
	// Pool is for a gateway's address pool.
	Pool = netip.MustParsePrefix("192.0.2.0/24")
)

// ErrUnavailable means that this system gives an ordinary user no network namespace.
var ErrUnavailable = errors.New("cannot create a network namespace")

const marker = "HOLDFAST_LAB_NETNS"

// Inside reports whether this process was started by Rerun. It must then call SetUp.
func Inside() bool { return os.Getenv(marker) != "" }
