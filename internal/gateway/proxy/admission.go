package proxy

import (
	"net/netip"
	"sync"
	"sync/atomic"
)

// admission limits the open client connections, or the open HTTP/2 requests, over all sockets.
type admission struct {
	limits  Limits
	trusted trustedProxies

	overTotal, overClient, badHandshakes atomic.Uint64

	mu       sync.Mutex
	open     int
	byClient map[netip.Prefix]int
}

func newAdmission(limits Limits, trusted trustedProxies) *admission {
	return &admission{limits: limits, trusted: trusted, byClient: map[netip.Prefix]int{}}
}

// clientOf counts an IPv6 network as one client, since one machine usually has all of it.
func clientOf(address netip.Addr) netip.Prefix {
	return netip.PrefixFrom(address, min(address.BitLen(), 64)).Masked()
}

// admit counts a connection, which must then be released, unless that would break a limit.
func (a *admission) admit(address netip.Addr) bool {
	client := clientOf(address)
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.open >= a.limits.MaxConnections:
		a.overTotal.Add(1)
		return false
	case a.byClient[client] >= a.limits.MaxConnectionsPerClient && !a.trusted.contains(address):
		a.overClient.Add(1)
		return false
	}
	a.open++
	a.byClient[client]++
	return true
}

func (a *admission) release(address netip.Addr) {
	client := clientOf(address)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open--
	if a.byClient[client]--; a.byClient[client] == 0 {
		delete(a.byClient, client)
	}
}

func (a *admission) connections() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.open
}
