package weeder

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/weeds"
)

// dependant is what the weeders of these tests select.
var dependant = map[string]string{"role": "apiserver"}

// rig is one test's part of a shared cluster. Its namespace, its Service and its
// weeder's Lease namespace all have its name, so no other test's weeder interferes.
type rig struct {
	*labtest.Rig
	pods weeds.Workload
}

func newRig(r *labtest.Rig) *rig {
	return &rig{r, weeds.Workload{Client: r.Cluster.Client, Namespace: r.Namespace}}
}

// account has the documented permissions, and may be given others later.
func (r *rig) account(rules ...rbacv1.PolicyRule) lab.Credentials {
	r.Helper()
	creds, err := r.Cluster.ServiceAccount(r.Context(), r.leaseNamespace(), "weeder", weeds.Grants(r.leaseNamespace(), rules...)...)
	r.Must(err)
	return creds
}

func (r *rig) leaseNamespace() string { return r.Namespace + "-garden" }

func (r *rig) addPod(name string, state weeds.State) {
	r.Helper()
	r.Must(r.pods.CreatePod(r.Context(), name, dependant, state))
}

func (r *rig) setReady(ready bool) {
	r.Helper()
	r.Must(r.pods.SetReady(r.Context(), r.Namespace, ready))
}

func (r *rig) hasPods(want []string) func(context.Context) error {
	return func(ctx context.Context) error {
		got, err := r.pods.Pods(ctx)
		return labtest.Expect(err, slices.Equal(got, want), "the pods are %q", got)
	}
}

// awaitPods waits until exactly these are left.
func (r *rig) awaitPods(names ...string) {
	r.Helper()
	r.Eventually(fmt.Sprintf("only the pods %q", names), r.hasPods(names))
}

func (r *rig) keepsPods(names ...string) {
	r.Helper()
	r.Throughout(2*time.Second, fmt.Sprintf("the pods %q", names), r.hasPods(names))
}

func (r *rig) awaitEvent(namespace, kind, reason, text string) {
	r.Helper()
	r.Eventually("an Event", r.HasEvent(namespace, "source=holdfast-weeder,involvedObject.kind="+kind+",reason="+reason, text))
}

// through returns credentials whose requests are shown to intercept on their way.
// Unless that has answered, they go on to the API server.
func (r *rig) through(as lab.Credentials, intercept func(http.ResponseWriter, *http.Request) (answered bool)) lab.Credentials {
	return r.Proxy(as, func(proxy *httputil.ReverseProxy) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if !intercept(w, req) {
				proxy.ServeHTTP(w, req)
			}
		})
	})
}

func (r *rig) start(as lab.Credentials, window time.Duration, args ...string) *labtest.Replica {
	r.Helper()
	return r.StartReplica("weeder", as, append(r.flags(window), args...)...)
}

func (r *rig) flags(window time.Duration) []string {
	config := fmt.Sprintf(`watchDuration: %v
servicesAndDependantSelectors:
  absent: {podSelectors: [{}]}
  %s:
    podSelectors:
      - matchLabels: {role: apiserver}
      - matchExpressions: [{key: role, operator: In, values: [apiserver, scheduler]}]
`, window, r.Namespace)
	return []string{"--config-file=" + labtest.WriteFile(r, config), "--leader-election-namespace=" + r.leaseNamespace()}
}

func (r *rig) awaitMetric(w *labtest.Replica, want float64, name string, labels ...string) {
	r.Helper()
	r.Eventually(name, w.Shows(want, name, labels...))
}

func (r *rig) awaitDeletions(w *labtest.Replica, result string, want float64) {
	r.Helper()
	r.awaitMetric(w, want, "deletions_total", "result="+result, "service="+r.Namespace)
}
