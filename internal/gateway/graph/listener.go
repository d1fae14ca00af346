package graph

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A listener is one of a Gateway's. Routes attach to it even if it is invalid, so
// that its status tells how many are affected.
type listener struct {
	port
	spec *gatewayv1.Listener

	kinds []Kind
	// admits reports whether routes of a namespace may attach.
	admits   func(namespace string) bool
	attached int32

	refused, conflict, unresolved *problem
	// noCertificate is set if none of its references resolved.
	noCertificate *problem
}

// invalid says why the listener cannot be served, wherever that may be.
func (l *listener) invalid() *problem { return cmp.Or(l.refused, l.conflict, l.noCertificate) }

func (b *build) newListener(g *gateway, spec *gatewayv1.Listener) *listener {
	l := &listener{spec: spec, admits: b.admission(g.object.Namespace, spec.AllowedRoutes)}
	l.Name, l.Port, l.Hostname = g.name+"/"+string(spec.Name), uint16(spec.Port), valueOr(spec.Hostname, "")

	switch spec.Protocol {
	case gatewayv1.HTTPProtocolType:
		l.Protocol, l.kinds = table.HTTP, []Kind{kindHTTPRoute, kindGRPCRoute}
	case gatewayv1.HTTPSProtocolType:
		l.Protocol, l.kinds = table.HTTPS, []Kind{kindHTTPRoute, kindGRPCRoute}
		b.addCertificates(g.object, l)
		b.addClientValidation(g.object, l)
	case gatewayv1.TLSProtocolType:
		l.Protocol, l.kinds = table.TLSPassthrough, []Kind{kindTLSRoute}
		if spec.TLS == nil || valueOr(spec.TLS.Mode, "") != string(gatewayv1.TLSModePassthrough) {
			l.Protocol = table.TLSTerminate
			b.addCertificates(g.object, l)
		}
	case gatewayv1.TCPProtocolType:
		l.Protocol, l.kinds = table.TCP, []Kind{kindTCPRoute}
	default:
		l.refused = newProblem(gatewayv1.ListenerReasonUnsupportedProtocol, "Protocol %s is not supported", spec.Protocol)
	}
	if spec.AllowedRoutes != nil && len(spec.AllowedRoutes.Kinds) > 0 {
		l.restrictKinds(spec.AllowedRoutes.Kinds)
	}
	return l
}

func (l *listener) restrictKinds(allowed []gatewayv1.RouteGroupKind) {
	possible := l.kinds
	l.kinds = nil
	for _, gk := range allowed {
		switch kind := Kind(gk.Kind); {
		case valueOr(gk.Group, gatewayv1.GroupName) != gatewayv1.GroupName || !slices.Contains(possible, kind):
			l.unresolved = cmp.Or(l.unresolved, newProblem(gatewayv1.ListenerReasonInvalidRouteKinds,
				"A listener of protocol %s takes no %s", l.spec.Protocol, kind))
		case !slices.Contains(l.kinds, kind):
			l.kinds = append(l.kinds, kind)
		}
	}
}

func (b *build) admission(home string, allowed *gatewayv1.AllowedRoutes) func(namespace string) bool {
	from := gatewayv1.NamespacesFromSame
	if allowed != nil && allowed.Namespaces != nil && allowed.Namespaces.From != nil {
		from = *allowed.Namespaces.From
	}
	switch from {
	case gatewayv1.NamespacesFromAll:
		return func(string) bool { return true }
	case gatewayv1.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(allowed.Namespaces.Selector)
		return func(name string) bool {
			namespace := b.namespaces.find(newRef(KindNamespace, "", name))
			return err == nil && namespace != nil && selector.Matches(labels.Set(namespace.Labels))
		}
	default:
		return func(name string) bool { return from == gatewayv1.NamespacesFromSame && name == home }
	}
}

// markConflicts picks no winner among the listeners of one Gateway: the Gateway
// API forbids that.
func markConflicts(listeners []*listener) {
	for _, l := range listeners {
		for _, other := range listeners {
			switch {
			case l == other || l.Port != other.Port || l.Protocol == "" || other.Protocol == "":
			case !compatible(l.Protocol, other.Protocol):
				l.conflict = newProblem(gatewayv1.ListenerReasonProtocolConflict, "Listener %s has port %d for %s", other.spec.Name, l.Port, other.spec.Protocol)
			case l.Hostname == other.Hostname:
				l.conflict = newProblem(gatewayv1.ListenerReasonHostnameConflict, "Listener %s has the same port and hostname", other.spec.Name)
			}
		}
	}
}
