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

// move counts a slot under another key, unless that would break its limit.
func (s *slots[K]) move(from, to K, maxPerKey int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if from != to && s.byKey[to] >= maxPerKey {
		s.overKey.Add(1)
		return false
	}
	s.byKey[to]++
	s.forget(from)
	return true
}

func (s *slots[K]) release(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total--
	s.forget(key)
}

func (s *slots[K]) forget(key K) {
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

// admit takes a slot for a client's connection or HTTP/2 request.
func (p *Proxy) admit(from *slots[netip.Prefix], address netip.Addr) bool {
	return from.take(clientOf(address), p.limits.MaxConnections, p.limitOf(address))
}

// limitOf gives no limit of its own to a proxy that speaks for many clients.
func (p *Proxy) limitOf(address netip.Addr) int {
	if p.trusted.contains(address) || p.proxySenders.contains(address) {
		return p.limits.MaxConnections
	}
	return p.limits.MaxConnectionsPerClient
}
