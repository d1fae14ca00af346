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
	r.InstallCRDs()
	labtest.Must(t, gatewayapi.InstallCRDs(t.Context(), r.Cluster, "tlsroutes"))
	replica := r.startReplica("gateway", "--address-pool="+netns.Pool.String(), "--concurrent-service-syncs=2")

	for name, test := range map[string]func(*rig){
		"manual":             testManual,
		"load balancer":      testLoadBalancer,
		"certificate reload": testCertificateReload,
		"passthrough":        testPassthrough,
		"port in use":        testPortInUse,
		"churn":              testChurn,
		"policy validation":  testPolicyValidation,
		"policy status":      testPolicyStatus,
		"health check":       testHealthCheck,
		"GKE policies":       testGKEPolicies,
		"silent node":        testSilentNode,
		"hostname":           testHostnameStays,
		"timeout":            testTimeout,
		"draining":           testDraining,
		"affinity":           testAffinity,
		"access log":         func(r *rig) { testAccessLog(r, replica.LogPath()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(r.inNamespace(t))
		})
	}
}

// testManual applies the first example of the manual.
func testManual(r *rig) {
	manual := labtest.ReadFile(r, "../../docs/gateway.md")
	r.Namespace = metav1.NamespaceDefault
	b := newBackend(r.T)
	r.apply("Service", "web", `spec: {ports: [{port: 80}]}`)
	r.endpoints(b)
	r.Apply("%s", regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(manual)[1])
	r.awaitPolicy("web", "Attached")
	awaitAnswers(r.T, "http://"+r.awaitProgrammed()+":8000", b)
}

func testLoadBalancer(r *rig) {
	backends := newBackends(r.T)
	r.apply("Service", "web", `spec: {type: LoadBalancer, loadBalancerClass: holdfast.dev/gateway, ports: [{port: 80}]}`)
	r.endpoints(backends...)
	var service corev1.Service
	r.Eventually("the Service to get an address", func(ctx context.Context) error {
		if err := r.get(ctx, "web", &service); err != nil || len(service.Status.LoadBalancer.Ingress) > 0 {
			return err
		}
		return errors.New("it has none")
	})
	address := service.Status.LoadBalancer.Ingress[0].IP + ":80"
	awaitAnswers(r.T, "http://"+address, backends...)

	r.Must(r.client.Delete(r.Context(), &service))
	awaitRefused(r.T, address)
}

func testCertificateReload(r *rig) {
	renew := func() (der []byte) {
		pair, err := pki.NewAuthority("gateway")
		r.Must(err)
		r.apply("Secret", "tls", fmt.Sprintf("type: kubernetes.io/tls\nstringData: {tls.crt: %q, tls.key: %q}", pair.Cert, pair.Key))
		block, _ := pem.Decode(pair.Cert)
		return block.Bytes
	}
	first := renew()
	address := r.gateway(`protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: tls}]}`) + ":443"
	presents := func(want []byte) error {
		// The certificate is compared, which is stricter than verifying it.
		conn, err := (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext(r.Context(), "tcp", address)
		r.Must(err) // No handshake may fail, even during the change.
		defer conn.Close()
		return labtest.Expect(nil, bytes.Equal(conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Raw, want), "another certificate is presented")
	}
	r.Must(presents(first))
	second := renew()
	r.Eventually("the new certificate", func(context.Context) error { return presents(second) })
}

func testPassthrough(r *rig) {
	ctx := r.Context()
	r.apply("Service", "web", `spec: {ports: [{port: 443}]}`)
	r.slice(netip.MustParseAddrPort(r.Cluster.Addr()).Port(), newAddress().String())
	r.apply("TLSRoute", "api", `spec: {parentRefs: [{name: main}], hostnames: [localhost], rules: [{backendRefs: [{name: web, port: 443}]}]}`)
	address := r.gateway(`protocol: TLS, port: 443, tls: {mode: Passthrough}`) + ":443"

	alice, err := r.Cluster.User(ctx, "alice", lab.Grant{Namespace: r.Namespace, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"watch"}},
	}})
	r.Must(err)
	config := alice.Via(address).Config()
	config.ServerName = "localhost"
	through, err := kubernetes.NewForConfig(config)
	r.Must(err)
	r.Eventually("the API server to know the client by its certificate", func(ctx context.Context) error {
		review, err := through.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		if err == nil && review.Status.UserInfo.Username != "alice" {
			r.Fatalf("it knows the client as %q", review.Status.UserInfo.Username)
		}
		return err
	})

	// The watch has to outlive a new table, and a policy that is about something else.
	watch, err := through.CoreV1().Services(r.Namespace).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=later"})
	r.Must(err)
	defer watch.Stop()
	r.policy("sticky", "", `sessionAffinity: {affinityType: CLIENT_IP}`, "Attached")
	r.apply("Service", "later", `spec: {ports: [{port: 80}]}`)
	select {
	case event := <-watch.ResultChan():
		if _, ok := event.Object.(*corev1.Service); !ok {
			r.Errorf("the watch ended with %+v", event)
		}
	case <-time.After(labtest.Patience):
		r.Error("the watch stayed silent")
	}
}

func testPortInUse(r *rig) {
	address := r.gateway(`protocol: HTTP, port: 80`) + ":81"
	occupant, err := new(net.ListenConfig).Listen(r.Context(), "tcp", address)
	r.Must(err)
	defer occupant.Close()
	r.apply("Gateway", "main", `spec: {gatewayClassName: holdfast, listeners: [{name: only, protocol: HTTP, port: 81}]}`)
	r.Eventually("the listener to report its port", func(ctx context.Context) error {
		var g gatewayv1.Gateway
		if err := r.get(ctx, "main", &g); err != nil {
			return err
		}
		return checkCondition(&g, g.Status.Listeners[0].Conditions, "Accepted", "PortUnavailable")
	})

	occupant.Close()
	r.awaitProgrammed()
	awaitStatus(r.T, "http://"+address, http.StatusNotFound)
}

// testChurn changes routes and endpoints under load.
func testChurn(r *rig) {
	backends := newBackends(r.T)
	url := r.serve(backends...)
	ctx, stop := context.WithCancel(r.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		for lab.Sleep(ctx, time.Millisecond) {
			answer, err := caller{}.ask(r.Context(), url)
			if !slices.ContainsFunc(backends, func(b *backend) bool { return b.name == answer }) {
				r.Errorf("a request got %q, %v", answer, err)
			}
		}
	})
	for i := range 9 {
		r.endpoints(backends[i%len(backends)])
		r.route("other", fmt.Sprint("/other-", i))
		awaitAnswers(r.T, url, backends[i%len(backends)])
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
