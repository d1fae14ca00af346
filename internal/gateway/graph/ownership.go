package graph

import (
	"cmp"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// A stake is one party's wish for one name on a socket: a listener's for its hostname, or that of a namespace's routes
// on a listener.
type stake struct {
	party
	// age is that of the oldest object with this wish, and standing the best among them.
	age      *age
	standing standing

	rivals        []*stake
	granted, lost bool
}

type party struct {
	name     string
	listener *listener
	ofRoutes bool
	// tenant is the namespace of the routes. It is empty for routes that share the name: those that merely take their
	// listener's, and those whose parent says so.
	tenant string
}

// host is the namespace of the listener.
func (p *party) host() string { return p.listener.parent.Namespace }

// settleHostnames keeps each name with the namespace that had it. It displaces the listeners, and refuses the claims,
// that would take another's traffic.
func (g *Graph) settleHostnames(listeners []*listener) {
	bySocket := map[socket][]*listener{}
	for _, l := range listeners {
		for _, a := range l.attachments {
			a.reset()
		}
		if l.competes() {
			bySocket[l.socket] = append(bySocket[l.socket], l)
		}
	}
	for _, listeners := range bySocket {
		if !hasOneNamespace(listeners) {
			g.settleSocket(listeners)
		}
	}
}

func hasOneNamespace(listeners []*listener) bool {
	only := listeners[0].parent.Namespace
	return !slices.ContainsFunc(listeners, func(l *listener) bool {
		return l.parent.Namespace != only || slices.ContainsFunc(l.attachments, func(a *attachment) bool { return a.route.Namespace != only })
	})
}

func (g *Graph) settleSocket(listeners []*listener) {
	stakes := stakesOf(listeners)
	contested := stakes.findRivals()
	if len(contested) == 0 {
		return
	}
	g.contested = true
	eachClaim(listeners, func(a *attachment, c *claim) {
		if s := stakes.find(a.partyOf(c)); len(s.rivals) > 0 && s.standing < recorded {
			s.standing = max(s.standing, g.standingOfClaim(a, c))
		}
	})

	slices.SortFunc(contested, func(x, y *stake) int {
		return cmp.Or(cmp.Compare(y.standing, x.standing), x.age.compare(*y.age), cmp.Compare(x.name, y.name), cmp.Compare(x.listener.Name, y.listener.Name))
	})
	for _, s := range contested {
		s.lost = slices.ContainsFunc(s.rivals, s.yieldsTo)
		if s.granted = !s.lost && s.listener.displaced == nil; s.lost && !s.ofRoutes {
			s.listener.displaced = newProblem(gatewayv1.ListenerReasonHostnameConflict,
				"Another namespace holds %s, or a name that overlaps it", site{s.listener.socket, s.name})
		}
	}
	eachClaim(listeners, func(a *attachment, c *claim) { c.lost = stakes.find(a.partyOf(c)).lost })
}

// yieldsTo allows for two that have both had their names, though only one would take from the other. Then that one
// must have come first, whatever their ages say.
func (s *stake) yieldsTo(rival *stake) bool {
	cameFirst := s.standing > newcomer && s.standing == rival.standing && !rival.takesFrom(&s.party)
	return rival.granted && s.takesFrom(&rival.party) && !cameFirst
}

// takesFrom reports whether p, if it came later, would take what is the holder's.
func (p *party) takesFrom(holder *party) bool {
	// To take every name is not to have any in particular.
	within := covers(holder.name, p.name) && (holder.name != "" || p.name == "")
	switch {
	case holder.listener.parent.shares(holder.name):
		return false
	case p.host() == holder.host():
		return p.listener.Hostname == holder.listener.Hostname && p.takesFromTenant(holder)
	case holder.tenant == p.host(), p.tenant == holder.host(), p.tenant != "" && p.tenant == holder.tenant:
		return false // One namespace uses its name through two Gateways.
	case p.ofRoutes:
		// A holder outside the route's listener has met that listener's own stake.
		return within && covers(p.listener.Hostname, holder.name)
	case holder.listener.parent.gateway == p.listener.parent:
		return false // A Gateway has precedence over its sets.
	case within:
		// A Gateway that allows sets lets them pick names from its wildcards.
		return holder.listener.parent != p.listener.parent.gateway || holder.tenant != "" && holder.tenant != holder.host() || p.name == holder.name
	default:
		// Requests go to the most specific listener, whatever routes the others have.
		return covers(p.name, holder.name) && covers(holder.listener.Hostname, p.name)
	}
}

// takesFromTenant is takesFrom on one listener, where only routes compete.
func (p *party) takesFromTenant(holder *party) bool {
	switch {
	case p.tenant == "" || holder.tenant == "" || p.tenant == holder.tenant:
		return false
	case p.tenant == p.host():
		return false // The listener's own namespace may add to any name, as a certificate's challenge does.
	case holder.tenant == p.host():
		return covers(p.name, holder.name) // Its wildcards are for tenants to pick names from.
	}
	// A wider name counts too, or a tenant with *.com would shut out all that come later.
	_, overlap := intersect(p.name, holder.name)
	return overlap
}

// stakes are those on one socket.
type stakes nameIndex[[]*stake]

func stakesOf(listeners []*listener) stakes {
	all := stakes{}
	add := func(p party, owner *age) *stake {
		s := all.find(p)
		if s == nil {
			s = &stake{party: p, age: owner}
			all[indexKey(p.name)] = append(all[indexKey(p.name)], s)
		}
		return s
	}
	for _, l := range listeners {
		if l.Hostname != "" {
			add(party{name: l.Hostname, listener: l}, &l.parent.age).standing = l.standing
		}
	}
	eachClaim(listeners, func(a *attachment, c *claim) { add(a.partyOf(c), &a.route.age) })
	return all
}

func (all stakes) find(p party) *stake {
	for _, s := range all[indexKey(p.name)] {
		if s.party == p {
			return s
		}
	}
	return nil
}

// findRivals returns the stakes that have any.
func (all stakes) findRivals() (contested []*stake) {
	meet := func(these, those []*stake) {
		for _, x := range these {
			for _, y := range those {
				if x.takesFrom(&y.party) || y.takesFrom(&x.party) {
					if x.rivals = append(x.rivals, y); len(x.rivals) == 1 {
						contested = append(contested, x)
					}
				}
			}
		}
	}
	for _, same := range all {
		if len(same) > 1 {
			meet(same, same)
		}
	}
	for wide, narrow := range nameIndex[[]*stake](all).overlaps() {
		meet(wide, narrow)
		meet(narrow, wide)
	}
	return contested
}

func eachClaim(listeners []*listener, do func(*attachment, *claim)) {
	for _, l := range listeners {
		for _, a := range l.attachments {
			for i := range a.claims {
				do(a, &a.claims[i])
			}
		}
	}
}

func (a *attachment) partyOf(c *claim) party {
	p := party{name: c.name, listener: a.listener, ofRoutes: true}
	// Only one TCPRoute can have a listener's connections.
	if (c.pattern != "" || a.route.Kind == kindTCPRoute) && !a.listener.parent.shares(c.name) {
		p.tenant = a.route.Namespace
	}
	return p
}
