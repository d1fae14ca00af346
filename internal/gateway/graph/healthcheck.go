package graph

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A healthCheck is one as a policy asks for it, on any port of a Service.
type healthCheck struct {
	table.HealthCheck
	portName string
}

// portIn returns the port that the check names, if there are both.
func (c *healthCheck) portIn(service *corev1.Service) *corev1.ServicePort {
	if c == nil || c.portName == "" {
		return nil
	}
	for i, port := range service.Spec.Ports {
		if port.Name == c.portName || port.TargetPort.StrVal == c.portName {
			return &service.Spec.Ports[i]
		}
	}
	return nil
}

// suitedTo returns the check in a form that a backend can pass. A policy is written once for a Service whose ports may
// each speak something else.
func (c *healthCheck) suitedTo(backend *table.Backend, endpointSlices []*discoveryv1.EndpointSlice, port corev1.ServicePort, checkPort *corev1.ServicePort) *table.HealthCheck {
	check := c.HealthCheck
	check.ProxyHeader = check.ProxyHeader && backend.ProxyProtocol == 0 // Or it gets one like every connection.
	if check.Protocol == table.CheckTCP {
		return &check
	}
	check.OrGRPC = check.Protocol != table.CheckGRPC && check.Response == ""
	if check.Port == 0 && checkPort == nil {
		copy(check.OrPorts[:], otherPorts(endpointSlices, port))
	}

	http2, onOwnPort := backend.Protocol == table.HTTP2, check.Port == 0 && (checkPort == nil || checkPort.Name == port.Name) ||
		check.Port != 0 && slices.ContainsFunc(endpointSlices, func(slice *discoveryv1.EndpointSlice) bool { return portIn(slice, &port) == check.Port })
	switch {
	case backend.TLS != nil && onOwnPort:
		check.ServerName = backend.TLS.ServerName
		switch {
		case check.Protocol == table.CheckGRPC:
			check.Protocol = table.CheckGRPCS
		case check.Protocol == table.CheckHTTP && http2:
			check.Protocol = table.CheckHTTP2
		case check.Protocol == table.CheckHTTP:
			check.Protocol = table.CheckHTTPS
		}
	case backend.TLS == nil && http2 && (check.Protocol == table.CheckHTTP2 || check.Protocol == table.CheckHTTP && onOwnPort):
		check.Protocol = table.CheckH2C
	}
	return &check
}

// otherPorts returns the numbers that the pods have for the rest of a Service's ports.
func otherPorts(endpointSlices []*discoveryv1.EndpointSlice, own corev1.ServicePort) (numbers []uint16) {
	for _, slice := range endpointSlices {
		for _, port := range slice.Ports {
			if valueOr(port.Name, "") != own.Name && port.Port != nil && isTCP(ptr.Deref(port.Protocol, "")) {
				numbers = append(numbers, uint16(*port.Port))
			}
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}
