package graph

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A route is an object of any of the four kinds.
type route struct {
	kind      Kind
	meta      *metav1.ObjectMeta
	parents   []gatewayv1.ParentReference
	hostnames []gatewayv1.Hostname
	// translate is called only for a route that names one of our Gateways.
	translate func(*translation)
}

// A translation is the rules of one route in the table's terms.
type translation struct {
	*build
	from referrer

	rules    []table.Rule       // of an HTTPRoute or a GRPCRoute
	backends []table.BackendRef // of a TLSRoute or a TCPRoute
	// tlsPolicies target the backends of the rules.
	tlsPolicies []*tlsPolicy
	// Each is the first problem of its sort.
	unresolved, dropped *problem
}

func (b *build) addRoutes(objects Objects) {
	routes := make([]*route, 0, len(objects.HTTPRoutes))
	for _, r := range objects.HTTPRoutes {
		routes = append(routes, &route{kindHTTPRoute, &r.ObjectMeta, r.Spec.ParentRefs, r.Spec.Hostnames, func(t *translation) {
			addRules(t, r.Spec.Rules, t.httpRule)
		}})
	}
	for _, r := range objects.GRPCRoutes {
		routes = append(routes, &route{kindGRPCRoute, &r.ObjectMeta, r.Spec.ParentRefs, r.Spec.Hostnames, func(t *translation) {
			addRules(t, r.Spec.Rules, t.grpcRule)
		}})
	}
	for _, r := range objects.TLSRoutes {
		routes = append(routes, &route{kindTLSRoute, &r.ObjectMeta, r.Spec.ParentRefs, r.Spec.Hostnames, func(t *translation) {
			for _, rule := range r.Spec.Rules {
				t.addStreamBackends(rule.BackendRefs)
			}
		}})
	}
	for _, r := range objects.TCPRoutes {
		routes = append(routes, &route{kindTCPRoute, &r.ObjectMeta, r.Spec.ParentRefs, nil, func(t *translation) {
			for _, rule := range r.Spec.Rules {
				t.addStreamBackends(rule.BackendRefs)
			}
		}})
	}

	slices.SortFunc(routes, func(x, y *route) int { return cmp.Or(byAge(x.meta, y.meta), cmp.Compare(x.kind, y.kind)) })
	for _, r := range routes {
		b.graph.routes[revisionOf(r.meta)] = b.attach(r)
	}
}

// attach adds a route to the listeners that take it, and returns a status for each
// of its parents that is ours.
func (b *build) attach(r *route) []gatewayv1.RouteParentStatus {
	var (
		t        *translation
		joined   []*listener
		statuses []gatewayv1.RouteParentStatus
	)
	for _, ref := range r.parents {
		g := b.parent(r, ref)
		if g == nil {
			continue
		}
		if t == nil {
			t = &translation{build: b, from: referrer{r.kind, r.meta.Namespace}}
			r.translate(t)
		}
		listeners, refused := g.listenersFor(r, ref)
		if refused == nil && len(t.rules) == 0 && t.dropped != nil {
			listeners, refused = nil, t.dropped
		}
		for _, l := range listeners {
			// Two references can select one listener.
			if !slices.Contains(joined, l) {
				joined = append(joined, l)
				l.add(r, t)
			}
			for _, policy := range t.tlsPolicies {
				policy.usedBy(g)
			}
		}

		conditions := []metav1.Condition{
			condition(gatewayv1.RouteConditionAccepted, r.meta.Generation, refused),
			condition(gatewayv1.RouteConditionResolvedRefs, r.meta.Generation, t.unresolved),
		}
		if refused == nil && t.dropped != nil {
			conditions = append(conditions, warning(gatewayv1.RouteConditionPartiallyInvalid, r.meta.Generation, t.dropped))
		}
		statuses = append(statuses, gatewayv1.RouteParentStatus{ParentRef: ref, ControllerName: ControllerName, Conditions: conditions})
	}
	return statuses
}

// parent returns nil for anything but one of our Gateways.
func (b *build) parent(r *route, ref gatewayv1.ParentReference) *gateway {
	if valueOr(ref.Group, gatewayv1.GroupName) != gatewayv1.GroupName || ref.Kind != nil && Kind(*ref.Kind) != kindGateway {
		return nil
	}
	return b.gateways[types.NamespacedName{Namespace: valueOr(ref.Namespace, r.meta.Namespace), Name: string(ref.Name)}]
}

// listenersFor blames the test that the most promising listener failed.
func (g *gateway) listenersFor(r *route, ref gatewayv1.ParentReference) ([]*listener, *problem) {
	var listeners []*listener
	var selected, allowed bool
	for _, l := range g.listeners {
		if ref.SectionName != nil && *ref.SectionName != l.spec.Name || ref.Port != nil && *ref.Port != l.spec.Port {
			continue
		}
		selected = true
		if !slices.Contains(l.kinds, r.kind) || !l.admits(r.meta.Namespace) {
			continue
		}
		allowed = true
		if _, ok := intersect(l.Hostname, r.hostnames); ok {
			listeners = append(listeners, l)
		}
	}
	switch {
	case !selected:
		return nil, newProblem(gatewayv1.RouteReasonNoMatchingParent, "No listener has that name and port")
	case !allowed:
		return nil, newProblem(gatewayv1.RouteReasonNotAllowedByListeners, "No listener allows kind %s from namespace %s", r.kind, r.meta.Namespace)
	case len(listeners) == 0:
		return nil, newProblem(gatewayv1.RouteReasonNoMatchingListenerHostname, "No listener takes any of the hostnames")
	}
	return listeners, nil
}

func (l *listener) add(r *route, t *translation) {
	l.attached++
	name := string(r.kind) + "/" + r.meta.Namespace + "/" + r.meta.Name
	hostnames, _ := intersect(l.Hostname, r.hostnames)
	if r.kind.carriesHTTP() {
		l.Routes = append(l.Routes, &table.Route{Name: name, Hostnames: hostnames, GRPC: r.kind == kindGRPCRoute, Rules: t.rules})
	} else {
		l.Streams = append(l.Streams, &table.StreamRoute{Name: name, Hostnames: hostnames, Backends: t.backends})
	}
}

func (t *translation) addStreamBackends(refs []gatewayv1.BackendRef) {
	for _, ref := range refs {
		t.backends = append(t.backends, t.backendRef(ref))
	}
}

// addRules adds each of a route's rules, or says why it is dropped.
func addRules[Spec any](t *translation, specs []Spec, translate func(*Spec) (table.Rule, error)) {
	for i := range specs {
		if rule, err := translate(&specs[i]); err != nil {
			// The Gateway API prescribes the first two words.
			t.dropped = cmp.Or(t.dropped, newProblem(gatewayv1.RouteReasonUnsupportedValue, "Dropped Rule %d: %v", i, err))
		} else {
			t.rules = append(t.rules, rule)
		}
	}
}
