package weeder

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/weeds"
)

// dependant is what the weeders of these tests select.
var dependant = map[string]string{"role": "apiserver"}

// rig is one test's part of a shared cluster. Its namespace, its Service and its
// weeder's Lease namespace all have its name, so no other test's weeder meddles.
type rig struct {
	*testing.T
	weeds.Bed
	cluster *lab.Cluster
	started int
}

func (r *rig) must(err error) {
	r.Helper()
	labtest.Must(r, err)
}

// account has the documented rights, and may be given others later.
func (r *rig) account(rules ...rbacv1.PolicyRule) lab.Credentials {
	r.Helper()
	creds, err := r.cluster.ServiceAccount(r.Context(), r.leaseNamespace(), "weeder", weeds.Grants(r.leaseNamespace(), rules...)...)
	r.must(err)
	return creds
}

func (r *rig) leaseNamespace() string { return r.Namespace + "-garden" }

func (r *rig) plant(name string, state weeds.State) {
	r.Helper()
	r.must(r.Plant(r.Context(), name, dependant, state))
}

func (r *rig) setReady(ready bool) {
	r.Helper()
	r.must(r.SetReady(r.Context(), r.Namespace, ready))
}

func (r *rig) hasPods(want []string) func(context.Context) error {
	return func(ctx context.Context) error {
		got, err := r.Pods(ctx)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("the pods are %q", got)
		}
		return err
	}
}

// awaitPods waits until exactly these are left.
func (r *rig) awaitPods(names ...string) {
	r.Helper()
	labtest.Eventually(r, fmt.Sprintf("only the pods %q", names), r.hasPods(names))
}

func (r *rig) keepsPods(names ...string) {
	r.Helper()
	labtest.Throughout(r, 2*time.Second, fmt.Sprintf("the pods %q", names), r.hasPods(names))
}

func (r *rig) awaitEvent(namespace, kind, reason, text string) {
	r.Helper()
	labtest.Eventually(r, "the Event "+reason, func(ctx context.Context) error {
		list, err := r.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{
			FieldSelector: "source=holdfast-weeder,involvedObject.kind=" + kind + ",reason=" + reason,
		})
		if err == nil && !strings.Contains(list.String(), text) {
			err = fmt.Errorf("no %q in %v", text, list.Items)
		}
		return err
	})
}

// through returns a kubeconfig whose requests are shown to intercept on their way.
// Unless that has answered, they go on to the API server.
func (r *rig) through(creds lab.Credentials, intercept func(http.ResponseWriter, *http.Request) (answered bool)) []byte {
	transport, err := rest.TransportFor(creds.Config())
	r.must(err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: creds.Addr})
	proxy.Transport, proxy.FlushInterval = transport, -1
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !intercept(w, req) {
			proxy.ServeHTTP(w, req)
		}
	}))
	r.Cleanup(server.Close)
	return fmt.Appendf(nil, `{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}`, server.URL)
}

// replica is a process of the shipped binary.
type replica struct {
	*lab.Process
	rig             *rig
	metrics, health string
}

// start returns when the weeder is ready.
func (r *rig) start(kubeconfig []byte, window time.Duration, args ...string) *replica {
	r.Helper()
	w := r.launch(kubeconfig, window, args...)
	r.must(w.Await(r.Context(), "the weeder to be ready", w.ready))
	return w
}

func (r *rig) launch(kubeconfig []byte, window time.Duration, args ...string) *replica {
	r.Helper()
	r.started++
	l, name := r.cluster.Lab(), fmt.Sprint(r.Namespace, "-", r.started)
	write := func(suffix string, content []byte) string {
		path, err := l.WriteFile(name+suffix, content)
		r.must(err)
		return path
	}
	address := func() string {
		addr, err := l.FreeAddr()
		r.must(err)
		return addr.String()
	}
	config := fmt.Appendf(nil, `watchDuration: %v
servicesAndDependantSelectors:
  absent: {podSelectors: [{}]}
  %s:
    podSelectors:
      - matchLabels: {role: apiserver}
      - matchExpressions: [{key: role, operator: In, values: [apiserver, scheduler]}]
`, window, r.Namespace)

	w := &replica{rig: r, metrics: address(), health: address()}
	var err error
	w.Process, err = l.Start(name, labtest.Holdfast(r), append([]string{
		"weeder", "--config-file=" + write(".yaml", config), "--kubeconfig=" + write(".kubeconfig", kubeconfig),
		"--metrics-bind-addr=" + w.metrics, "--health-bind-addr=" + w.health, "--leader-election-namespace=" + r.leaseNamespace(),
	}, args...)...)
	r.must(err)
	r.Cleanup(w.Kill)
	return w
}

func (w *replica) ready(ctx context.Context) error {
	_, err := lab.Get(ctx, "http://"+w.health+"/readyz")
	return err
}

// shows waits for a line of the metrics, given without holdfast_weeder_.
func (w *replica) shows(format string, args ...any) {
	w.rig.Helper()
	line := "\nholdfast_weeder_" + fmt.Sprintf(format, args...) + "\n"
	labtest.Eventually(w.rig, strings.TrimSpace(line), func(ctx context.Context) error {
		page, err := lab.Get(ctx, "http://"+w.metrics+"/metrics")
		if err == nil && !strings.Contains(page, line) {
			_, own, _ := strings.Cut(page, "# HELP holdfast_weeder_")
			err = fmt.Errorf("the metrics are %.2000s", own)
		}
		return err
	})
}

func (w *replica) counts(result string, n int) {
	w.rig.Helper()
	w.shows(`deletions_total{result=%q,service=%q} %d`, result, w.rig.Namespace, n)
}
