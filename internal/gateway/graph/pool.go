package graph

import (
	"fmt"
	"hash/fnv"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// maxPoolSize lets a pool be a plain list, even if it is given as an IPv6 prefix.
const maxPoolSize = 1 << 16

// A Pool is a sorted set of addresses.
type Pool []netip.Addr

// ParsePool takes addresses, prefixes such as 192.0.2.0/28, and ranges such as
// 192.0.2.10-192.0.2.20. Every address in a prefix counts, the first and last too.
func ParsePool(entries []string) (Pool, error) {
	var pool Pool
	for _, entry := range entries {
		first, within, err := parsePoolEntry(entry)
		if err != nil {
			return nil, fmt.Errorf("%q is not an address, a prefix or a range: %w", entry, err)
		}
		for addr := first; addr.IsValid() && within(addr); addr = addr.Next() {
			if addr.IsUnspecified() || addr.IsMulticast() {
				return nil, fmt.Errorf("%q includes %s, which no Gateway can have to itself", entry, addr)
			}
			if pool = append(pool, addr); len(pool) > maxPoolSize {
				return nil, fmt.Errorf("%q makes the pool larger than %d addresses", entry, maxPoolSize)
			}
		}
	}
	slices.SortFunc(pool, netip.Addr.Compare)
	return slices.Compact(pool), nil
}

func parsePoolEntry(entry string) (first netip.Addr, within func(netip.Addr) bool, err error) {
	if strings.Contains(entry, "/") {
		prefix, err := netip.ParsePrefix(entry)
		return prefix.Masked().Addr(), prefix.Contains, err
	}
	from, to, isRange := strings.Cut(entry, "-")
	if !isRange {
		to = from
	}
	if first, err = netip.ParseAddr(from); err != nil {
		return first, nil, err
	}
	last, err := netip.ParseAddr(to)
	if err == nil && (last.Less(first) || last.Is4() != first.Is4()) {
		err = fmt.Errorf("%s does not follow %s", last, first)
	}
	return first, func(addr netip.Addr) bool { return !last.Less(addr) }, err
}

func (p Pool) has(addr netip.Addr) bool {
	_, found := slices.BinarySearchFunc(p, addr, netip.Addr.Compare)
	return found
}

// pick finds a free address. It starts from a hash of the name, so that the choice
// seldom depends on who else is waiting for one, and an object that is deleted and
// made again usually gets its old address.
func (p Pool) pick(name string, taken sets.Set[netip.Addr]) (netip.Addr, bool) {
	hash := fnv.New32a()
	hash.Write([]byte(name))
	start := int(hash.Sum32() % uint32(len(p)))
	for i := range p {
		if addr := p[(start+i)%len(p)]; !taken.Has(addr) {
			return addr, true
		}
	}
	return netip.Addr{}, false
}
