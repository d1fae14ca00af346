package graph

// A memo remembers results for as long as each build asks for them again.
type memo[K comparable, V any] struct {
	previous, current map[K]result[V]
}

type result[V any] struct {
	value V
	err   error
}

func (m *memo[K, V]) get(key K, compute func(K) (V, error)) (V, error) {
	r, known := m.current[key]
	if !known {
		if r, known = m.previous[key]; !known {
			r.value, r.err = compute(key)
		}
		if m.current == nil {
			m.current = map[K]result[V]{}
		}
		m.current[key] = r
	}
	return r.value, r.err
}

// sweep ends a build, and forgets what it did not ask for.
func (m *memo[K, V]) sweep() { m.previous, m.current = m.current, nil }
