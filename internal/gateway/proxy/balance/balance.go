// Package balance chooses: among backends by weight, and among endpoints by load or by a client's key.
package balance

import (
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
)

// Picker chooses among a fixed list of endpoints, by index. It is safe for concurrent use.
type Picker struct {
	seeds []uint64
	turn  atomic.Uint64
}

// NewPicker returns a Picker for the endpoints.
func NewPicker(endpoints []netip.AddrPort) *Picker {
	p := &Picker{seeds: make([]uint64, len(endpoints))}
	for i, endpoint := range endpoints {
		p.seeds[i] = uint64(KeyOf(endpoint.String()))
	}
	// Otherwise every change, on every replica, would send the next request to the same endpoint.
	p.turn.Store(uint64(rand.Uint32()))
	return p
}

// Next returns the eligible endpoint whose turn it is.
func (p *Picker) Next(eligible func(int) bool) (int, bool) {
	n := uint64(len(p.seeds))
	turn := p.turn.Add(1)
	for skipped := range n {
		if i := int((turn + skipped) % n); eligible(i) {
			// Without this, an endpoint would also get the turns of the ineligible ones before it.
			p.turn.Add(skipped)
			return i, true
		}
	}
	return 0, false
}

// LeastLoaded returns the endpoint whose turn it is, unless another that is chosen at random has less load. Comparing
// only two is enough to spare a slow endpoint, and does not send everything to one that has just arrived.
func (p *Picker) LeastLoaded(eligible func(int) bool, load func(int) int32) (int, bool) {
	next, ok := p.Next(eligible)
	if n := len(p.seeds); ok && n > 1 && load(next) > 0 {
		if other := (next + 1 + rand.IntN(n-1)) % n; load(other) < load(next) && eligible(other) {
			return other, true
		}
	}
	return next, ok
}

// For returns the eligible endpoint that a key belongs to, by rendezvous hashing. The choice depends on nothing but
// the key and the eligible addresses, so replicas agree, and the only keys that move when an endpoint leaves are its
// own.
func (p *Picker) For(key Key, eligible func(int) bool) (int, bool) {
	var (
		best      int
		bestScore uint64
		found     bool
	)
	for i, seed := range p.seeds {
		if score := mix(seed ^ uint64(key)); (!found || score > bestScore) && eligible(i) {
			best, bestScore, found = i, score, true
		}
	}
	return best, found
}

// Key identifies a client.
type Key uint64

// KeyOf returns the key of whatever identifies a client. It must give the same in every process and every release,
// or replicas would disagree during an upgrade.
func KeyOf(identity string) Key {
	// FNV-1a.
	hash := uint64(14695981039346656037)
	for i := range len(identity) {
		hash = (hash ^ uint64(identity[i])) * 1099511628211
	}
	return Key(mix(hash))
}

// mix is SplitMix64's finaliser: each bit of x affects every bit of the result.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
