package graph

// Size counts all that a graph remembers.
func (g *Graph) Size() int {
	size := len(g.parents) + len(g.policies) + len(g.tlsPolicies) + len(g.balancers) + len(g.routes) + len(g.backends)
	for ref := range g.cells {
		if ref.Kind != groupBalancers {
			size++
		}
	}
	return size + len(g.lastValid) + len(g.unready) + len(g.wake)
}
