package machine

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
)

// A Block stops the packets between a machine with its pods, and something else.
type Block struct {
	Link Link
	// Other is the other side.
	Other netip.Prefix
	// Port, unless zero, limits the block to that TCP port of Other.
	Port uint16
	// Refuse answers the machine's packets with a reset. It needs a Port.
	Refuse bool
	// Percent, unless zero, limits the block to that share of the packets, picked at random.
	Percent int
}

// Ranges returns the addresses of a machine and its pods.
func (l Link) Ranges() []netip.Prefix { return []netip.Prefix{Only(l.Addr), l.Pods} }

// Everything is the range of all addresses.
var Everything = netip.PrefixFrom(netip.IPv4Unspecified(), 0)

// Only returns the range of one address.
func Only(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// A Filter is a set of blocks in the router.
type Filter struct{ table string }

var filters atomic.Int32

// NewFilter returns one that blocks nothing.
func NewFilter() Filter { return Filter{fmt.Sprint("filter", filters.Add(1))} }

// Set replaces the blocks in one step. Of two that cover a packet, the first counts.
func (f Filter) Set(ctx context.Context, blocks []Block) error {
	var from, to strings.Builder
	for _, b := range blocks {
		machine := fmt.Sprintf("{ %s, %s }", b.Link.Addr, b.Link.Pods)
		outbound := fmt.Sprintf("ip saddr %s ip daddr %s", machine, b.Other)
		inbound := fmt.Sprintf("ip daddr %s ip saddr %s", machine, b.Other)
		if b.Port != 0 {
			outbound += fmt.Sprint(" tcp dport ", b.Port)
			inbound += fmt.Sprint(" tcp sport ", b.Port)
		}
		if b.Percent != 0 {
			chance := fmt.Sprint(" numgen random mod 100 < ", b.Percent)
			outbound, inbound = outbound+chance, inbound+chance
		}
		if b.Refuse {
			fmt.Fprintln(&from, outbound, "reject with tcp reset")
			fmt.Fprintln(&to, inbound, "tcp flags & rst != 0 accept")
		}
		fmt.Fprintln(&from, outbound, "drop")
		fmt.Fprintln(&to, inbound, "drop")
	}
	// The chains stand outside the address translation, so they see what the machine sees.
	return nft(ctx, fmt.Sprintf(`table ip %[1]s
delete table ip %[1]s
table ip %[1]s {
chain outbound { type filter hook prerouting priority raw;
%[2]s}
chain inbound { type filter hook postrouting priority srcnat + 1;
%[3]s}
}`, f.table, &from, &to))
}
