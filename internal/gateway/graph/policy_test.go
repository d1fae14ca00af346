package graph_test

import (
	"strings"
	"testing"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// policy adds one for apps/web.
func (w *world) policy(name, settings string) *v1alpha1.LBPolicy {
	return add[v1alpha1.LBPolicy](w, name, `spec: {targetRef: {kind: Service, namespace: apps, name: web}, default: {`+settings+`}}`)
}

// policyOf returns that of the first backend of the nth route.
func (w *world) policyOf(n int) table.Policy {
	return w.backend(w.listeners()[0].Routes[n].Rules[0].Backends[0]).Policy
}

func newPolicyWorld() *world {
	w := newWorld()
	w.gateway("apps/main", open)
	w.route("apps/r", toWeb)
	return w
}

func TestPolicySettings(t *testing.T) {
	const s = time.Second
	for settings, want := range map[string]table.Policy{
		``:                                {},
		`timeoutSec: 2147483647`:          {Timeout: 2147483647 * s},
		`connectionDrainingTimeoutSec: 0`: {DrainTimeout: new(0 * s)},
		`connectionDrainingTimeoutSec: 9`: {DrainTimeout: new(9 * s)},
		`logging: {}`:                     {LogsPerMillion: 1_000_000},
		`logging: {sampleRate: 0}`:        {},
		`logging: {sampleRate: 25}`:       {LogsPerMillion: 25},
		`logging: {disable: true}`:        {},
		`sessionAffinity: {}`:             {Affinity: table.Affinity{Type: table.AffinityNone}},

		`sessionAffinity: {affinityType: CLIENT_IP}`:    {Affinity: table.Affinity{Type: table.AffinityClientIP}},
		`sessionAffinity: {affinityType: HEADER_FIELD}`: {Affinity: table.Affinity{Type: table.AffinityHeaderField, Name: "X-User"}},
		`sessionAffinity: {affinityType: HTTP_COOKIE, affinityCookieTtlSec: 60}`: {
			Affinity: table.Affinity{Type: table.AffinityHTTPCookie, Name: "session", CookieTTL: 60 * s},
		},
		`healthCheck: {}`: {HealthCheck: &table.HealthCheck{
			Protocol: table.CheckHTTP, OrGRPC: true, Path: "/", Interval: 5 * s, Timeout: 5 * s, HealthyThreshold: 2, UnhealthyThreshold: 2,
		}},
		`healthCheck: {checkIntervalSec: 2}`: {HealthCheck: &table.HealthCheck{
			Protocol: table.CheckHTTP, OrGRPC: true, Path: "/", Interval: 2 * s, Timeout: 2 * s, HealthyThreshold: 2, UnhealthyThreshold: 2,
		}},
		`healthCheck: {type: HTTP2, port: 9, requestPath: /ok, checkIntervalSec: 30, healthyThreshold: 3, unhealthyThreshold: 4}`: {
			HealthCheck: &table.HealthCheck{
				Protocol: table.CheckHTTP2, OrGRPC: true, Port: 9, Path: "/ok", Interval: 30 * s, Timeout: 5 * s, HealthyThreshold: 3, UnhealthyThreshold: 4,
			},
		},
	} {
		t.Run(settings, func(t *testing.T) {
			w := newPolicyWorld()
			policy := w.policy("apps/p", settings)
			policy.Annotations = map[string]string{v1alpha1.AffinityHeaderAnnotation: "X-User", v1alpha1.AffinityCookieAnnotation: "session"}
			expect(t, "policy", w.policyOf(0), want)
			attached := w.statuses().Policy(policy).Status.Conditions
			expect(t, "conditions", remarkable(attached), "")
			expect(t, "observedGeneration", attached[0].ObservedGeneration, policy.Generation)
		})
	}
}

func TestAnInvalidPolicySaysWhyAndHarmsNothing(t *testing.T) {
	for settings, blamed := range map[string]string{
		`timeoutSec: 0`:                                 "spec.default.timeoutSec",
		`connectionDrainingTimeoutSec: 3601`:            "connectionDrainingTimeoutSec",
		`healthCheck: {timeoutSec: 6}`:                  "healthCheck.timeoutSec",
		`healthCheck: {checkIntervalSec: 0}`:            "checkIntervalSec",
		`healthCheck: {type: TCP}`:                      "healthCheck.type",
		`healthCheck: {requestPath: "/%zz"}`:            "requestPath",
		`logging: {sampleRate: -1}`:                     "sampleRate",
		`sessionAffinity: {affinityType: STICKY}`:       "affinityType",
		`sessionAffinity: {affinityType: HEADER_FIELD}`: v1alpha1.AffinityHeaderAnnotation,
		`sessionAffinity: {affinityType: HTTP_COOKIE}`:  "must be an HTTP token",
	} {
		t.Run(settings, func(t *testing.T) {
			w := newPolicyWorld()
			invalid := w.policy("apps/invalid", settings)
			invalid.Annotations = map[string]string{v1alpha1.AffinityCookieAnnotation: "a;b"}
			w.policy("apps/valid", `timeoutSec: 3`)
			attached := w.statuses().Policy(invalid).Status.Conditions
			expect(t, "conditions", remarkable(attached), "Attached=False:Invalid")
			if !strings.Contains(attached[0].Message, blamed) {
				t.Errorf("%q does not say %q", attached[0].Message, blamed)
			}
			expect(t, "policy", w.policyOf(0), table.Policy{Timeout: 3 * time.Second})
		})
	}
}

func TestPolicyTargets(t *testing.T) {
	w := newPolicyWorld()
	add[gatewayv1.ReferenceGrant](w, "apps/grant", `spec: {to: [{kind: Service}], from: [
		{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: guest},
		{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: plain}]}`)
	for _, namespace := range []string{"guest", "plain"} {
		w.route(namespace+"/r", `{backendRefs: [{namespace: apps, name: web, port: 80}]}`)
	}
	want := map[*v1alpha1.LBPolicy]string{}
	want[w.policy("guest/p", `timeoutSec: 1`)] = ""
	want[w.policy("apps/older", `timeoutSec: 2`)] = ""
	want[w.policy("apps/newer", `timeoutSec: 3`)] = "Attached=False:Conflicted"
	want[add[v1alpha1.LBPolicy](w, "plain/p", `spec: {targetRef: {kind: Service, name: web}}`)] = "Attached=False:TargetNotFound"
	want[add[v1alpha1.LBPolicy](w, "apps/p", `spec: {targetRef: {kind: Gateway, name: main}}`)] = "Attached=False:Invalid"

	for policy, conditions := range want {
		expect(t, policy.Namespace+"/"+policy.Name, remarkable(w.statuses().Policy(policy).Status.Conditions), conditions)
	}
	expect(t, "for routes in apps", w.policyOf(0).Timeout, 2*time.Second)
	expect(t, "for routes in guest", w.policyOf(1).Timeout, time.Second)
	expect(t, "for routes in plain", w.policyOf(2), table.Policy{})
}

func TestAPolicyTellsNothingOfANamespaceThatGrantsNothing(t *testing.T) {
	w := newWorld()
	policy := w.policy("stranger/p", `timeoutSec: 1`)
	present := w.statuses().Policy(policy).Status.Conditions
	expect(t, "conditions", remarkable(present), "Attached=False:TargetNotFound")
	delete(w.objects, ref("Service", "apps/web"))
	expect(t, "conditions without the Service", w.statuses().Policy(policy).Status.Conditions, present)
}
