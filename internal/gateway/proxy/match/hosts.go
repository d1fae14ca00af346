// Package match finds the rule for a request, by the Gateway API's precedence. The cost of a look-up depends on the
// request, and not on how many hostnames, exact paths or prefixes there are.
package match

import (
	"iter"
	"maps"
	"strings"
)

// Hosts maps hostname patterns to values. A pattern is a name, a wildcard such as "*.example.com", or empty for any
// name. The zero Hosts is empty.
type Hosts[T any] struct {
	names map[string]T
	// suffixes holds wildcards without their star, so the empty pattern is the shortest suffix.
	suffixes      map[string]T
	longestSuffix int
}

// Ensure returns the value of a pattern, after calling create for it if it has none.
func (h *Hosts[T]) Ensure(pattern string, create func() T) T {
	if h.names == nil {
		h.names, h.suffixes = map[string]T{}, map[string]T{}
	}
	values, key := h.place(pattern)
	if key != pattern {
		h.longestSuffix = max(h.longestSuffix, len(key))
	}
	value, ok := values[key]
	if !ok {
		value = create()
		values[key] = value
	}
	return value
}

// Without returns a copy that lacks some patterns.
func (h *Hosts[T]) Without(patterns iter.Seq[string]) Hosts[T] {
	rest := Hosts[T]{maps.Clone(h.names), maps.Clone(h.suffixes), h.longestSuffix}
	for pattern := range patterns {
		values, key := rest.place(pattern)
		delete(values, key)
	}
	return rest
}

func (h *Hosts[T]) place(pattern string) (values map[string]T, key string) {
	if suffix, wild := strings.CutPrefix(pattern, "*"); wild || pattern == "" {
		return h.suffixes, suffix
	}
	return h.names, pattern
}

// Matching yields the values of the patterns that cover a name, from the most specific.
func (h *Hosts[T]) Matching(name string) iter.Seq[T] {
	return func(yield func(T) bool) {
		if value, ok := h.names[name]; ok && !yield(value) {
			return
		}
		for i := max(1, len(name)-h.longestSuffix); i < len(name); i++ {
			if name[i] != '.' {
				continue
			}
			if value, ok := h.suffixes[name[i:]]; ok && !yield(value) {
				return
			}
		}
		if value, ok := h.suffixes[""]; ok {
			yield(value)
		}
	}
}

// Best returns the value of the most specific pattern that covers a name, or the zero value.
func (h *Hosts[T]) Best(name string) (best T) {
	for value := range h.Matching(name) {
		return value
	}
	return best
}

// Hostname reduces a Host header or a server name to the form that is matched: in lower case, and without a port or
// a final dot. An IPv6 address keeps its brackets.
func Hostname(authority string) string {
	if colon := strings.LastIndexByte(authority, ':'); colon > strings.LastIndexByte(authority, ']') {
		authority = authority[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(authority, "."))
}
