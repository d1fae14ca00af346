package graph_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

func TestBackendTLSPolicies(t *testing.T) {
	w := newWorld()
	w.certificates()
	w.gateway("apps/main", open)
	add[corev1.Service](w, "apps/s", `spec: {ports: [{name: a, port: 1}, {name: b, port: 2}, {name: c, port: 3}]}`)
	w.route("apps/r", `{backendRefs: [{name: s, port: 1}, {name: s, port: 2}, {name: s, port: 3}]}`)
	policy := func(name, port, authority string) *gatewayv1.BackendTLSPolicy {
		return add[gatewayv1.BackendTLSPolicy](w, "apps/"+name, fmt.Sprintf(`spec: {targetRefs: [{kind: Service, name: s, sectionName: %s}],
			validation: {hostname: %s, caCertificateRefs: [{kind: ConfigMap, name: %s}]}}`, port, name, authority))
	}
	want := map[*gatewayv1.BackendTLSPolicy]string{}
	want[policy("general", "null", "ca")] = ""
	want[policy("specific", "b", "ca")] = ""
	want[policy("rival", "b", "ca")] = "Accepted=False:Conflicted"
	want[policy("broken", "c", "absent")] = "Accepted=False:NoValidCACertificate ResolvedRefs=False:InvalidCACertificateRef"

	for policy, conditions := range want {
		written := w.statuses().BackendTLSPolicy(policy)
		expect(t, policy.Name, remarkable(written.Status.Ancestors[0].Conditions), conditions)
		expect(t, "a second update", w.statuses().BackendTLSPolicy(written), nil)
	}
	backends := w.listeners()[0].Routes[0].Rules[0].Backends
	expect(t, "the first port's server name", w.backend(backends[0]).TLS.ServerName, "general")
	expect(t, "the second port's", w.backend(backends[1]).TLS.ServerName, "specific")
	expect(t, "the backend under a broken policy", w.backend(backends[2]), nil)
}
