package graph

import (
	"cmp"
	"reflect"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A route is an object of any of the four kinds that names one of our parents.
type route struct {
	age
	revision
	*content
	// parents are those that are ours.
	parents     []routeParent
	attachments []*attachment
	// tlsPolicies target the backends of the rules.
	tlsPolicies []*tlsPolicy
	// Each is the first problem of its sort.
	unresolved, dropped *problem
}

// content is a route in the table's terms.
type content struct {
	name      string
	rules     []table.Rule       // of an HTTPRoute or a GRPCRoute
	backends  []table.BackendRef // of a TLSRoute or a TCPRoute
	keepPaths bool
	targets   []table.ProxyTarget
}

// A translation is a route that is being made.
type translation struct {
	*Graph
	*route
}

func (g *Graph) makeRoute(c *cell) {
	var r *route
	if c.object != nil {
		r = g.newRoute(c.object)
	}
	old := c.route
	if c.route = r; old == nil && r == nil {
		return
	}
	if old != nil {
		i := g.placeOf(old)
		g.routes = slices.Delete(g.routes, i, i+1)
	}
	if r != nil {
		g.routes = slices.Insert(g.routes, g.placeOf(r), r)
		r.inherit(old)
	}
	g.restate(c.ref)
	g.update.needsLayout = true
}

func (g *Graph) placeOf(r *route) int {
	i, _ := slices.BinarySearchFunc(g.routes, r, func(x, y *route) int { return x.compare(y.age) })
	return i
}

func (g *Graph) newRoute(object Object) *route {
	t := translation{g, &route{age: ageOf(object), revision: revisionOf(object)}}
	refs, hostnames, _ := partsOfRoute(object)
	for i, ref := range refs {
		if p := t.parentOf(ref); p != nil {
			if t.content == nil {
				t.translate(object)
			}
			t.attach(p, i, ref, hostnames)
		}
	}
	if t.content == nil {
		return nil
	}
	return t.route
}

// partsOfRoute returns what the four kinds have in common.
func partsOfRoute(object Object) ([]gatewayv1.ParentReference, []gatewayv1.Hostname, *gatewayv1.RouteStatus) {
	switch r := object.(type) {
	case *gatewayv1.HTTPRoute:
		return r.Spec.ParentRefs, r.Spec.Hostnames, &r.Status.RouteStatus
	case *gatewayv1.GRPCRoute:
		return r.Spec.ParentRefs, r.Spec.Hostnames, &r.Status.RouteStatus
	case *gatewayv1.TLSRoute:
		return r.Spec.ParentRefs, r.Spec.Hostnames, &r.Status.RouteStatus
	default:
		tcp := object.(*gatewayv1.TCPRoute)
		return tcp.Spec.ParentRefs, nil, &tcp.Status.RouteStatus
	}
}

// parentOf returns nil for anything but one of our parents.
func (t translation) parentOf(ref gatewayv1.ParentReference) *parent {
	kind := Kind(valueOr(ref.Kind, string(kindGateway)))
	if valueOr(ref.Group, gatewayv1.GroupName) != gatewayv1.GroupName || kind != kindGateway && kind != kindListenerSet {
		return nil
	}
	return t.parent(newRef(kind, valueOr(ref.Namespace, t.Namespace), string(ref.Name)))
}

func (t translation) translate(object Object) {
	t.content = &content{name: string(t.Kind) + "/" + t.NamespacedName.String()}
	var annotationErr error
	switch object := object.(type) {
	case *gatewayv1.HTTPRoute:
		addRules(t, object.Spec.Rules, t.httpRule)
		t.keepPaths, annotationErr = parseKeepPaths(object.Annotations)
	case *gatewayv1.GRPCRoute:
		addRules(t, object.Spec.Rules, t.grpcRule)
	case *gatewayv1.TLSRoute:
		for _, rule := range object.Spec.Rules {
			t.addStreamBackends(rule.BackendRefs)
		}
		t.targets, annotationErr = parseProxyTargets(object.Annotations)
	case *gatewayv1.TCPRoute:
		for _, rule := range object.Spec.Rules {
			t.addStreamBackends(rule.BackendRefs)
		}
	}
	if annotationErr != nil {
		t.noteUnresolved(newProblem(gatewayv1.RouteReasonUnsupportedValue, "Ignored the annotation %v", annotationErr))
	}
}

func (t translation) addStreamBackends(refs []gatewayv1.BackendRef) {
	for _, ref := range refs {
		t.content.backends = append(t.content.backends, t.backendRef(ref))
	}
}

// addRules adds each of a route's rules, or says why it is dropped.
func addRules[Spec any](t translation, specs []Spec, translate func(*Spec) (table.Rule, error)) {
	for i := range specs {
		if rule, err := translate(&specs[i]); err != nil {
			// The Gateway API prescribes the first two words.
			t.dropped = cmp.Or(t.dropped, newProblem(gatewayv1.RouteReasonUnsupportedValue, "Dropped Rule %d: %v", i, err))
		} else {
			t.rules = append(t.rules, rule)
		}
	}
}

// inherit remembers what the route held, and keeps the table's entries if they are still right.
func (r *route) inherit(old *route) {
	if old == nil || old.uid != r.uid {
		return
	}
	sameContent := reflect.DeepEqual(r.content, old.content)
	if sameContent {
		r.content = old.content
	}
	for _, a := range r.attachments {
		for _, o := range old.attachments {
			if o.listener.socket != a.listener.socket {
				continue
			}
			for i := range a.claims {
				c := &a.claims[i]
				c.held = c.held || slices.ContainsFunc(o.claims, func(had claim) bool { return had.held && had.name == c.name })
			}
			if sameContent && o.listener.Name == a.listener.Name {
				a.http, a.stream = o.http, o.stream
			}
		}
	}
}
