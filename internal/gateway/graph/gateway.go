package graph

import (
	"cmp"
	"net/netip"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// A gateway is a Gateway of one of the controller's classes.
type gateway struct {
	frontend
	object    *gatewayv1.Gateway
	listeners []*listener
	// refused keeps the whole Gateway from being served.
	refused *problem
}

// addGateways returns those that are to be served.
func (b *build) addGateways(classes []*gatewayv1.GatewayClass, gateways []*gatewayv1.Gateway) []*frontend {
	ours := map[gatewayv1.ObjectName]*problem{}
	for _, class := range classes {
		if class.Spec.ControllerName != ControllerName {
			continue
		}
		var refused *problem
		if class.Spec.ParametersRef != nil {
			refused = newProblem(gatewayv1.GatewayClassReasonInvalidParameters, "GatewayClass %s has a parametersRef, and the gateway takes none", class.Name)
		}
		ours[gatewayv1.ObjectName(class.Name)] = refused
		b.graph.classes[revisionOf(class)] = condition(gatewayv1.GatewayClassConditionStatusAccepted, class.Generation, refused)
	}

	var frontends []*frontend
	for _, object := range gateways {
		classRefused, isOurs := ours[object.Spec.GatewayClassName]
		if !isOurs {
			continue
		}
		g := b.newGateway(object)
		b.gateways[nameOf(object)], b.graph.gateways[revisionOf(object)] = g, g
		if g.refused = cmp.Or(classRefused, g.refused); g.refused == nil {
			frontends = append(frontends, &g.frontend)
		}
	}
	return frontends
}

func (b *build) newGateway(object *gatewayv1.Gateway) *gateway {
	g := &gateway{object: object, frontend: frontend{name: nameOf(object).String(), owner: &object.ObjectMeta}}
	g.requested, g.refused = requestedAddresses(object.Spec.Addresses)
	for _, address := range object.Status.Addresses {
		g.inStatus = appendAddr(g.inStatus, address.Value)
	}
	if infrastructure := object.Spec.Infrastructure; infrastructure != nil && infrastructure.ParametersRef != nil {
		g.refused = newProblem(gatewayv1.GatewayReasonInvalidParameters, "The gateway takes no parametersRef")
	}

	for i := range object.Spec.Listeners {
		g.listeners = append(g.listeners, b.newListener(g, &object.Spec.Listeners[i]))
	}
	markConflicts(g.listeners)
	for _, l := range g.listeners {
		if l.invalid() == nil {
			g.ports = append(g.ports, &l.port)
		}
	}
	return g
}

func requestedAddresses(addresses []gatewayv1.GatewaySpecAddress) ([]netip.Addr, *problem) {
	var requested []netip.Addr
	for _, address := range addresses {
		if address.Type != nil && *address.Type != gatewayv1.IPAddressType {
			return nil, newProblem(gatewayv1.GatewayReasonUnsupportedAddress, "Addresses of type %s are not supported", *address.Type)
		}
		if address.Value == "" { // Any will do.
			continue
		}
		addr, err := netip.ParseAddr(address.Value)
		if err != nil {
			return nil, newProblem(gatewayv1.GatewayReasonUnsupportedAddress, "%q is not an IP address", address.Value)
		}
		requested = append(requested, addr)
	}
	return requested, nil
}
