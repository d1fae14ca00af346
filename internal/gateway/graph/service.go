package graph

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// ServiceProgrammed is the condition of a Service whose ports are all served.
const ServiceProgrammed = "holdfast.dev/Programmed"

// A balancer is a Service of type LoadBalancer with the controller's class.
type balancer struct {
	frontend
	// refused keeps the whole Service from being served, and skipped one port.
	refused, skipped *problem
}

// IsBalancer reports whether the gateway is a Service's load balancer.
func IsBalancer(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && valueOr(service.Spec.LoadBalancerClass, "") == ControllerName
}

// addBalancers returns those that are to be served.
func (b *build) addBalancers(services []*corev1.Service) []*frontend {
	var frontends []*frontend
	for _, service := range services {
		if !IsBalancer(service) {
			continue
		}
		lb := b.newBalancer(service)
		b.graph.balancers[service.UID] = lb
		if lb.refused == nil {
			frontends = append(frontends, &lb.frontend)
		}
	}
	return frontends
}

func (b *build) newBalancer(service *corev1.Service) *balancer {
	b.consulted.Insert(RefTo(KindService, service))
	// No namespace has a capital, so this is no Gateway's name.
	lb := &balancer{frontend: frontend{name: "Service/" + nameOf(service).String(), owner: &service.ObjectMeta}}
	lb.requested, lb.refused = requestedAddresses([]gatewayv1.GatewaySpecAddress{{Value: service.Spec.LoadBalancerIP}})
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		lb.inStatus = appendAddr(lb.inStatus, ingress.IP)
	}
	// To ignore the ranges would open to everyone what was meant for a few.
	if len(service.Spec.LoadBalancerSourceRanges) > 0 || service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey] != "" {
		lb.refused = newProblem(gatewayv1.ListenerReasonUnsupportedValue, "loadBalancerSourceRanges is not supported")
	}
	for _, spec := range service.Spec.Ports {
		if !isTCP(spec) {
			lb.skipped = newProblem(gatewayv1.ListenerReasonUnsupportedProtocol, "Port %d is %s, and only TCP is served", spec.Port, spec.Protocol)
			continue
		}
		backends := []table.BackendRef{{Backend: b.backend(service.Namespace, service, spec).ID, Weight: 1}}
		lb.ports = append(lb.ports, &port{Listener: table.Listener{
			Name:     lb.name + "/" + strconv.Itoa(int(spec.Port)),
			Port:     uint16(spec.Port),
			Protocol: table.TCP,
			Streams:  []*table.StreamRoute{{Name: lb.name, Backends: backends}},
		}})
	}
	return lb
}

// Service updates a Service's status. When one stops being a load balancer, the API
// server clears its addresses, which leaves only the condition to remove.
func (s Statuses) Service(service *corev1.Service) *corev1.Service {
	updated := *service
	switch lb := s.Graph.balancers[service.UID]; {
	case !IsBalancer(service):
		if meta.FindStatusCondition(service.Status.Conditions, ServiceProgrammed) == nil {
			return nil
		}
		updated.Status.Conditions = merged(service.Status.Conditions, nil, s.Now, ServiceProgrammed)
	case lb == nil:
		return nil
	default:
		ingress, p := lb.status(s.Unserved)
		programmed := condition(gatewayv1.GatewayConditionProgrammed, lb.owner.Generation, p)
		programmed.Type = ServiceProgrammed
		updated.Status.Conditions = merged(service.Status.Conditions, []metav1.Condition{programmed}, s.Now)
		updated.Status.LoadBalancer.Ingress = ingress
	}
	if equality.Semantic.DeepEqual(service.Status, updated.Status) {
		return nil
	}
	return &updated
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
	for _, addr := range lb.advertised {
		// In the default mode kube-proxy would take the address's traffic for itself.
		ingress = append(ingress, corev1.LoadBalancerIngress{IP: addr.String(), IPMode: new(corev1.LoadBalancerIPModeProxy)})
	}
	return ingress, p
}
