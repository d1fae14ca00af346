package graph

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A cell is anything that can be read: an object, a group of objects, or a part of the graph. There is also one for an
// object that was looked for and does not exist.
type cell struct {
	ref     Ref
	object  Object
	members []*cell // of a group
	route   *route  // made from the object

	// inputs are what was read when the cell's part was last made. readers are the cells that have this one among theirs.
	inputs  []*cell
	readers sets.Set[*cell]
	// used is whether it has readers, except in the middle of a refresh.
	used bool
}

// A store has the objects, and knows which part of the graph was made from which.
type store struct {
	cells map[Ref]*cell
	// stale has the cells whose parts must be made again.
	stale map[Kind]sets.Set[*cell]
	// making is the cell on whose behalf others are being read.
	making *cell
	// useChanged is called when a cell has got its first reader, or lost its last.
	useChanged func(*cell)
}

func (s *store) cell(ref Ref) *cell {
	c := s.cells[ref]
	if c == nil {
		c = &cell{ref: ref}
		s.cells[ref] = c
	}
	return c
}

// peek returns an object, or nil. Nothing comes to depend on it.
func (s *store) peek(ref Ref) Object {
	if c := s.cells[ref]; c != nil {
		return c.object
	}
	return nil
}

// read makes the part that is being made depend on a cell.
func (s *store) read(ref Ref) *cell {
	c := s.cell(ref)
	if c.readers == nil {
		c.readers = sets.New[*cell]()
	}
	if !c.readers.Has(s.making) {
		c.readers.Insert(s.making)
		s.making.inputs = append(s.making.inputs, c)
	}
	if !c.used {
		c.used = true
		s.useChanged(c)
	}
	return c
}

// get reads an object, which is nil if there is none.
func get[T Object](g *Graph, ref Ref) T {
	obj, _ := g.read(ref).object.(T)
	return obj
}

// members reads a group, and returns its objects of one type from the oldest.
func members[T Object](g *Graph, group Ref) []T {
	var objects []T
	for _, member := range g.read(group).members {
		if obj, ok := member.object.(T); ok {
			objects = append(objects, obj)
		}
	}
	slices.SortFunc(objects, func(x, y T) int { return ageOf(x).compare(ageOf(y)) })
	return objects
}

// set replaces a cell's object, and moves the cell into that object's groups.
func (s *store) set(c *cell, obj Object) {
	for _, ref := range groupsOf(c.object) {
		group := s.cell(ref)
		group.members = slices.DeleteFunc(group.members, func(member *cell) bool { return member == c })
		s.changed(group)
		s.prune(group)
	}
	c.object = obj
	s.changed(c)
	for _, ref := range groupsOf(obj) {
		group := s.cell(ref)
		group.members = append(group.members, c)
		s.changed(group)
	}
}

// changed makes a cell's readers stale.
func (s *store) changed(c *cell) {
	for reader := range c.readers {
		s.markStale(reader)
	}
}

func (s *store) markStale(c *cell) {
	if s.stale[c.ref.Kind] == nil {
		s.stale[c.ref.Kind] = sets.New[*cell]()
	}
	s.stale[c.ref.Kind].Insert(c)
}

// refresh calls update for each stale cell of some kinds, and notes what it reads.
func (s *store) refresh(update func(*cell), kinds ...Kind) {
	for _, kind := range kinds {
		for c := range s.stale[kind] {
			before := c.inputs
			for _, input := range before {
				input.readers.Delete(c)
			}
			s.making, c.inputs = c, nil
			update(c)
			s.making = nil
			s.stale[kind].Delete(c)
			for _, input := range before {
				if len(input.readers) == 0 {
					input.readers, input.used = nil, false
					s.useChanged(input)
					s.prune(input)
				}
			}
			s.prune(c)
		}
		delete(s.stale, kind)
	}
}

// prune forgets a cell that has nothing to remember.
func (s *store) prune(c *cell) {
	if c.object == nil && len(c.members)+len(c.inputs) == 0 && !c.used && !s.stale[c.ref.Kind].Has(c) {
		delete(s.cells, c.ref)
	}
}
