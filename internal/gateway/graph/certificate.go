package graph

import (
	"cmp"
	"crypto/tls"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// listenerTLS is what is wrong with a listener's certificates and authorities.
type listenerTLS struct {
	unresolved *problem
	// Each is set if none of its references resolved.
	noCertificate, noAuthority *problem
}

// makeTLS completes a parent's listeners. It is a part of its own, so that a renewed certificate touches no route.
func (g *Graph) makeTLS(c *cell) {
	p := g.parents[c.ref.as(map[Kind]Kind{partGatewayTLS: kindGateway, partSetTLS: kindListenerSet}[c.ref.Kind])]
	if p == nil {
		return
	}
	for _, l := range p.listeners {
		if l.tls, l.Certificates = (listenerTLS{}), nil; l.endsTLS() {
			g.addCertificates(l)
		}
		if l.Protocol == table.HTTPS {
			g.addClientValidation(l)
		}
	}
	g.update.needsLayout = true
}

// addCertificates keeps a listener serving for as long as one of its certificates is good.
func (g *Graph) addCertificates(l *listener) {
	var refs []gatewayv1.SecretObjectReference
	if l.spec.TLS != nil {
		refs = l.spec.TLS.CertificateRefs
	}
	for _, ref := range refs {
		certificate, p := g.certificate(referrer{l.parent.Kind, l.parent.Namespace}, ref)
		if l.tls.unresolved = cmp.Or(l.tls.unresolved, p); certificate != nil {
			l.Certificates = append(l.Certificates, *certificate)
		}
	}
	if len(l.Certificates) == 0 {
		l.tls.unresolved = cmp.Or(l.tls.unresolved, newProblem(gatewayv1.ListenerReasonInvalidCertificateRef, "There is no certificateRef"))
		l.tls.noCertificate = l.tls.unresolved
	}
}

// certificate returns both a certificate and a problem if a Secret was good, and is no longer.
func (g *Graph) certificate(from referrer, ref gatewayv1.SecretObjectReference) (*tls.Certificate, *problem) {
	const invalid = gatewayv1.ListenerReasonInvalidCertificateRef
	to := newRef(Kind(valueOr(ref.Kind, string(KindSecret))), valueOr(ref.Namespace, from.namespace), string(ref.Name))
	if valueOr(ref.Group, corev1.GroupName) != corev1.GroupName || to.Kind != KindSecret {
		return nil, newProblem(invalid, "%s is not a Secret of the core group", to)
	}
	if !g.permits(from, to) {
		return nil, notPermitted(to)
	}
	secret := get[*corev1.Secret](g, to)
	if secret == nil {
		return nil, newProblem(invalid, "There is no %s of type %s", to, corev1.SecretTypeTLS)
	}
	switch certificate, err := parseOrKeep(g, secret, parseKeyPair); {
	case err == nil:
		return certificate, nil
	case certificate == nil:
		return nil, newProblem(invalid, "%s: %v", to, err)
	default:
		return certificate, newProblem(invalid, "The last good certificate is still served. %s: %v", to, err)
	}
}

func parseKeyPair(secret Object) (*tls.Certificate, error) {
	data := secret.(*corev1.Secret).Data
	certificate, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	return &certificate, err
}

// addClientValidation takes the certificates from a listener that is left with no
// authority, so that it refuses every client rather than admit them all.
func (g *Graph) addClientValidation(l *listener) {
	validation := frontendValidation(l.parent.spec, l.spec.Port)
	if validation == nil {
		return
	}
	roots, unresolved := g.authorities(l.parent.gateway.Namespace, validation.CACertificateRefs, string(gatewayv1.ListenerReasonInvalidCACertificateKind))
	l.tls.unresolved = cmp.Or(l.tls.unresolved, unresolved)
	if roots == nil {
		l.Certificates = nil
		l.tls.noAuthority = newProblem(gatewayv1.ListenerReasonNoValidCACertificate, "No authority is left to check clients' certificates against")
	}
	l.ClientValidation = &table.ClientValidation{Roots: roots, Optional: validation.Mode == gatewayv1.AllowInsecureFallback}
}

func frontendValidation(spec *gatewayv1.GatewaySpec, port gatewayv1.PortNumber) *gatewayv1.FrontendTLSValidation {
	if spec.TLS == nil || spec.TLS.Frontend == nil {
		return nil
	}
	for _, override := range spec.TLS.Frontend.PerPort {
		if override.Port == port {
			return override.TLS.Validation
		}
	}
	return spec.TLS.Frontend.Default.Validation
}
