package graph_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

// secret adds one with a certificate for a name.
func (w *world) secret(name, dnsName string) *corev1.Secret {
	key, template := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{dnsName}}
	secret := add[corev1.Secret](w, name, "")
	secret.Data = map[string][]byte{
		"tls.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: kubetest.Must(x509.CreateCertificate(nil, template, template, key.Public(), key))}),
		"tls.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: kubetest.Must(x509.MarshalPKCS8PrivateKey(key))}),
	}
	return secret
}

func secure(name, hostname string) string {
	return fmt.Sprintf(`{name: %s, port: 443, protocol: HTTPS, hostname: %q, tls: {certificateRefs: [{name: %[1]s}]}}`, name, hostname)
}

func TestADeletedSecretKeepsItsNameReserved(t *testing.T) {
	w := newWorld()
	secret := w.secret("apps/shop", "shop.test")
	w.secret("other/all", "*.test")
	w.gateway("apps/main", secure("shop", "shop.test"))
	w.writeStatuses()
	w.gateway("other/main", secure("all", "*.test"))
	w.site("other/r", "other/main", "", "/")

	w.remove(secret)
	w.always(func(w *world) {
		expect(t, "certificates", len(w.listeners()[0].Certificates), 0)
		expect(t, "who answers", w.answers(443, "shop.test", "/"), "")
		expect(t, "who answers for another name", w.answers(443, "blog.test", "/"), "other/r")
	})
}

func TestTheLastGoodCertificateStays(t *testing.T) {
	w := newWorld()
	secret := w.secret("apps/shop", "shop.test")
	g := w.gateway("apps/main", secure("shop", "shop.test"))
	good := w.listeners()[0].Certificates

	edit(w, secret, func(s *corev1.Secret) { s.Data["tls.crt"] = nil })
	expect(t, "certificates", w.listeners()[0].Certificates, good)
	expect(t, "conditions", w.listenerSays(g, 0), "ResolvedRefs=False:InvalidCertificateRef")
	message := meta.FindStatusCondition(current(w, g).Status.Listeners[0].Conditions, "ResolvedRefs").Message
	expect(t, message, strings.HasPrefix(message, "The last good certificate is still served"), true)
	expect(t, "after a restart", w.restarted().listeners()[0].Certificates, good)

	add[corev1.Secret](w, "apps/shop", "")
	expect(t, "certificates of another Secret with that name", len(w.listeners()[0].Certificates), 0)
}

func TestOverlappingTLSConfig(t *testing.T) {
	const hostnames, certificates = "OverlappingTLSConfig=True:OverlappingHostnames", "OverlappingTLSConfig=True:OverlappingCertificates"
	for name, c := range map[string]struct{ hostname, certified, want string }{
		"neither":      {"b.test", "b.test", ""},
		"hostnames":    {"*.test", "b.test", hostnames},
		"certificates": {"b.test", "*.test", certificates},
		"both":         {"*.test", "a.test", certificates},
	} {
		w := newWorld()
		w.secret("apps/a", "a.test")
		secret := w.secret("apps/b", c.certified)
		w.secret("apps/c", "c.example")
		g := w.gateway("apps/main", secure("a", "a.test")+","+secure("b", c.hostname)+","+secure("c", "c.example"))
		expect(t, name, []string{w.listenerSays(g, 0), w.listenerSays(g, 1), w.listenerSays(g, 2)}, []string{c.want, c.want, ""})
		if w.remove(secret); c.hostname == "b.test" {
			expect(t, name+", without the second certificate", w.listenerSays(g, 0), "")
		}
	}
}
