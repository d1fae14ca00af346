package graph

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// A parent is what routes attach to: a Gateway of one of the controller's classes, or a ListenerSet of such a Gateway.
type parent struct {
	age
	revision
	// gateway is the parent itself, unless that is a ListenerSet.
	gateway   *parent
	spec      *gatewayv1.GatewaySpec // the Gateway's
	listeners []*listener
	// shared are the hostnames that no namespace has to itself.
	shared []string
	// refused keeps the whole parent from being served.
	refused *problem

	// The rest is for a Gateway. Its ports include those of its sets.
	frontend
	sets []*parent // from the oldest
}

func classProblem(class *gatewayv1.GatewayClass) *problem {
	if class.Spec.ParametersRef != nil {
		return newProblem(gatewayv1.GatewayClassReasonInvalidParameters, "GatewayClass %s has a parametersRef, and the gateway takes none", class.Name)
	}
	return nil
}

func (g *Graph) makeParent(c *cell) {
	var p *parent
	switch object := c.object.(type) {
	case *gatewayv1.Gateway:
		p = g.newGateway(object)
	case *gatewayv1.ListenerSet:
		p = g.newListenerSet(object)
	}
	old := g.parents[c.ref]
	if old == nil && p == nil {
		return
	}
	if delete(g.parents, c.ref); p != nil {
		g.parents[c.ref] = p
		p.inherit(old)
	}
	g.changed(c)
	g.markStale(g.cell(c.ref.as(map[Kind]Kind{kindGateway: partGatewayTLS, kindListenerSet: partSetTLS}[c.ref.Kind])))
	g.update.needsLayout = true
}

// parent reads one. It is nil unless it is ours.
func (g *Graph) parent(ref Ref) *parent {
	g.read(ref)
	return g.parents[ref]
}

func newParent(object Object) *parent {
	shared := items(strings.ToLower(object.GetAnnotations()[sharedHostnamesAnnotation]))
	return &parent{age: ageOf(object), revision: revisionOf(object), shared: shared}
}

func (g *Graph) newGateway(object *gatewayv1.Gateway) *parent {
	class := get[*gatewayv1.GatewayClass](g, newRef(kindGatewayClass, "", string(object.Spec.GatewayClassName)))
	if class == nil || class.Spec.ControllerName != ControllerName {
		return nil
	}
	p := newParent(object)
	p.gateway, p.spec, p.name = p, &object.Spec, p.NamespacedName.String()
	p.requested, p.refused = requestedAddresses(object.Spec.Addresses)
	if infrastructure := object.Spec.Infrastructure; infrastructure != nil && infrastructure.ParametersRef != nil {
		p.refused = newProblem(gatewayv1.GatewayReasonInvalidParameters, "The gateway takes no parametersRef")
	}
	p.refused = cmp.Or(classProblem(class), p.refused)
	g.addListeners(p, p.name, object.Spec.Listeners)
	markConflicts(p.listeners)
	return p
}

func (g *Graph) newListenerSet(object *gatewayv1.ListenerSet) *parent {
	ref := object.Spec.ParentRef
	if valueOr(ref.Group, gatewayv1.GroupName) != gatewayv1.GroupName || Kind(valueOr(ref.Kind, string(kindGateway))) != kindGateway {
		return nil
	}
	gateway := g.parent(newRef(kindGateway, valueOr(ref.Namespace, object.Namespace), string(ref.Name)))
	if gateway == nil {
		return nil
	}
	p := newParent(object)
	p.gateway, p.spec = gateway, gateway.spec

	var allowed gatewayv1.ListenerNamespaces
	if p.spec.AllowedListeners != nil && p.spec.AllowedListeners.Namespaces != nil {
		allowed = *p.spec.AllowedListeners.Namespaces
	}
	switch admits := g.admission(gateway.Namespace, valueOr(allowed.From, string(gatewayv1.NamespacesFromNone)), allowed.Selector); {
	case !admits(object.Namespace):
		p.refused = newProblem(gatewayv1.ListenerSetReasonNotAllowed, "The Gateway's allowedListeners do not allow namespace %s", object.Namespace)
	case gateway.refused != nil:
		p.refused = newProblem(gatewayv1.ListenerSetReasonParentNotAccepted, "The Gateway is not accepted")
	default:
		var specs []gatewayv1.Listener
		for _, entry := range object.Spec.Listeners {
			specs = append(specs, gatewayv1.Listener(entry))
		}
		// No namespace has a capital, so this is no Gateway's name.
		g.addListeners(p, "ListenerSet/"+p.NamespacedName.String(), specs)
	}
	return p
}

// inherit remembers what the parent held before it was edited.
func (p *parent) inherit(old *parent) {
	if old == nil || old.uid != p.uid {
		return
	}
	for _, l := range p.listeners {
		l.held = slices.ContainsFunc(old.listeners, func(o *listener) bool { return o.held && o.socket == l.socket && o.Hostname == l.Hostname })
	}
}

func (p *parent) shares(hostname string) bool {
	return slices.ContainsFunc(p.shared, func(pattern string) bool { return covers(pattern, hostname) })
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
