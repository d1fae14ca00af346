package graph

import (
	"cmp"
	"maps"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// layOut settles who gets which address, port and hostname, and returns the table's listeners.
func (g *Graph) layOut() []table.Listener {
	g.contested = false
	gateways := g.resetParents()
	g.assignAddresses(gateways)
	for _, r := range g.routes {
		for _, a := range r.attachments {
			a.listener.attachments = append(a.listener.attachments, a)
		}
	}

	var all []*listener
	for _, gateway := range gateways {
		merged := g.mergeSets(gateway)
		markOverlaps(merged)
		all = append(all, merged...)
	}
	// Whoever has a port keeps it, or an old Gateway could be edited to take a newer one's.
	ranked := slices.Clone(all)
	slices.SortStableFunc(ranked, byStanding)
	taken := newOccupancy()
	for _, l := range ranked {
		if l.competes() && !taken.takePort(&l.port) {
			l.displaced, g.contested = portUnavailable(&l.port), true
		}
	}
	g.settleHostnames(all)
	for _, l := range ranked {
		// Plain HTTP listeners can pool their routes. With TLS, one's certificates and client
		// validation would stand in for the other's.
		if l.competes() && l.Protocol != table.HTTP && !taken.takeHostname(&l.port) {
			l.displaced, g.contested = portUnavailable(&l.port), true
		}
	}

	var listeners []table.Listener
	for _, l := range all {
		g.settleKinds(l)
	}
	for _, l := range all {
		g.listRoutes(l)
		if l.held = l.competes(); l.held {
			listeners = l.appendTo(listeners, l.parent.gateway.bound)
		}
	}
	g.findAncestors()
	// Services come last, or any tenant could edit an old one to take a Gateway's port.
	return g.appendBalancers(listeners, taken)
}

// resetParents clears the last layout's results, and returns the Gateways from the oldest.
func (g *Graph) resetParents() (gateways []*parent) {
	parents := slices.SortedFunc(maps.Values(g.parents), func(x, y *parent) int { return x.compare(y.age) })
	for _, p := range parents {
		p.sets = nil
		for _, l := range p.listeners {
			clear(l.attachments)
			l.attachments, l.entries, l.displaced, l.standing = l.attachments[:0], nil, nil, g.standingOfListener(l)
		}
		g.restate(p.Ref)
	}
	for _, p := range parents {
		if p.gateway == p {
			gateways = append(gateways, p)
		} else {
			p.gateway.sets = append(p.gateway.sets, p)
		}
	}
	return gateways
}

func byStanding(x, y *listener) int { return cmp.Compare(y.standing, x.standing) }

// mergeSets returns a Gateway's listeners and those of its ListenerSets. In a conflict the Gateway's wins, and then the
// older set's. But between namespaces, whoever has a hostname keeps it.
func (g *Graph) mergeSets(gateway *parent) []*listener {
	merged := slices.Clone(gateway.listeners)
	if len(gateway.sets) == 0 {
		return merged
	}
	for _, set := range gateway.sets {
		merged = append(merged, set.listeners...)
	}
	if slices.ContainsFunc(gateway.sets, func(set *parent) bool { return set.Namespace != gateway.sets[0].Namespace }) {
		slices.SortStableFunc(merged[len(gateway.listeners):], byStanding)
	}
	taken := newOccupancy()
	for _, l := range merged {
		switch {
		case l.refused != nil || l.conflict != nil:
		case !taken.takePort(&l.port):
			l.displaced = newProblem(gatewayv1.ListenerReasonProtocolConflict, "A listener with precedence has port %d for another protocol", l.Port)
		case !taken.takeHostname(&l.port):
			l.displaced = newProblem(gatewayv1.ListenerReasonHostnameConflict, "A listener with precedence has the same port and hostname")
		}
		g.contested = g.contested || l.displaced != nil
	}
	return merged
}

// listRoutes gives a listener the routes that have kept any of their names.
func (g *Graph) listRoutes(l *listener) {
	l.attached, l.Routes, l.Streams = 0, nil, nil
	for _, a := range l.attachments {
		if a.conclude() {
			g.restate(a.route.Ref)
		}
		switch {
		case a.http != nil:
			if l.Routes == nil {
				l.Routes = make([]*table.Route, 0, len(l.attachments))
			}
			l.Routes = append(l.Routes, a.http)
		case a.stream != nil:
			l.Streams = append(l.Streams, a.stream)
		default:
			continue
		}
		l.attached++
	}
}
