package graph

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A rank says when an endpoint gets traffic.
type rank int

const (
	// rankReady and rankSilent always do. The second is not ready only because its node has gone silent.
	rankReady rank = iota
	rankSilent
	// rankFallback does if none is ready, as kube-proxy falls back on those that are terminating but still serve.
	rankFallback
	// rankLastResort does if no other would.
	rankLastResort
	rankNever
)

// endpoints returns those of a port that get traffic. checkPort is nil unless a health check names a port.
func (g *Graph) endpoints(endpointSlices []*discoveryv1.EndpointSlice, port corev1.ServicePort, checkPort *corev1.ServicePort) []table.Endpoint {
	var ranked [rankNever + 1][]table.Endpoint
	for _, slice := range endpointSlices {
		// The API server keeps loopback and link-local addresses out of a slice, but
		// would take one as a name.
		number := portIn(slice, &port)
		if number == 0 || slice.AddressType == discoveryv1.AddressTypeFQDN {
			continue
		}
		for i := range slice.Endpoints {
			e := &slice.Endpoints[i]
			addr, err := netip.ParseAddr(addressOf(e))
			if err != nil {
				continue
			}
			r, listing := rankReady, table.Endpoint{Address: netip.AddrPortFrom(addr, number), CheckPort: portIn(slice, checkPort)}
			switch {
			case !serves(e):
				r, listing.NodeUnknown = g.rankUnready(slice, e), true
			case !ptr.Deref(e.Conditions.Ready, true):
				r = rankFallback
			}
			ranked[r] = append(ranked[r], listing)
		}
	}

	chosen := slices.Concat(ranked[rankReady], ranked[rankSilent])
	if len(ranked[rankReady]) == 0 {
		chosen = append(chosen, ranked[rankFallback]...)
	}
	if len(chosen) == 0 {
		chosen = ranked[rankLastResort]
	}
	// An endpoint that moves between slices is in both for a moment.
	slices.SortStableFunc(chosen, func(x, y table.Endpoint) int { return x.Address.Compare(y.Address) })
	return slices.CompactFunc(chosen, func(x, y table.Endpoint) bool { return x.Address == y.Address })
}

// serves reports whether an endpoint is ready, or would be if it were not terminating.
func serves(e *discoveryv1.Endpoint) bool {
	return ptr.Deref(e.Conditions.Ready, true) || ptr.Deref(e.Conditions.Serving, true) && ptr.Deref(e.Conditions.Terminating, false)
}

// addressOf returns the first address. The others have no meaning.
func addressOf(e *discoveryv1.Endpoint) string { return cmp.Or(e.Addresses...) }

// portIn returns the number that a Service's port has on the pods of a slice, or zero.
func portIn(slice *discoveryv1.EndpointSlice, port *corev1.ServicePort) uint16 {
	for _, p := range slice.Ports {
		if port != nil && valueOr(p.Name, "") == port.Name && p.Port != nil {
			return uint16(*p.Port)
		}
	}
	return 0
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
