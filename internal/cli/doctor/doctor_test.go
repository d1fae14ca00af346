package doctor

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// runCheck runs a check on one dependent, and returns its only finding.
func runCheck(t *testing.T, kind, pod string, pause *dependent.Pause, check func(scope, []dependent.Description)) Finding {
	t.Helper()
	u := kubetest.Parse[unstructured.Unstructured](`{kind: ` + kind + `, metadata: {name: w}, spec: {template: {spec: {` + pod + `}}}}`)
	c := &collector{tenants: map[findingKey][]string{}}
	check(c.host(), []dependent.Description{{Dependent: dependent.Dependent{Pause: pause}, Objects: []dependent.ObjectState{{Unstructured: u}}}})
	findings := c.findings()
	if len(findings) != 1 || (findings[0].Advice == "") != (findings[0].Severity == OK) {
		t.Fatalf("%s: want one finding, with advice unless it is OK; got %+v", pod, findings)
	}
	return findings[0]
}

func TestOnlyATenantKnownToBeInactivePasses(t *testing.T) {
	for unreadable, want := range map[bool]Severity{false: OK, true: Error} {
		e := checker{collector: &collector{tenants: map[findingKey][]string{}}}
		e.checkTenant(t.Context(), admin.TenantRecords{Tenant: tenant.Tenant{Inactive: "a reason", Unreadable: unreadable}})
		if findings := e.collector.findings(); Worst(findings) != want {
			t.Errorf("got %+v, want %s", findings, want)
		}
	}
}

func TestGrace(t *testing.T) {
	for _, c := range []struct {
		container string
		want      Severity
		text      string
	}{
		{`command: [/usr/local/bin/kube-controller-manager, --node-monitor-grace-period=45s]`, OK, "45s"},
		{`args: [--node-monitor-grace-period, 0m45s]`, OK, "45s"},
		{`args: [--node-monitor-grace-period=45s, --node_monitor_grace_period=30s]`, Error, "has 30s by its flag"},
		{`command: [sh, -c, 'exec kube-controller-manager --node-monitor-grace-period="2m" --v=2']`, Warning, "has 2m0s"},
		{`command: [/wrapper, -command, '{"command":"/usr/local/bin/kube-controller-manager","args":["--node-monitor-grace-period","20s"]}']`, Error, "has 20s"},
		{`args: ["--node-monitor-grace-period=$(G)"], env: [{name: G, value: 45s}]`, OK, "45s"},
		{`args: ["--node-monitor-grace-period=$(G)"], env: [{name: G, valueFrom: {configMapKeyRef: {key: g}}}]`, Unknown, "$(G)"},
		{`args: [--node-monitor-grace-period]`, Unknown, "not a duration"},
		{`image: "localhost:5000/kube-controller-manager:v1.32.0"`, Warning, "has 50s by default"},
		{`image: "localhost:5000/kube-controller-manager:v1.31.9@sha256:00"`, Error, "has 40s by default"},
		{`image: "localhost:5000/kube-controller-manager@sha256:00"`, Warning, "has 50s by default"},
		{`name: kube-controller-manager, image: "holdfast:v1.0.0"`, Warning, "has 50s by default"},
		{`name: machine-controller-manager, args: [--dir, /etc/kube-controller-manager]`, Unknown, "no dependent is seen"},
	} {
		got := runCheck(t, "Deployment", `containers: [{`+c.container+`}]`, nil, func(out scope, s []dependent.Description) {
			compareGrace(out, 45*time.Second, "the setting", s)
		})
		if got.Severity != c.want || !strings.Contains(got.Message, c.text) {
			t.Errorf("%s: got %+v, want %s with %q", c.container, got, c.want, c.text)
		}
	}
}

func TestAPIServer(t *testing.T) {
	for pod, want := range map[string]Severity{
		`containers: [{name: kube-controller-manager}, {name: kube-apiserver}]`:                         Error,
		`containers: [{image: "localhost/kube-apiserver:v1.34.0"}]`:                                     Error,
		`containers: [{command: [hyperkube, kube-apiserver]}]`:                                          Error,
		`containers: [{command: [sh, -c, "set -e; /usr/bin/kube-apiserver --v=2"]}]`:                    Error,
		`containers: [{command: [/bin/k3s], args: [server]}]`:                                           Error,
		`containers: [{image: "k3s:v1.34.0", args: [server]}]`:                                          Error,
		`containers: [{command: [/vcluster, start]}]`:                                                   Error,
		`containers: [{name: a}], initContainers: [{name: kube-apiserver, restartPolicy: Always}]`:      Error,
		`containers: [{name: a}], initContainers: [{image: kube-apiserver}]`:                            OK,
		`containers: [{command: [/bin/k3s, agent]}]`:                                                    OK,
		`containers: [{command: [manager, "--master=https://kube-apiserver", --host, kube-apiserver]}]`: OK,
		`containers: [{command: [manager, --master, "https://kube-apiserver", /srv/kube-apiserver]}]`:   OK,
		``: Unknown,
	} {
		if got := runCheck(t, "Deployment", pod, nil, checkNoAPIServer); got.Severity != want {
			t.Errorf("%s: got %+v, want %s", pod, got, want)
		}
	}
	if got := runCheck(t, "TenantControlPlane", "", nil, checkNoAPIServer); got.Severity != Error {
		t.Errorf("scaling a whole control plane: got %+v", got)
	}
	if got := runCheck(t, "TenantControlPlane", "", &dependent.Pause{}, checkNoAPIServer); got.Severity != OK {
		t.Errorf("pausing one: got %+v", got)
	}
}
