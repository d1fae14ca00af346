package proxy

import (
	"net/netip"
	"sync"
	"sync/atomic"
)

// slots counts what is in use, in total and by key. The zero value is empty.
type slots[K comparable] struct {
	mu    sync.Mutex
	total int
	byKey map[K]int

	overTotal, overKey atomic.Uint64 // refusals
}

// take counts a slot, which must then be released, unless that would break a limit.
func (s *slots[K]) take(key K, maxTotal, maxPerKey int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.total >= maxTotal:
		s.overTotal.Add(1)
		return false
	case s.byKey[key] >= maxPerKey:
		s.overKey.Add(1)
		return false
	case s.byKey == nil:
		s.byKey = map[K]int{}
	}
	s.total++
	s.byKey[key]++
	return true
}

func (s *slots[K]) release(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total--
	if s.byKey[key]--; s.byKey[key] == 0 {
		delete(s.byKey, key)
	}
}

func (s *slots[K]) inUse() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}

// clientOf counts an IPv6 network as one client, since one machine usually has all of it.
func clientOf(address netip.Addr) netip.Prefix {
	return netip.PrefixFrom(address, min(address.BitLen(), 64)).Masked()
}

// admit takes a slot for a client's connection or HTTP/2 request. A trusted proxy has no limit of its own.
func (p *Proxy) admit(from *slots[netip.Prefix], address netip.Addr) bool {
	perClient := p.limits.MaxConnectionsPerClient
	if p.trusted.contains(address) {
		perClient = p.limits.MaxConnections
	}
	return from.take(clientOf(address), p.limits.MaxConnections, perClient)
}
