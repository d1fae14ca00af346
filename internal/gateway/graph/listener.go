package graph

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A listener is one of a parent's. Routes attach to it even if it is invalid, so
// that its status tells how many are affected.
type listener struct {
	port
	parent *parent
	spec   *gatewayv1.Listener

	kinds []Kind
	// admits reports whether routes of a namespace may attach.
	admits func(namespace string) bool
	// refused and conflict keep it from having a port.
	refused, conflict, wrongKind *problem
	tls                          listenerTLS

	// The rest is the layout's.

	attachments []*attachment // from the oldest
	attached    int32
	overlap     *problem
}

// invalid says why the listener cannot be served, wherever that may be.
func (l *listener) invalid() *problem {
	return cmp.Or(l.refused, l.conflict, l.tls.noAuthority, l.tls.noCertificate)
}

// competes reports whether the listener is still in the running for its port and hostname. One without a certificate
// is, or a wildcard's backends would answer in its name.
func (l *listener) competes() bool {
	return cmp.Or(l.parent.refused, l.refused, l.conflict, l.displaced) == nil && len(l.parent.gateway.bound) > 0
}

func (l *listener) endsTLS() bool {
	return l.Protocol == table.HTTPS || l.Protocol == table.TLSTerminate
}

func (g *Graph) addListeners(p *parent, prefix string, specs []gatewayv1.Listener) {
	for i := range specs {
		l := g.newListener(p, &specs[i])
		l.Name = prefix + "/" + string(l.spec.Name)
		p.listeners = append(p.listeners, l)
	}
}

func (g *Graph) newListener(p *parent, spec *gatewayv1.Listener) *listener {
	l := &listener{parent: p, spec: spec}
	l.Port, l.Hostname = uint16(spec.Port), valueOr(spec.Hostname, "")
	switch spec.Protocol {
	case gatewayv1.HTTPProtocolType:
		l.Protocol, l.kinds = table.HTTP, []Kind{kindHTTPRoute, kindGRPCRoute}
	case gatewayv1.HTTPSProtocolType:
		l.Protocol, l.kinds = table.HTTPS, []Kind{kindHTTPRoute, kindGRPCRoute}
	case gatewayv1.TLSProtocolType:
		l.Protocol, l.kinds = table.TLSPassthrough, []Kind{kindTLSRoute}
		if spec.TLS == nil || valueOr(spec.TLS.Mode, "") != string(gatewayv1.TLSModePassthrough) {
			l.Protocol = table.TLSTerminate
		}
	case gatewayv1.TCPProtocolType:
		l.Protocol, l.kinds = table.TCP, []Kind{kindTCPRoute}
	default:
		l.refused = newProblem(gatewayv1.ListenerReasonUnsupportedProtocol, "Protocol %s is not supported", spec.Protocol)
	}
	l.socket = g.addressing.socketOf(&p.gateway.frontend, &l.Listener)

	var allowed gatewayv1.RouteNamespaces
	if spec.AllowedRoutes != nil {
		if spec.AllowedRoutes.Namespaces != nil {
			allowed = *spec.AllowedRoutes.Namespaces
		}
		if len(spec.AllowedRoutes.Kinds) > 0 {
			l.restrictKinds(spec.AllowedRoutes.Kinds)
		}
	}
	l.admits = g.admission(p.Namespace, valueOr(allowed.From, string(gatewayv1.NamespacesFromSame)), allowed.Selector)
	return l
}

func (l *listener) restrictKinds(allowed []gatewayv1.RouteGroupKind) {
	possible := l.kinds
	l.kinds = nil
	for _, gk := range allowed {
		switch kind := Kind(gk.Kind); {
		case valueOr(gk.Group, gatewayv1.GroupName) != gatewayv1.GroupName || !slices.Contains(possible, kind):
			l.wrongKind = cmp.Or(l.wrongKind, newProblem(gatewayv1.ListenerReasonInvalidRouteKinds,
				"A listener of protocol %s takes no %s", l.spec.Protocol, kind))
		case !slices.Contains(l.kinds, kind):
			l.kinds = append(l.kinds, kind)
		}
	}
}

// admission returns a test of namespaces. It reads a Namespace on behalf of whoever calls it.
func (g *Graph) admission(home, from string, labelSelector *metav1.LabelSelector) func(namespace string) bool {
	switch from := gatewayv1.FromNamespaces(from); from {
	case gatewayv1.NamespacesFromAll:
		return func(string) bool { return true }
	case gatewayv1.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(labelSelector)
		return func(name string) bool {
			namespace := get[*corev1.Namespace](g, newRef(kindNamespace, "", name))
			return err == nil && namespace != nil && selector.Matches(labels.Set(namespace.Labels))
		}
	default:
		return func(name string) bool { return from == gatewayv1.NamespacesFromSame && name == home }
	}
}

// markConflicts picks no winner among the listeners of one Gateway: the Gateway API forbids that.
func markConflicts(listeners []*listener) {
	for _, l := range listeners {
		for _, other := range listeners {
			switch {
			case l == other || l.Port != other.Port || l.Protocol == "" || other.Protocol == "":
			case l.socket != other.socket:
				l.conflict = newProblem(gatewayv1.ListenerReasonProtocolConflict, "Listener %s has port %d for %s", other.spec.Name, l.Port, other.spec.Protocol)
			case l.Hostname == other.Hostname:
				l.conflict = newProblem(gatewayv1.ListenerReasonHostnameConflict, "Listener %s has the same port and hostname", other.spec.Name)
			}
		}
	}
}
