package graph

import (
	"cmp"
	"crypto/tls"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// addCertificates keeps a listener serving for as long as one of its certificates is good.
func (b *build) addCertificates(g *gatewayv1.Gateway, l *listener) {
	var refs []gatewayv1.SecretObjectReference
	if l.spec.TLS != nil {
		refs = l.spec.TLS.CertificateRefs
	}
	for _, ref := range refs {
		certificate, p := b.certificate(g.Namespace, ref)
		if l.unresolved = cmp.Or(l.unresolved, p); p == nil {
			l.Certificates = append(l.Certificates, certificate)
		}
	}
	if len(l.Certificates) == 0 {
		l.unresolved = cmp.Or(l.unresolved, newProblem(gatewayv1.ListenerReasonInvalidCertificateRef, "There is no certificateRef"))
		l.noCertificate = l.unresolved
	}
}

func (b *build) certificate(namespace string, ref gatewayv1.SecretObjectReference) (tls.Certificate, *problem) {
	const invalid = gatewayv1.ListenerReasonInvalidCertificateRef
	to := newRef(Kind(valueOr(ref.Kind, string(KindSecret))), valueOr(ref.Namespace, namespace), string(ref.Name))
	if valueOr(ref.Group, corev1.GroupName) != corev1.GroupName || to.Kind != KindSecret {
		return tls.Certificate{}, newProblem(invalid, "%s is not a Secret of the core group", to)
	}
	if !b.permits(referrer{kindGateway, namespace}, to) {
		return tls.Certificate{}, notPermitted(to)
	}
	secret := b.secrets.find(to)
	if secret == nil {
		return tls.Certificate{}, newProblem(invalid, "There is no %s of type %s", to, corev1.SecretTypeTLS)
	}
	certificate, err := b.keyPairs.get(secret, parseKeyPair)
	if err != nil {
		return tls.Certificate{}, newProblem(invalid, "%s: %v", to, err)
	}
	return certificate, nil
}

func parseKeyPair(secret *corev1.Secret) (tls.Certificate, error) {
	return tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
}

// addClientValidation refuses a listener that is left with no authority, which
// would otherwise admit every client.
func (b *build) addClientValidation(g *gatewayv1.Gateway, l *listener) {
	validation := frontendValidation(g, l.spec.Port)
	if validation == nil {
		return
	}
	roots, unresolved := b.authorities(g.Namespace, validation.CACertificateRefs, string(gatewayv1.ListenerReasonInvalidCACertificateKind))
	l.unresolved = cmp.Or(l.unresolved, unresolved)
	if roots == nil {
		l.refused = newProblem(gatewayv1.ListenerReasonNoValidCACertificate, "No authority is left to check clients' certificates against")
	}
	l.ClientValidation = &table.ClientValidation{Roots: roots, Optional: validation.Mode == gatewayv1.AllowInsecureFallback}
}

func frontendValidation(g *gatewayv1.Gateway, port gatewayv1.PortNumber) *gatewayv1.FrontendTLSValidation {
	if g.Spec.TLS == nil || g.Spec.TLS.Frontend == nil {
		return nil
	}
	for _, override := range g.Spec.TLS.Frontend.PerPort {
		if override.Port == port {
			return override.TLS.Validation
		}
	}
	return g.Spec.TLS.Frontend.Default.Validation
}

// notPermitted has the reason that listeners and routes share.
func notPermitted(to Ref) *problem {
	return newProblem(gatewayv1.RouteReasonRefNotPermitted, "No ReferenceGrant allows the reference to %s", to)
}
