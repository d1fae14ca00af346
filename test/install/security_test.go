package install

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// podsOf returns the pod of each part, of the agents and of the Jobs, by its component.
func podsOf(t *testing.T, m manifest) map[string]corev1.PodSpec {
	pods := map[string]corev1.PodSpec{"sentinel-agent": pick[appsv1.DaemonSet](t, m, "DaemonSet/holdfast-sentinel-agent").Spec.Template.Spec}
	for _, job := range []string{"release", "sentinel-uninstall"} {
		pods[job] = pick[batchv1.Job](t, m, "Job/holdfast-"+job).Spec.Template.Spec
	}
	for part := range parts {
		pods[part] = pick[appsv1.Deployment](t, m, "Deployment/holdfast-"+part).Spec.Template.Spec
	}
	return pods
}

// forEach sets the same values for every part, and for the agents.
func forEach(values ...string) string {
	var all []string
	for _, key := range append(slices.Collect(maps.Values(parts)), "sentinel.agent") {
		for _, value := range values {
			all = append(all, key+"."+value)
		}
	}
	return "--set=" + strings.Join(all, ",")
}

// OpenShift refuses an ID outside the namespace's range.
func TestNoPodNamesItsUser(t *testing.T) {
	for part, pod := range podsOf(t, render(t, everyPart())) {
		p, c := pod.SecurityContext, pod.Containers[0].SecurityContext
		if p.RunAsUser != nil || p.RunAsGroup != nil || p.FSGroup != nil || c.RunAsUser != nil || c.RunAsGroup != nil || !*p.RunAsNonRoot {
			t.Errorf("%s has %v and %v", part, p, c)
		}
	}
}

func TestSecurityContextsAddToTheCharts(t *testing.T) {
	for part, pod := range podsOf(t, render(t, everyPart(), forEach("podSecurityContext.runAsUser=1000650000", "securityContext.readOnlyRootFilesystem=false"))) {
		p, c := pod.SecurityContext, pod.Containers[0].SecurityContext
		if *p.RunAsUser != 1000650000 || p.SeccompProfile == nil || *c.ReadOnlyRootFilesystem || c.Capabilities == nil {
			t.Errorf("%s has %v and %v", part, p, c)
		}
	}
}

func TestOwnServiceAccounts(t *testing.T) {
	m := render(t, enable("prober", "weeder"), "--values="+labtest.WriteFile(t, `
prober:
  serviceAccount: {create: false, name: existing}
  releaseServiceAccount: {name: cleaner, annotations: {role: x}}
weeder:
  serviceAccount: {name: renamed, annotations: {role: z}}
`))
	subject := func(key string) string { return pick[rbacv1.RoleBinding](t, m, key).Subjects[0].Name }
	cleaner := pick[corev1.ServiceAccount](t, m, "ServiceAccount/cleaner").Annotations
	for what, ok := range map[string]bool{
		"no account":  m["ServiceAccount/existing"] == nil && m["ServiceAccount/holdfast-prober"] == nil,
		"pod":         pick[appsv1.Deployment](t, m, "Deployment/holdfast-prober").Spec.Template.Spec.ServiceAccountName == "existing",
		"bindings":    subject("ClusterRoleBinding/holdfast-prober") == "existing" && subject("blue/RoleBinding/holdfast-prober-tenants") == "existing",
		"annotations": pick[corev1.ServiceAccount](t, m, "ServiceAccount/renamed").Annotations["role"] == "z",
		"Job":         pick[batchv1.Job](t, m, "Job/holdfast-release").Spec.Template.Spec.ServiceAccountName == "cleaner",
		"hook":        cleaner["role"] == "x" && cleaner["helm.sh/hook"] == "post-delete" && subject("RoleBinding/holdfast-release") == "cleaner",
	} {
		if !ok {
			t.Errorf("wrong: %s", what)
		}
	}
}

func TestWithoutRBAC(t *testing.T) {
	for name, object := range render(t, everyPart(), "--set=rbac.create=false") {
		if object.GroupVersionKind().Group == rbacv1.GroupName {
			t.Errorf("it has %s", name)
		}
	}
}

func TestNetworkPolicies(t *testing.T) {
	open := func(m manifest, part string) (ports []string) {
		for _, rule := range pick[networkingv1.NetworkPolicy](t, m, "NetworkPolicy/holdfast-"+part).Spec.Ingress {
			for _, p := range rule.Ports {
				port := p.Port.String()
				if p.EndPort != nil {
					port += fmt.Sprint("-", *p.EndPort)
				}
				if len(rule.From) == 0 {
					port += " to all"
				}
				ports = append(ports, port)
			}
		}
		return ports
	}
	m := render(t, everyPart(), forEach("networkPolicy.enabled=true"))
	for part, want := range map[string][]string{
		"prober": {"metrics"}, "weeder": {"metrics"}, "recommender": {"metrics"}, "controller-manager": {"https-metrics"},
		"gateway": {"metrics", "80 to all", "443 to all"}, "release": nil,
		"sentinel": {"metrics", "9646 to all"}, "sentinel-agent": {"9645 to all"}, "sentinel-uninstall": nil,
	} {
		if got := open(m, part); !slices.Equal(got, want) {
			t.Errorf("%s opens %q, want %q", part, got, want)
		}
		// In a namespace that denies all traffic, each must still reach the API server.
		if egress := pick[networkingv1.NetworkPolicy](t, m, "NetworkPolicy/holdfast-"+part).Spec.Egress; len(egress) != 1 || len(egress[0].To)+len(egress[0].Ports) > 0 {
			t.Errorf("%s has the egress %v", part, egress)
		}
	}

	m = render(t, "--values="+labtest.WriteFile(t, `gateway: {enabled: true, service: {ports: []}, networkPolicy: {enabled: true, metricsFrom: [], egress: [{ports: [{port: 6443}]}]}}`))
	if got, want := open(m, "gateway"), []string{"1-9642 to all", "9645-65535 to all"}; !slices.Equal(got, want) {
		t.Errorf("without a Service or scrapers it opens %q, want %q", got, want)
	}
	if egress := pick[networkingv1.NetworkPolicy](t, m, "NetworkPolicy/holdfast-gateway").Spec.Egress; egress[0].Ports[0].Port.IntVal != 6443 {
		t.Errorf("it has the egress %v", egress)
	}
}
