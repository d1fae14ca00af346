package graph

import (
	"cmp"
	"crypto/x509"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// authorityKey is the only key of a ConfigMap that a graph reads.
const authorityKey = "ca.crt"

// authorities returns the certificates of the references that resolve, or nil if
// none does, and the first problem. Listeners and policies differ only in their
// reason for a reference of the wrong kind.
func (g *Graph) authorities(namespace string, refs []gatewayv1.ObjectReference, wrongKind string) (roots *x509.CertPool, unresolved *problem) {
	pool := x509.NewCertPool()
	for _, ref := range refs {
		p := g.addAuthority(pool, namespace, ref, wrongKind)
		if unresolved = cmp.Or(unresolved, p); p == nil {
			roots = pool
		}
	}
	return roots, unresolved
}

func (g *Graph) addAuthority(pool *x509.CertPool, namespace string, ref gatewayv1.ObjectReference, wrongKind string) *problem {
	const invalid = gatewayv1.ListenerReasonInvalidCACertificateRef
	to := newRef(Kind(ref.Kind), valueOr(ref.Namespace, namespace), string(ref.Name))
	if ref.Group != corev1.GroupName || to.Kind != kindConfigMap {
		return newProblem(wrongKind, "%s is not a ConfigMap of the core group", to)
	}
	if !g.permits(referrer{kindGateway, namespace}, to) { // Only a Gateway can name another namespace.
		return notPermitted(to)
	}
	configMap := get[*corev1.ConfigMap](g, to)
	if configMap == nil {
		return newProblem(invalid, "There is no %s", to)
	}
	if !pool.AppendCertsFromPEM([]byte(configMap.Data[authorityKey])) {
		return newProblem(invalid, "%s: %s has no certificate", to, authorityKey)
	}
	return nil
}
