package graph

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// appProtocolH2C marks a Service's port as speaking HTTP/2 in the clear.
const appProtocolH2C = "kubernetes.io/h2c"

// A backend is a port of a Service, as the routes of one namespace see it. Routes know it only by its ID, so that no
// change of endpoints reaches them.
type backend struct {
	id      table.BackendID
	service Ref
	port    int32
}

// backendRef keeps the weight of a reference that does not resolve, so that its
// share of the traffic fails rather than landing on the others.
func (t translation) backendRef(ref gatewayv1.BackendRef) table.BackendRef {
	id, p := t.resolve(ref.BackendObjectReference)
	t.noteUnresolved(p)
	return table.BackendRef{Backend: id, Weight: ptr.Deref(ref.Weight, 1)}
}

func (t translation) resolve(ref gatewayv1.BackendObjectReference) (none table.BackendID, _ *problem) {
	to := newRef(Kind(valueOr(ref.Kind, string(kindService))), valueOr(ref.Namespace, t.Namespace), string(ref.Name))
	if valueOr(ref.Group, corev1.GroupName) != corev1.GroupName || to.Kind != kindService {
		return none, newProblem(gatewayv1.RouteReasonInvalidKind, "%s is not a Service of the core group", to)
	}
	if !t.permits(referrer{t.Kind, t.Namespace}, to) {
		return none, notPermitted(to)
	}
	service := get[*corev1.Service](t.Graph, to)
	if service == nil {
		return none, newProblem(gatewayv1.RouteReasonBackendNotFound, "There is no %s", to)
	}
	// It would let a route reach whatever the gateway can (CVE-2021-25740).
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return none, newProblem(gatewayv1.RouteReasonUnsupportedValue, "%s is of type ExternalName, which is not supported", to)
	}
	port, found := tcpPort(service, ptr.Deref(ref.Port, 0))
	if !found {
		return none, newProblem(gatewayv1.RouteReasonBackendNotFound, "%s has no TCP port %d", to, port.Port)
	}
	if policies := t.tlsPoliciesOf(to, port); len(policies) > 0 && t.Kind.carriesHTTP() {
		t.route.tlsPolicies = append(t.route.tlsPolicies, policies...)
		if policies[0].invalid != nil {
			return none, newProblem(gatewayv1.BackendTLSPolicyReasonNoValidCACertificate, "The BackendTLSPolicy of %s is invalid", to)
		}
	}
	return t.useBackend(t.Namespace, service, port)
}

// useBackend has a backend made, and kept for as long as any part uses it.
func (g *Graph) useBackend(scope string, service *corev1.Service, port corev1.ServicePort) (none table.BackendID, _ *problem) {
	to := RefOf(service)
	if p := g.guardOf(scope, to); p != nil {
		return none, p
	}
	// Without the header, a backend that expects one would believe whatever a client sends in its place.
	if _, err := parseProxyProtocol(service, port); err != nil {
		return none, newProblem(gatewayv1.RouteReasonUnsupportedValue, "%s has an invalid annotation %v", to, err)
	}
	ref := newRef(partBackend, scope, to.NamespacedName.String()+":"+strconv.Itoa(int(port.Port)))
	if g.read(ref); g.backends[ref] == nil {
		g.backends[ref] = &backend{table.BackendID{Name: ref.Name, Scope: scope}, to, port.Port}
	}
	return g.backends[ref].id, nil
}

// makeBackend keeps the table's backends in the order of their IDs.
func (g *Graph) makeBackend(c *cell) {
	b, next := g.backends[c.ref], &g.update.next
	i, listed := slices.BinarySearchFunc(next.Backends, b.id, func(x *table.Backend, id table.BackendID) int {
		return cmp.Or(cmp.Compare(x.ID.Name, id.Name), cmp.Compare(x.ID.Scope, id.Scope))
	})
	delete(g.wake, c)
	var made []*table.Backend
	if c.used {
		made = append(made, g.newBackend(b))
	} else {
		delete(g.backends, c.ref)
	}
	end := i
	if listed {
		if end++; c.used && keepIfEqual(next.Backends[i], made[0]) != made[0] {
			return
		}
	}
	if !g.update.ownsBackends {
		next.Backends, g.update.ownsBackends = slices.Clone(next.Backends), true
	}
	next.Backends = slices.Replace(next.Backends, i, end, made...)
}

// newBackend relies on useBackend's callers: they would have let go of it if the Service or the port were gone.
func (g *Graph) newBackend(b *backend) *table.Backend {
	service := get[*corev1.Service](g, b.service)
	port, _ := tcpPort(service, b.port)
	backend := &table.Backend{ID: b.id}
	backend.ProxyProtocol, _ = parseProxyProtocol(service, port)
	if valueOr(port.AppProtocol, "") == appProtocolH2C {
		backend.Protocol = table.HTTP2
	}
	if policies := g.tlsPoliciesOf(b.service, port); len(policies) > 0 {
		backend.TLS = &policies[0].settings
	}

	endpointSlices := ofPrimaryFamily(service, members[*discoveryv1.EndpointSlice](g, b.service.as(groupSlices)))
	var check *healthCheck
	backend.Policy, check = g.policyOf(b.id.Scope, b.service)
	checkPort := check.portIn(service)
	if check != nil {
		backend.Policy.HealthCheck = check.suitedTo(backend, endpointSlices, port, checkPort)
	}
	backend.Endpoints = g.endpoints(endpointSlices, port, checkPort)
	return backend
}

func tcpPort(service *corev1.Service, number int32) (_ corev1.ServicePort, found bool) {
	for _, port := range service.Spec.Ports {
		if port.Port == number && isTCP(port.Protocol) {
			return port, true
		}
	}
	return corev1.ServicePort{Port: number}, false
}

func isTCP(protocol corev1.Protocol) bool { return protocol == "" || protocol == corev1.ProtocolTCP }
