package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

// TestOneReplica shares a cluster and a gateway among tests that harm neither.
func TestOneReplica(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.installPolicyCRD(t)
	labtest.Must(t, gatewayapi.InstallCRDs(t.Context(), r.cluster, "tlsroutes"))
	replica := r.startReplica(t, "gateway", "--address-pool="+netns.Pool.String(), "--concurrent-service-syncs=2")

	for name, test := range map[string]func(*testing.T, *site){
		"manual":             testManual,
		"load balancer":      testLoadBalancer,
		"certificate reload": testCertificateReload,
		"passthrough":        testPassthrough,
		"port in use":        testPortInUse,
		"churn":              testChurn,
		"policy validation":  testPolicyValidation,
		"policy status":      testPolicyStatus,
		"health check":       testHealthCheck,
		"timeout":            testTimeout,
		"draining":           testDraining,
		"affinity":           testAffinity,
		"access log":         func(t *testing.T, s *site) { testAccessLog(t, s, replica.LogPath()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, r.newSite(t))
		})
	}
}

// testManual applies the first example of the manual.
func testManual(t *testing.T, s *site) {
	manual, err := os.ReadFile("../../docs/gateway.md")
	labtest.Must(t, err)
	s.namespace = metav1.NamespaceDefault
	b := newBackend(t)
	s.apply("Service", "web", `spec: {ports: [{port: 80}]}`)
	s.endpoints(b)
	labtest.Must(t, s.cluster.Apply(t.Context(), regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(manual)[1]))
	s.awaitPolicy("web", "Attached")
	awaitAnswers(t, "http://"+s.awaitProgrammed()+":8000", b)
}

func testLoadBalancer(t *testing.T, s *site) {
	backends := newBackends(t)
	s.apply("Service", "web", `spec: {type: LoadBalancer, loadBalancerClass: holdfast.dev/gateway, ports: [{port: 80}]}`)
	s.endpoints(backends...)
	var service corev1.Service
	labtest.Eventually(t, "the Service to get an address", func(ctx context.Context) error {
		if err := s.get(ctx, "web", &service); err != nil || len(service.Status.LoadBalancer.Ingress) > 0 {
			return err
		}
		return errors.New("it has none")
	})
	address := service.Status.LoadBalancer.Ingress[0].IP + ":80"
	awaitAnswers(t, "http://"+address, backends...)

	labtest.Must(t, s.client.Delete(t.Context(), &service))
	awaitRefused(t, address)
}

func testCertificateReload(t *testing.T, s *site) {
	renew := func() (der []byte) {
		pair, err := pki.NewAuthority("gateway")
		labtest.Must(t, err)
		s.apply("Secret", "tls", fmt.Sprintf("type: kubernetes.io/tls\nstringData: {tls.crt: %q, tls.key: %q}", pair.Cert, pair.Key))
		block, _ := pem.Decode(pair.Cert)
		return block.Bytes
	}
	first := renew()
	address := s.gateway(`protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: tls}]}`) + ":443"
	presents := func(want []byte) error {
		// The certificate is compared, which is stricter than verifying it.
		conn, err := (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext(t.Context(), "tcp", address)
		labtest.Must(t, err) // No handshake may fail, even during the change.
		defer conn.Close()
		if !bytes.Equal(conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Raw, want) {
			return errors.New("another certificate is presented")
		}
		return nil
	}
	labtest.Must(t, presents(first))
	second := renew()
	labtest.Eventually(t, "the new certificate", func(context.Context) error { return presents(second) })
}

func testPassthrough(t *testing.T, s *site) {
	ctx := t.Context()
	s.apply("Service", "web", `spec: {ports: [{port: 443}]}`)
	s.slice(netip.MustParseAddrPort(s.cluster.Addr()).Port(), newAddress().String())
	s.apply("TLSRoute", "api", `spec: {parentRefs: [{name: main}], hostnames: [localhost], rules: [{backendRefs: [{name: web, port: 443}]}]}`)
	address := s.gateway(`protocol: TLS, port: 443, tls: {mode: Passthrough}`) + ":443"

	alice, err := s.cluster.User(ctx, "alice", lab.Grant{Namespace: s.namespace, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"watch"}},
	}})
	labtest.Must(t, err)
	config := alice.Via(address).Config()
	config.ServerName = "localhost"
	through, err := kubernetes.NewForConfig(config)
	labtest.Must(t, err)
	labtest.Eventually(t, "the API server to know the client by its certificate", func(ctx context.Context) error {
		review, err := through.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		if err == nil && review.Status.UserInfo.Username != "alice" {
			t.Fatalf("it knows the client as %q", review.Status.UserInfo.Username)
		}
		return err
	})

	// The watch has to outlive a new table, and a policy that is about something else.
	watch, err := through.CoreV1().Services(s.namespace).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=later"})
	labtest.Must(t, err)
	defer watch.Stop()
	s.policy("sticky", "", `sessionAffinity: {affinityType: CLIENT_IP}`, "Attached")
	s.apply("Service", "later", `spec: {ports: [{port: 80}]}`)
	select {
	case event := <-watch.ResultChan():
		if _, ok := event.Object.(*corev1.Service); !ok {
			t.Errorf("the watch ended with %+v", event)
		}
	case <-time.After(labtest.Patience):
		t.Error("the watch stayed silent")
	}
}

func testPortInUse(t *testing.T, s *site) {
	address := s.gateway(`protocol: HTTP, port: 80`) + ":81"
	squatter, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	labtest.Must(t, err)
	defer squatter.Close()
	s.apply("Gateway", "main", `spec: {gatewayClassName: holdfast, listeners: [{name: only, protocol: HTTP, port: 81}]}`)
	labtest.Eventually(t, "the listener to report its port", func(ctx context.Context) error {
		var g gatewayv1.Gateway
		if err := s.get(ctx, "main", &g); err != nil {
			return err
		}
		return checkCondition(&g, g.Status.Listeners[0].Conditions, "Accepted", "PortUnavailable")
	})

	squatter.Close()
	s.awaitProgrammed()
	awaitStatus(t, "http://"+address, http.StatusNotFound)
}

// testChurn changes routes and endpoints under load.
func testChurn(t *testing.T, s *site) {
	backends := newBackends(t)
	url := s.serve(backends...)
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		for lab.Sleep(ctx, time.Millisecond) {
			answer, err := visitor{}.ask(t.Context(), url)
			if !slices.ContainsFunc(backends, func(b *backend) bool { return b.name == answer }) {
				t.Errorf("a request got %q, %v", answer, err)
			}
		}
	})
	for i := range 9 {
		s.endpoints(backends[i%len(backends)])
		s.route("other", fmt.Sprint("/other-", i))
		awaitAnswers(t, url, backends[i%len(backends)])
	}
}

func awaitRefused(t *testing.T, address string) {
	t.Helper()
	labtest.Eventually(t, address+" to refuse connections", func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if errors.Is(err, syscall.ECONNREFUSED) {
			return nil
		} else if err != nil {
			return err
		}
		conn.Close()
		return errors.New("it accepts them")
	})
}
