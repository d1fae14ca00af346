package graph_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

const forWeb = `spec: {targetRef: {kind: Service, namespace: apps, name: web}, default: {%s}}`

func (w *world) backendPolicy(name, settings string) *networkingv1.GCPBackendPolicy {
	return add[networkingv1.GCPBackendPolicy](w, name, fmt.Sprintf(forWeb, settings))
}

func (w *world) checkPolicy(name, settings string) *networkingv1.HealthCheckPolicy {
	return add[networkingv1.HealthCheckPolicy](w, name, fmt.Sprintf(forWeb, settings))
}

// guest adds a route to apps/web in a namespace that may use it.
func (w *world) guest() *gatewayv1.HTTPRoute {
	add[gatewayv1.ReferenceGrant](w, "apps/grant", `spec: {to: [{kind: Service}], from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: guest}]}`)
	return w.route("guest/r", `{backendRefs: [{namespace: apps, name: web, port: 80}]}`)
}

func expectAttached(t *testing.T, conditions []metav1.Condition, reason string, words ...string) {
	t.Helper()
	expect(t, "the reason", conditions[0].Reason, reason)
	for _, word := range words {
		if !strings.Contains(conditions[0].Message, word) {
			t.Errorf("%q does not say %q", conditions[0].Message, word)
		}
	}
}

func TestGCPBackendPolicy(t *testing.T) {
	w := newPolicyWorld()
	w.guest()
	policy := w.backendPolicy("apps/p", `timeoutSec: 40, connectionDraining: {drainingTimeoutSec: 60}, logging: {enabled: true, sampleRate: 5},
		sessionAffinity: {type: GENERATED_COOKIE, cookieTtlSec: 1209600}, maxRatePerEndpoint: 10, backendPreference: PREFERRED,
		iap: {enabled: false}, securityPolicy: ""`)
	want := table.Policy{
		Timeout: 40 * time.Second, DrainTimeout: new(time.Minute), LogsPerMillion: 5,
		Affinity: table.Affinity{Type: table.AffinityGeneratedCookie, CookieTTL: 14 * 24 * time.Hour},
	}
	expect(t, "the policy", w.policyOf(0), want)
	expect(t, "for another namespace's route", w.policyOf(1), want)
	expectAttached(t, w.statuses().BackendPolicy(policy).Status.Conditions, "Attached", "maxRatePerEndpoint", "backendPreference")

	policy = w.backendPolicy("apps/p", `timeoutSec: 1, logging: {sampleRate: 5}, sessionAffinity: {type: HEADER_FIELD}`)
	expect(t, "without a header's name", w.policyOf(0), table.Policy{Timeout: time.Second})
	expectAttached(t, w.statuses().BackendPolicy(policy).Status.Conditions, "Attached", v1alpha1.AffinityHeaderAnnotation)
}

func TestAGuardIsNeverIgnored(t *testing.T) {
	for field, settings := range map[string]string{"iap": `iap: {enabled: true}`, "securityPolicy": `securityPolicy: office, timeoutSec: -1`} {
		w := newPolicyWorld()
		guest := w.guest()
		add[corev1.Service](w, "apps/web", `spec: {type: LoadBalancer, loadBalancerClass: holdfast.dev/gateway, ports: [{port: 80}, {port: 81}]}`)
		w.backendPolicy("stranger/p", settings)
		w.backendPolicy("apps/older", `timeoutSec: 1`)
		expect(t, "backends under a stranger's guard", len(w.update().Table.Backends), 3)

		policy := w.backendPolicy("apps/p", settings)
		expect(t, "backends", len(w.update().Table.Backends), 0)
		expect(t, "another namespace's route", w.says(guest), "ResolvedRefs=False:NotEnforceable")
		expectAttached(t, current(w, policy).Status.Conditions, "NotEnforceable", field)
		w.remove(policy)
		expect(t, "backends without it", len(w.update().Table.Backends), 3)
	}
}

func TestGKEsConditionIsLeftAlone(t *testing.T) {
	w := newPolicyWorld()
	policy := w.checkPolicy("apps/p", "")
	theirs := metav1.Condition{Type: "Attached", Status: metav1.ConditionFalse, Reason: "GatewayNotFound"}
	policy.Status.Conditions = []metav1.Condition{theirs}
	w.writeStatuses()
	expect(t, "theirs", current(w, policy).Status.Conditions[0], theirs)
	expect(t, "ours", current(w, policy).Status.Conditions[1].Type, "holdfast.dev/Attached")
}

func TestPoliciesOfDifferentKindsOnOneService(t *testing.T) {
	w := newPolicyWorld()
	w.checkPolicy("apps/check", `checkIntervalSec: 9`)
	both := w.policy("apps/both", `timeoutSec: 1, healthCheck: {}`)
	w.policy("apps/traffic", `timeoutSec: 2`)
	late := w.backendPolicy("apps/late", `timeoutSec: 3`)
	expect(t, "the interval", w.policyOf(0).HealthCheck.Interval, 9*time.Second)
	expect(t, "the timeout", w.policyOf(0).Timeout, 2*time.Second)
	expectAttached(t, w.statuses().Policy(both).Status.Conditions, "Conflicted")
	expectAttached(t, w.statuses().BackendPolicy(late).Status.Conditions, "Conflicted", "LBPolicy traffic")
}

func TestTheLastValidPolicyStays(t *testing.T) {
	w := newPolicyWorld()
	w.service("apps/other")
	policy := w.policy("apps/p", `healthCheck: {requestPath: /ok}`)
	w.policy("apps/newer", `timeoutSec: 1`)
	valid := w.policyOf(0)

	policy = edit(w, policy, func(p *v1alpha1.LBPolicy) { p.Spec.Default.HealthCheck.RequestPath = new("/%zz") })
	expect(t, "the policy", w.policyOf(0), valid)
	expectAttached(t, w.statuses().Policy(policy).Status.Conditions, "Invalid", "last valid version stays", "requestPath")
	expect(t, "after a restart", w.restarted().policyOf(0), valid)

	w.route("apps/s", `{backendRefs: [{name: other, port: 80}]}`)
	edit(w, policy, func(p *v1alpha1.LBPolicy) { p.Spec.TargetRef.Name = "other" })
	expect(t, "on another target", w.policyOf(1), table.Policy{})
}

func TestHealthChecksSuitTheirBackend(t *testing.T) {
	const h2c = "kubernetes.io/h2c"
	for name, c := range map[string]struct {
		config, appProtocol string
		tls                 bool
		want                table.HealthCheck
		checkPort           uint16
		says                string
	}{
		"two ports": {want: table.HealthCheck{Protocol: table.CheckHTTP, Path: "/", OrGRPC: true, OrPorts: [4]uint16{9090}}},
		"over TLS":  {tls: true, want: table.HealthCheck{Protocol: table.CheckHTTPS, ServerName: "web.test", Path: "/", OrGRPC: true, OrPorts: [4]uint16{9090}}},
		"h2c":       {appProtocol: h2c, want: table.HealthCheck{Protocol: table.CheckH2C, Path: "/", OrGRPC: true, OrPorts: [4]uint16{9090}}},
		"another port beside TLS": {
			config: `type: HTTP, httpHealthCheck: {port: 9090, host: a.test, requestPath: /ok, response: fine, proxyHeader: PROXY_V1}`, tls: true,
			want: table.HealthCheck{Protocol: table.CheckHTTP, Port: 9090, Host: "a.test", Path: "/ok", Response: "fine", ProxyHeader: true},
		},
		"gRPC over TLS": {
			config: `type: GRPC, grpcHealthCheck: {portSpecification: USE_FIXED_PORT, port: 8080, grpcServiceName: shop}`, tls: true,
			want: table.HealthCheck{Protocol: table.CheckGRPCS, Port: 8080, ServerName: "web.test", GRPCService: "shop"},
		},
		"a named port": {
			config: `type: TCP, tcpHealthCheck: {portName: admin, request: PING, response: PONG}`,
			want:   table.HealthCheck{Protocol: table.CheckTCP, Request: "PING", Response: "PONG"}, checkPort: 9090,
		},
		"a container's port": {config: `type: TCP, tcpHealthCheck: {portName: control}`, want: table.HealthCheck{Protocol: table.CheckTCP}, checkPort: 9090},
		"no such port":       {config: `type: TCP, tcpHealthCheck: {portName: absent}`, want: table.HealthCheck{Protocol: table.CheckTCP}, says: "portName"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newPolicyWorld()
			add[corev1.Service](w, "apps/web", `spec: {ports: [{name: web, port: 80, appProtocol: "`+c.appProtocol+`"}, {name: admin, port: 90, targetPort: control}]}`)
			add[discoveryv1.EndpointSlice](w, "apps/web", `{metadata: {labels: {kubernetes.io/service-name: web}}, addressType: IPv4,
				ports: [{name: web, port: 8080}, {name: admin, port: 9090}], endpoints: [{addresses: [10.0.0.1]}]}`)
			if c.tls {
				add[gatewayv1.BackendTLSPolicy](w, "apps/tls", `spec: {targetRefs: [{kind: Service, name: web}], validation: {hostname: web.test, wellKnownCACertificates: System}}`)
			}
			policy := w.checkPolicy("apps/p", `config: {`+c.config+`}`)
			c.want.Interval, c.want.Timeout, c.want.HealthyThreshold, c.want.UnhealthyThreshold = 5*time.Second, 5*time.Second, 2, 2
			expect(t, "the check", *w.policyOf(0).HealthCheck, c.want)
			expect(t, "the endpoint's port", w.update().Table.Backends[0].Endpoints[0].CheckPort, c.checkPort)
			expectAttached(t, w.statuses().HealthCheckPolicy(policy).Status.Conditions, "Attached", c.says)
		})
	}
}

func TestAnInvalidHealthCheckPolicySaysWhy(t *testing.T) {
	for config, blamed := range map[string]string{
		`type: TCP, httpHealthCheck: {}`: "config.httpHealthCheck",
		`type: SSL`:                      "config.type",
		`type: GRPC, grpcHealthCheck: {portSpecification: USE_FIXED_PORT}`: "grpcHealthCheck.port",
		`type: HTTP2, http2HealthCheck: {host: "a b"}`:                     "http2HealthCheck.host",
	} {
		w := newPolicyWorld()
		policy := w.checkPolicy("apps/p", `config: {`+config+`}`)
		expectAttached(t, w.statuses().HealthCheckPolicy(policy).Status.Conditions, "Invalid", blamed)
		expect(t, "the policy", w.policyOf(0), table.Policy{})
	}
}
