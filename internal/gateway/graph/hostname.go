package graph

import (
	"iter"
	"strings"
)

// intersect returns the narrower of two hostname patterns, if one covers the other.
func intersect(x, y string) (string, bool) {
	if covers(x, y) {
		return y, true
	}
	return x, covers(y, x)
}

// covers reports whether every name that matches narrow also matches wide.
func covers(wide, narrow string) bool {
	suffix, wildcard := strings.CutPrefix(wide, "*")
	return wide == "" || wide == narrow || wildcard && strings.HasSuffix(narrow, suffix)
}

// A nameIndex maps hostname patterns to values. It keeps a wildcard without its star, so
// that those which cover a name are found among the name's suffixes.
type nameIndex[V any] map[string]V

func indexKey(pattern string) string { return strings.TrimPrefix(pattern, "*") }

// wider yields the keys of the wildcards that cover a key. The empty pattern is not among them.
func wider(key string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 1; i < len(key); i++ {
			if key[i] == '.' && !yield(key[i:]) {
				return
			}
		}
	}
}

// overlaps yields each pair of different patterns of which the first covers the second.
func (index nameIndex[V]) overlaps() iter.Seq2[V, V] {
	return func(yield func(wide, narrow V) bool) {
		for key, narrow := range index {
			for suffix := range wider(key) {
				if wide, found := index[suffix]; found && !yield(wide, narrow) {
					return
				}
			}
		}
	}
}
