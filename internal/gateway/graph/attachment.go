package graph

import (
	"reflect"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A routeParent is one of a route's references, and what came of it.
type routeParent struct {
	index       int // in the spec
	refused     *problem
	attachments []*attachment
}

// An attachment is a route on a listener that allows it.
type attachment struct {
	route    *route
	listener *listener
	claims   []claim

	// The rest is the layout's.

	// wrongKind means that a route of the other kind has one of the hostnames.
	wrongKind bool
	// concluded and wasWrongKind are of the last layout.
	concluded, wasWrongKind bool
	// One of these is the table's entry, unless the route has no name left.
	http   *table.Route
	stream *table.StreamRoute
}

// A claim is a name that a route wants on a listener.
type claim struct {
	// name is what both the route and the listener take, or a target of the PROXY protocol.
	name string
	// pattern is what the route said. It is empty if the route has no hostnames, and takes the listener's.
	pattern string
	// lost means that another namespace has the name. held and wasLost are of the last layout.
	lost, held, wasLost bool
}

// attach blames the test that the most promising listener failed.
func (t translation) attach(p *parent, index int, ref gatewayv1.ParentReference, hostnames []gatewayv1.Hostname) {
	result := routeParent{index: index}
	var selected, allowed bool
	for _, l := range p.listeners {
		if ref.SectionName != nil && *ref.SectionName != l.spec.Name || ref.Port != nil && *ref.Port != l.spec.Port {
			continue
		}
		selected = true
		if !slices.Contains(l.kinds, t.Kind) || !l.admits(t.Namespace) {
			continue
		}
		allowed = true
		// Two references can select one listener.
		if i := slices.IndexFunc(t.attachments, func(a *attachment) bool { return a.listener == l }); i >= 0 {
			result.attachments = append(result.attachments, t.attachments[i])
		} else if claims := t.claims(l, hostnames); len(claims) > 0 {
			result.attachments = append(result.attachments, &attachment{route: t.route, listener: l, claims: claims})
		}
	}
	switch {
	case !selected:
		result.refused = newProblem(gatewayv1.RouteReasonNoMatchingParent, "No listener has that name and port")
	case !allowed:
		result.refused = newProblem(gatewayv1.RouteReasonNotAllowedByListeners, "No listener allows kind %s from namespace %s", t.Kind, t.Namespace)
	case len(result.attachments) == 0:
		result.refused = newProblem(gatewayv1.RouteReasonNoMatchingListenerHostname, "No listener takes any of the hostnames")
	case len(t.rules) == 0 && t.dropped != nil:
		result.refused, result.attachments = t.dropped, nil
	}
	for _, a := range result.attachments {
		if !slices.Contains(t.attachments, a) {
			t.attachments = append(t.attachments, a)
		}
	}
	t.route.parents = append(t.route.parents, result)
}

func (r *route) claims(l *listener, hostnames []gatewayv1.Hostname) (claims []claim) {
	if len(hostnames) == 0 {
		claims = []claim{{name: l.Hostname}}
	}
	for _, hostname := range hostnames {
		name, ok := intersect(l.Hostname, string(hostname))
		if c := (claim{name: name, pattern: string(hostname)}); ok && !slices.Contains(claims, c) {
			claims = append(claims, c)
		}
	}
	if len(claims) > 0 && l.Protocol == table.TLSPassthrough {
		for _, target := range r.targets {
			claims = append(claims, claim{name: targetName(target), pattern: targetName(target)})
		}
	}
	return claims
}

// reset prepares for a layout.
func (a *attachment) reset() {
	a.wrongKind = false
	for i := range a.claims {
		a.claims[i].lost = false
	}
}

// conclude makes the table's entry agree with the layout, and reports whether anything has changed.
func (a *attachment) conclude() (changed bool) {
	changed = !a.concluded || a.wrongKind != a.wasWrongKind
	for i := range a.claims {
		c := &a.claims[i]
		held := !c.lost && !a.wrongKind && a.listener.competes()
		changed = changed || held != c.held || c.lost != c.wasLost
		c.held, c.wasLost = held, c.lost
	}
	a.concluded, a.wasWrongKind = true, a.wrongKind
	if changed {
		http, stream := a.entry()
		a.http, a.stream = keepIfEqual(a.http, http), keepIfEqual(a.stream, stream)
	}
	return changed
}

// keepIfEqual spares the proxy the work for a new pointer.
func keepIfEqual[T any](old, made *T) *T {
	if reflect.DeepEqual(old, made) {
		return old
	}
	return made
}

// entry has the hostnames as the route gave them, so that a wildcard ranks below an exact name on any listener.
func (a *attachment) entry() (*table.Route, *table.StreamRoute) {
	var (
		r         = a.route
		hostnames []string
		targets   []table.ProxyTarget
		hasName   bool
		owner     = a.listener.parent.Namespace
	)
	for _, c := range a.claims {
		switch i := slices.IndexFunc(r.targets, func(target table.ProxyTarget) bool { return targetName(target) == c.name }); {
		case c.lost:
		case i >= 0:
			targets = append(targets, r.targets[i])
		default:
			if hasName = true; c.pattern != "" {
				hostnames = append(hostnames, c.pattern)
			}
			if a.listener.parent.shares(c.name) {
				owner = ""
			}
		}
	}
	switch {
	case !hasName || a.wrongKind:
		return nil, nil
	case r.Kind.carriesHTTP():
		return &table.Route{Name: r.name, Hostnames: hostnames, Owner: owner, GRPC: r.Kind == kindGRPCRoute, KeepPaths: r.keepPaths, Rules: r.rules}, nil
	}
	return nil, &table.StreamRoute{Name: r.name, Hostnames: hostnames, ProxyTargets: targets, Backends: r.backends}
}

func (a *attachment) served() bool { return a.http != nil || a.stream != nil }
