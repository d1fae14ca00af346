package graph

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// ServiceProgrammed is the condition that says whether a Service's ports are served.
const ServiceProgrammed = "holdfast.dev/Programmed"

// A balancer is a Service of type LoadBalancer with the controller's class.
type balancer struct {
	age
	revision
	frontend
	ports []*port
	// refused keeps the whole Service from being served, and skipped one port.
	refused, skipped *problem
}

func isBalancer(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && valueOr(service.Spec.LoadBalancerClass, "") == ControllerName
}

// makeBalancers makes all that the layout needs from Services.
func (g *Graph) makeBalancers(c *cell) {
	before := map[string]*port{}
	for _, lb := range g.balancers {
		for _, p := range lb.ports {
			before[string(lb.uid)+p.Name] = p
		}
	}
	g.balancers = nil
	for _, service := range members[*corev1.Service](g, c.ref) {
		lb := g.newBalancer(service)
		for _, p := range lb.ports {
			if old := before[string(lb.uid)+p.Name]; old != nil {
				p.Streams[0], p.held = keepIfEqual(old.Streams[0], p.Streams[0]), old.held
			}
		}
		g.balancers = append(g.balancers, lb)
	}
	g.advertised = g.sharedAddresses()
	g.update.needsLayout = true
}

func (g *Graph) newBalancer(service *corev1.Service) *balancer {
	lb := &balancer{age: ageOf(service), revision: revisionOf(service)}
	lb.name = "Service/" + lb.NamespacedName.String() // No namespace has a capital, so this is no Gateway's name.
	lb.requested, lb.refused = requestedAddresses([]gatewayv1.GatewaySpecAddress{{Value: service.Spec.LoadBalancerIP}})
	sources, invalid := sourceRanges(service)
	if lb.refused = cmp.Or(lb.refused, invalid); lb.refused != nil {
		return lb
	}
	for _, spec := range service.Spec.Ports {
		if !isTCP(spec.Protocol) {
			lb.skipped = newProblem(gatewayv1.ListenerReasonUnsupportedProtocol, "Port %d is %s, and only TCP is served", spec.Port, spec.Protocol)
			continue
		}
		// Without a backend the port closes each connection, and the Service keeps its address.
		backend, unusable := g.useBackend(service.Namespace, service, spec)
		lb.skipped = cmp.Or(unusable, lb.skipped)
		p := &port{Listener: table.Listener{
			Name:         lb.name + "/" + strconv.Itoa(int(spec.Port)),
			Port:         uint16(spec.Port),
			Protocol:     table.TCP,
			SourceRanges: sources,
			Streams:      []*table.StreamRoute{{Name: lb.name, Backends: []table.BackendRef{{Backend: backend, Weight: 1}}}},
		}}
		p.socket = g.addressing.socketOf(&lb.frontend, &p.Listener)
		lb.ports = append(lb.ports, p)
	}
	return lb
}

// sourceRanges reads the field, or else the annotation that it has replaced. To ignore a
// mistake in either would open to everyone what was meant for a few.
func sourceRanges(service *corev1.Service) (prefixes []netip.Prefix, invalid *problem) {
	texts := service.Spec.LoadBalancerSourceRanges
	if len(texts) == 0 {
		texts = items(service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey])
	}
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, newProblem(gatewayv1.ListenerReasonUnsupportedValue, "loadBalancerSourceRanges: %q is not a prefix such as 192.0.2.0/24", text)
		}
		prefixes = append(prefixes, prefix.Masked())
	}
	return prefixes, nil
}

// appendBalancers gives Services the ports that are left. One that has a port keeps it, and otherwise the older wins.
func (g *Graph) appendBalancers(listeners []table.Listener, taken occupancy) []table.Listener {
	var ranked []*port
	for _, lb := range g.balancers {
		for _, p := range lb.ports {
			p.entries, p.displaced, p.standing = nil, nil, g.standingOfPort(lb, p)
			if len(lb.bound) > 0 {
				ranked = append(ranked, p)
			}
		}
	}
	slices.SortStableFunc(ranked, func(x, y *port) int { return cmp.Compare(y.standing, x.standing) })
	for _, p := range ranked {
		if !taken.takePort(p) || !taken.takeHostname(p) {
			p.displaced = portUnavailable(p)
		}
	}
	for _, lb := range g.balancers {
		for _, p := range lb.ports {
			if p.held = len(lb.bound) > 0 && p.displaced == nil; p.held {
				listeners = p.appendTo(listeners, lb.bound)
			}
		}
		g.restate(lb.Ref)
	}
	return listeners
}

// Service updates a Service's status. When one stops being a load balancer, the API
// server clears its addresses, which leaves only the condition to remove.
func (s Statuses) Service(service *corev1.Service) *corev1.Service {
	updated := *service
	switch i, known := slices.BinarySearchFunc(s.Graph.balancers, ageOf(service), (*balancer).compare); {
	case !isBalancer(service):
		if meta.FindStatusCondition(service.Status.Conditions, ServiceProgrammed) == nil {
			return nil
		}
		updated.Status.Conditions = merged(service.Status.Conditions, nil, s.Now, ServiceProgrammed)
	case !known:
		return nil
	default:
		lb := s.Graph.balancers[i]
		ingress, p := lb.status(s.Unserved)
		programmed := condition(gatewayv1.GatewayConditionProgrammed, lb.generation, p)
		programmed.Type, programmed.Message = ServiceProgrammed, lb.withRecord(programmed.Message)
		updated.Status.Conditions = merged(service.Status.Conditions, []metav1.Condition{programmed}, s.Now)
		updated.Status.LoadBalancer.Ingress = ingress
	}
	return ifChanged(&updated, !equality.Semantic.DeepEqual(service.Status, updated.Status))
}

func (lb *balancer) status(unserved map[string]error) ([]corev1.LoadBalancerIngress, *problem) {
	p := cmp.Or(lb.refused, lb.noAddress, lb.skipped)
	for _, port := range lb.ports {
		if port.displaced != nil {
			// On that port the address leads to someone else.
			return nil, port.displaced
		}
		p = cmp.Or(p, port.unavailable(unserved))
	}
	var ingress []corev1.LoadBalancerIngress
	for _, address := range lb.advertised {
		point := corev1.LoadBalancerIngress{Hostname: address}
		if isIP(address) {
			// In the default mode kube-proxy would take the address's traffic for itself.
			point = corev1.LoadBalancerIngress{IP: address, IPMode: new(corev1.LoadBalancerIPModeProxy)}
		}
		ingress = append(ingress, point)
	}
	return ingress, p
}
