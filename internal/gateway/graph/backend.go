package graph

import (
	"net/netip"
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

type backendKey struct {
	policyTarget
	port int32
}

// backendRef keeps the weight of a reference that does not resolve, so that its
// share of the traffic fails rather than landing on the others.
func (t *translation) backendRef(ref gatewayv1.BackendRef) table.BackendRef {
	backend, p := t.resolve(ref.BackendObjectReference)
	t.noteUnresolved(p)
	resolved := table.BackendRef{Weight: ptr.Deref(ref.Weight, 1)}
	if backend != nil {
		resolved.Backend = backend.ID
	}
	return resolved
}

func (t *translation) resolve(ref gatewayv1.BackendObjectReference) (*table.Backend, *problem) {
	to := newRef(Kind(valueOr(ref.Kind, string(KindService))), valueOr(ref.Namespace, t.from.namespace), string(ref.Name))
	if valueOr(ref.Group, corev1.GroupName) != corev1.GroupName || to.Kind != KindService {
		return nil, newProblem(gatewayv1.RouteReasonInvalidKind, "%s is not a Service of the core group", to)
	}
	if !t.permits(t.from, to) {
		return nil, notPermitted(to)
	}
	service := t.services.find(to)
	if service == nil {
		return nil, newProblem(gatewayv1.RouteReasonBackendNotFound, "There is no %s", to)
	}
	// It would let a route reach whatever the gateway can (CVE-2021-25740).
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil, newProblem(gatewayv1.RouteReasonUnsupportedValue, "%s is of type ExternalName, which is not supported", to)
	}
	number := ptr.Deref(ref.Port, 0)
	i := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == number && isTCP(port) })
	if i < 0 {
		return nil, newProblem(gatewayv1.RouteReasonBackendNotFound, "%s has no TCP port %d", to, number)
	}
	port := service.Spec.Ports[i]
	if policies := t.tlsPoliciesOf(to, port); len(policies) > 0 && t.from.kind.carriesHTTP() {
		t.tlsPolicies = append(t.tlsPolicies, policies...)
		if policies[0].invalid != nil {
			return nil, newProblem(gatewayv1.BackendTLSPolicyReasonNoValidCACertificate, "The BackendTLSPolicy of %s is invalid", to)
		}
	}
	return t.backend(t.from.namespace, service, port), nil
}

// backend returns a port of a Service as the routes of one namespace see it.
func (b *build) backend(scope string, service *corev1.Service, port corev1.ServicePort) *table.Backend {
	key := backendKey{policyTarget{scope, RefTo(KindService, service)}, port.Port}
	if backend := b.backends[key]; backend != nil {
		return backend
	}
	b.consulted.Insert(key.service)
	backend := &table.Backend{
		ID:        table.BackendID{Name: nameOf(service).String() + ":" + strconv.Itoa(int(port.Port)), Scope: scope},
		Endpoints: endpoints(ofPrimaryFamily(service, b.slices[key.service]), port.Name),
		Policy:    b.policies[key.policyTarget],
	}
	if valueOr(port.AppProtocol, "") == appProtocolH2C {
		backend.Protocol = table.HTTP2
	}
	if policies := b.tlsPoliciesOf(key.service, port); len(policies) > 0 {
		backend.TLS = &policies[0].settings
	}
	if check := backend.Policy.HealthCheck; check != nil && check.Protocol == table.CheckHTTP2 && backend.Protocol == table.HTTP2 && backend.TLS == nil {
		backend.Policy.HealthCheck = new(*check)
		backend.Policy.HealthCheck.Protocol = table.CheckH2C
	}
	b.backends[key] = backend
	b.graph.Table.Backends = append(b.graph.Table.Backends, backend)
	return backend
}

func isTCP(port corev1.ServicePort) bool {
	return port.Protocol == "" || port.Protocol == corev1.ProtocolTCP
}

// ofPrimaryFamily keeps each pod of a dual-stack Service from counting twice.
func ofPrimaryFamily(service *corev1.Service, all []*discoveryv1.EndpointSlice) []*discoveryv1.EndpointSlice {
	if len(service.Spec.IPFamilies) == 0 {
		return all
	}
	primary := slices.DeleteFunc(slices.Clone(all), func(slice *discoveryv1.EndpointSlice) bool {
		return string(slice.AddressType) != string(service.Spec.IPFamilies[0]) || len(slice.Endpoints) == 0
	})
	if len(primary) == 0 {
		return all
	}
	return primary
}

// endpoints returns those that are ready. If none is, it falls back as kube-proxy
// does on those that are terminating but still serve.
func endpoints(endpointSlices []*discoveryv1.EndpointSlice, portName string) []table.Endpoint {
	var ready, leaving []table.Endpoint
	for _, slice := range endpointSlices {
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return valueOr(p.Name, "") == portName && p.Port != nil })
		// The API server keeps loopback and link-local addresses out of a slice, but
		// would take one as a name.
		if i < 0 || slice.AddressType == discoveryv1.AddressTypeFQDN {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if len(endpoint.Addresses) == 0 {
				continue
			}
			addr, err := netip.ParseAddr(endpoint.Addresses[0]) // The others have no meaning.
			if err != nil {
				continue
			}
			switch at, c := (table.Endpoint{Address: netip.AddrPortFrom(addr, uint16(*slice.Ports[i].Port))}), endpoint.Conditions; {
			case ptr.Deref(c.Ready, true):
				ready = append(ready, at)
			case ptr.Deref(c.Serving, true) && ptr.Deref(c.Terminating, false):
				leaving = append(leaving, at)
			}
		}
	}
	if len(ready) == 0 {
		ready = leaving
	}
	// An endpoint that moves between slices is in both for a moment.
	slices.SortFunc(ready, func(x, y table.Endpoint) int { return x.Address.Compare(y.Address) })
	return slices.Compact(ready)
}
