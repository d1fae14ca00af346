package graph

import "slices"

// settleKinds lets only the older of an HTTPRoute and a GRPCRoute have a hostname of a listener, as the Gateway API
// requires. But no route gets what one of another namespace has already.
func (g *Graph) settleKinds(l *listener) {
	if !slices.ContainsFunc(l.attachments, func(a *attachment) bool { return a.route.Kind != l.attachments[0].route.Kind }) {
		return
	}
	other := map[Kind]Kind{kindHTTPRoute: kindGRPCRoute, kindGRPCRoute: kindHTTPRoute}
	holders := map[Kind]nameSet{kindHTTPRoute: newNameSet(), kindGRPCRoute: newNameSet()}
	accepted := map[Kind]nameSet{kindHTTPRoute: newNameSet(), kindGRPCRoute: newNameSet()}
	eachClaim([]*listener{l}, func(a *attachment, c *claim) {
		if !c.lost {
			holders[a.route.Kind].add(c.name, holding{a, c})
		}
	})
	for _, a := range l.attachments {
		for i := range a.claims {
			c := &a.claims[i]
			hadItFirst := func(h holding) bool {
				return h.route.Namespace != a.route.Namespace && g.standingOfClaim(h.attachment, h.claim) > g.standingOfClaim(a, c)
			}
			if !c.lost && (len(accepted[other[a.route.Kind]].overlapping(c.name)) > 0 ||
				slices.ContainsFunc(holders[other[a.route.Kind]].overlapping(c.name), hadItFirst)) {
				a.wrongKind, g.contested = true, true
			}
		}
		for i := range a.claims {
			if c := &a.claims[i]; !c.lost && !a.wrongKind {
				accepted[a.route.Kind].add(c.name, holding{a, c})
			}
		}
	}
}

type holding struct {
	*attachment
	claim *claim
}

// A nameSet finds the holdings whose names overlap one. Here the empty name overlaps only itself, or one route without
// hostnames would shut out all of the other kind.
type nameSet struct{ at, below nameIndex[[]holding] }

func newNameSet() nameSet { return nameSet{nameIndex[[]holding]{}, nameIndex[[]holding]{}} }

func (s nameSet) add(name string, h holding) {
	key := indexKey(name)
	s.at[key] = append(s.at[key], h)
	for suffix := range wider(key) {
		s.below[suffix] = append(s.below[suffix], h)
	}
}

func (s nameSet) overlapping(name string) []holding {
	key := indexKey(name)
	found := slices.Concat(s.at[key], s.below[key])
	for suffix := range wider(key) {
		found = append(found, s.at[suffix]...)
	}
	return found
}
