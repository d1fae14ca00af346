package graph

import (
	"cmp"
	"crypto/x509"
	"errors"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// AuthorityKey is the only key of a ConfigMap that a build reads.
const AuthorityKey = "ca.crt"

// authorities returns the certificates of the references that resolve, or nil if
// none does, and the first problem. Listeners and policies differ only in their
// reason for a reference of the wrong kind.
func (b *build) authorities(namespace string, refs []gatewayv1.ObjectReference, wrongKind string) (*x509.CertPool, *problem) {
	var all string
	var unresolved *problem
	for _, ref := range refs {
		bundle, p := b.bundle(namespace, ref, wrongKind)
		all, unresolved = all+bundle+"\n", cmp.Or(unresolved, p)
	}
	roots, _ := b.certPools.get(all, parseCertPool)
	return roots, unresolved
}

func (b *build) bundle(namespace string, ref gatewayv1.ObjectReference, wrongKind string) (string, *problem) {
	const invalid = gatewayv1.ListenerReasonInvalidCACertificateRef
	to := newRef(Kind(ref.Kind), valueOr(ref.Namespace, namespace), string(ref.Name))
	if ref.Group != corev1.GroupName || to.Kind != KindConfigMap {
		return "", newProblem(wrongKind, "%s is not a ConfigMap of the core group", to)
	}
	if !b.permits(referrer{kindGateway, namespace}, to) { // Only a Gateway can name another namespace.
		return "", notPermitted(to)
	}
	configMap := b.configMaps.find(to)
	if configMap == nil {
		return "", newProblem(invalid, "There is no %s", to)
	}
	if _, err := b.certPools.get(configMap.Data[AuthorityKey], parseCertPool); err != nil {
		return "", newProblem(invalid, "%s: %v", to, err)
	}
	return configMap.Data[AuthorityKey], nil
}

func parseCertPool(bundle string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(bundle)) {
		return nil, errors.New(AuthorityKey + " has no certificate")
	}
	return pool, nil
}
