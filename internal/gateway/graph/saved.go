package graph

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Saved is what must be kept of one object to make the same table again.
type Saved struct {
	Ref Ref
	// Object is nil if the object is gone, or no longer matters.
	Object Object
	// LastValid, unless it is nil, is an earlier version that stands in for an invalid Object.
	LastValid Object
}

// TakeUnsaved returns what has changed since it or TakeAll was last called.
func (g *Graph) TakeUnsaved() []Saved {
	var changes []Saved
	for ref := range g.unsaved {
		change := Saved{Ref: ref}
		if c := g.cells[ref]; c != nil && g.inUse(c) {
			change = g.saved(c)
		}
		changes = append(changes, change)
	}
	g.unsaved = sets.New[Ref]()
	return changes
}

// TakeAll returns every object that the table depends on. Most of a cluster's Secrets are not among them.
func (g *Graph) TakeAll() []Saved {
	var all []Saved
	for _, c := range g.cells {
		if g.inUse(c) {
			all = append(all, g.saved(c))
		}
	}
	g.unsaved = sets.New[Ref]()
	return all
}

// Restore is the first update of a graph, with what another has saved.
func (g *Graph) Restore(now time.Time, all []Saved) Result {
	objects := make(map[Ref]Object, len(all))
	for _, saved := range all {
		if objects[saved.Ref] = saved.Object; saved.LastValid != nil {
			g.lastValid[saved.Ref] = saved.LastValid
		}
	}
	return g.Update(now, objects)
}

func (g *Graph) inUse(c *cell) bool {
	return c.object != nil && (c.used || c.ref.Kind.hasPart() ||
		slices.ContainsFunc(groupsOf(c.object), func(group Ref) bool { return g.cells[group].used }))
}

func (g *Graph) saved(c *cell) Saved {
	saved := Saved{Ref: c.ref, Object: c.object}
	if valid := g.lastValid[c.ref]; valid != c.object {
		saved.LastValid = valid
	}
	return saved
}

// parseOrKeep parses an object. If that fails, it returns the error together with the result for the last version that
// was valid, or else with nil.
func parseOrKeep[V any](g *Graph, obj Object, parse func(Object) (*V, error)) (*V, error) {
	ref := RefOf(obj)
	value, err := parse(obj)
	if err == nil {
		g.lastValid[ref] = obj
		return value, nil
	}
	if valid := g.lastValid[ref]; valid != nil {
		if value, validErr := parse(valid); validErr == nil {
			return value, err
		}
	}
	return nil, err
}
