package install

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
)

// The paths of the dependents in testdata.
const (
	workersPath = "/apis/example.com/v1/namespaces/blue/workerpools/blue-workers"
	repairsPath = "/apis/example.com/v1/namespaces/blue/repairpolicies/repairs"
)

// An installation is a release with every part, and a pod of each.
type installation struct {
	site
	helm helm
	pods map[string]*pod
}

// One release goes through its whole life: each part does its job under the
// chart's rights, and then the release is upgraded and uninstalled during a hold.
func TestChart(t *testing.T) {
	t.Parallel()
	in := install(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"each part is tuned", in.tune},
		{"the gateway routes", in.route},
		{"the weeder weeds", in.weed},
		{"the recommender recommends", in.recommend},
		{"a dead node's pod is evicted", in.evict},
		{"an outage is held", in.hold},
		{"the metrics of the alerts and the dashboard exist", in.scrape},
		{"an upgrade leaves the hold", in.upgrade},
		{"no request was forbidden", in.checkNothingForbidden},
		{"another namespace enrols no tenant", in.enrolElsewhere},
		{"a lost namespace does not stop the others", in.loseNamespace},
		{"uninstalling ends the hold", in.uninstall},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func install(t *testing.T) *installation {
	newHelm(t, "") // to skip before anything starts
	s := newSite(t, fleet.Options{})
	in := &installation{site: s, helm: newHelm(t, s.KubeconfigPath()), pods: map[string]*pod{}}
	labtest.Must(t, s.Deploy(t.Context(), host.ControlPlane{Namespace: tenant}))
	labtest.Must(t, s.Apply(t.Context(), read(t, "testdata/dependents.yaml")))
	labtest.Must(t, gatewayapi.InstallCRDs(t.Context(), s.Cluster, "gatewayclasses", "gateways", "httproutes"))
	labtest.Must(t, vpa.InstallCRDs(t.Context(), s.Cluster))
	_, err := podmetrics.Start(t.Context(), s.Cluster)
	labtest.Must(t, err)
	in.apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}", namespace)
	plain := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "plain"}, Spec: host.Deployment("plain").Spec.Template.Spec}
	if _, err := s.Client.CoreV1().Pods(namespace).Create(t.Context(), plain, metav1.CreateOptions{}); !apierrors.IsForbidden(err) {
		t.Fatalf("Pod Security is not enforced: %v", err)
	}

	// As dependency-watchdog leaves it.
	in.apply(t, "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: %s, name: dwd-weeder-leader-election}}", namespace)
	labtest.Must(t, s.EnsureNamespace(t.Context(), spare))
	in.helm.run(t, on("install", everyPart(), forEach("networkPolicy.enabled=true"))...)
	for part := range parts {
		d, err := s.Client.AppsV1().Deployments(namespace).Get(t.Context(), "holdfast-"+part, metav1.GetOptions{})
		labtest.Must(t, err)
		in.pods[part] = s.startPod(t, d.Spec.Template, fmt.Sprint("10.128.200.", len(in.pods)+1))
	}
	for part, p := range in.pods {
		ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
		labtest.Must(t, p.Await(ctx, part+" to pass its probes", p.passesProbes))
		cancel()
	}
	return in
}

func (in *installation) apply(t *testing.T, format string, args ...any) {
	t.Helper()
	labtest.Must(t, in.Apply(t.Context(), fmt.Appendf(nil, format, args...)))
}

func (in *installation) get(ctx context.Context, path string) (string, error) {
	body, err := in.Client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(ctx)
	return string(body), err
}

// await waits for the JSON of an object to have some text.
func (in *installation) await(t *testing.T, path, text string) {
	t.Helper()
	labtest.Eventually(t, path+" to have "+text, func(ctx context.Context) error {
		object, err := in.get(ctx, path)
		if err == nil && !strings.Contains(object, text) {
			return errors.New(object)
		}
		return err
	})
}

func (in *installation) hold(t *testing.T) {
	labtest.Must(t, in.nodes.Cut(in.nodes.Names()...))
	cutAt := time.Now()
	labtest.Eventually(t, "the dependents to be lowered", in.replicas(0))
	in.checkHeld(t)
	in.outlastGrace(t, cutAt)
}

func (in *installation) checkHeld(t *testing.T) {
	labtest.Must(t, in.replicas(0)(t.Context()))
	in.await(t, workersPath, `"spec":{"replicas":0}`)
	in.await(t, repairsPath, `"example.com/paused":""`)
	in.await(t, "/apis/coordination.k8s.io/v1/namespaces/"+namespace+"/leases/holdfast-controller-manager", `"holdfast.dev/hold":"holding"`)
}

func (in *installation) scrape(t *testing.T) {
	monitor := pick[podMonitor](t, render(t, everyPart(), "--set=monitoring.podMonitor=true"), "PodMonitor/holdfast")
	labtest.Eventually(t, "every metric to be exported", func(ctx context.Context) error {
		var all strings.Builder
		for _, p := range in.pods {
			text, err := p.scrape(ctx, monitor)
			if err != nil {
				return err
			}
			all.WriteString(text)
		}
		return unexported(t, all.String())
	})
}

func (in *installation) upgrade(t *testing.T) {
	in.helm.run(t, on("upgrade", everyPart(), forEach("networkPolicy.enabled=true"), "--set=prober.config.probeInterval=7s,image.tag=next")...)
	in.await(t, "/api/v1/namespaces/"+namespace+"/configmaps/holdfast-prober", "probeInterval: 7s")
	in.await(t, "/apis/apps/v1/namespaces/"+namespace+"/deployments/holdfast-prober", "holdfast:next")
	in.checkHeld(t)
}

// The API server counts a request that no role allows as one on which it has no opinion.
var refusals = regexp.MustCompile(`(?m)^authorization_attempts_total\{result="(no-opinion|denied)"\}.*`)

func (in *installation) checkNothingForbidden(t *testing.T) {
	count := func() string {
		metrics, err := in.get(t.Context(), "/metrics")
		labtest.Must(t, err)
		return refusals.FindString(metrics)
	}
	if got := count(); got != "" {
		t.Fatalf("the API server has %s", got)
	}
	// It would have shown.
	weeder := kubernetes.NewForConfigOrDie(in.account(t, "holdfast-weeder").Config())
	if _, err := weeder.CoreV1().Secrets(tenant).List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) || count() == "" {
		t.Fatalf("the weeder's list of Secrets gave %v, and the API server has %q", err, count())
	}
}

func (in *installation) uninstall(t *testing.T) {
	run(t, "", labtest.Holdfast(t), "hold", tenant, "--for=1h", "--namespace="+tenant, "--kubeconfig="+in.KubeconfigPath())
	uninstalled := make(chan error, 1)
	go func() {
		_, err := in.helm.try(t.Context(), "uninstall", "holdfast")
		uninstalled <- err
	}()
	in.runJob(t, "holdfast-release")
	labtest.Must(t, <-uninstalled)

	labtest.Must(t, in.replicas(1)(t.Context()))
	in.await(t, workersPath, `"spec":{"replicas":3}`)
	// What enrols the tenant is the operator's own.
	traces := regexp.MustCompile(`"(holdfast\.dev|dependency-watchdog\.gardener\.cloud|example\.com)/[\w-]+":|"app.kubernetes.io/name":"holdfast"`)
	for _, path := range []string{
		workersPath, repairsPath, "/apis/apps/v1/deployments", "/api/v1/secrets", "/api/v1/configmaps", "/api/v1/serviceaccounts", "/api/v1/services",
		"/apis/coordination.k8s.io/v1/leases", "/apis/batch/v1/jobs", "/apis/scheduling.k8s.io/v1/priorityclasses",
		"/apis/rbac.authorization.k8s.io/v1/clusterroles", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
		"/apis/rbac.authorization.k8s.io/v1/roles", "/apis/rbac.authorization.k8s.io/v1/rolebindings", "/apis/networking.k8s.io/v1/networkpolicies",
	} {
		objects, err := in.get(t.Context(), path)
		labtest.Must(t, err)
		if left := slices.DeleteFunc(traces.FindAllString(objects, -1), func(key string) bool { return key == `"holdfast.dev/tenant":` }); len(left) > 0 {
			t.Errorf("%s still has %s", path, left)
		}
	}
	// The CRDs stay, with what users have stored in them.
	in.await(t, tuningPath+"holdfast-prober", `"qps":100`)
	in.await(t, "/apis/networking.gke.io/v1alpha1/lbpolicies", `"name":"web"`)
}

// runJob does the work of the Job controller and of the kubelets. The parts' pods
// are told to stop only as the Job starts, which is as late as can be.
func (in *installation) runJob(t *testing.T, name string) {
	jobs := in.Client.BatchV1().Jobs(namespace)
	var job *batchv1.Job
	labtest.Eventually(t, "the hook's Job", func(ctx context.Context) (err error) {
		job, err = jobs.Get(ctx, name, metav1.GetOptions{})
		return err
	})
	p := in.startPod(t, job.Spec.Template, "")
	for _, part := range in.pods {
		labtest.Must(t, part.Signal(syscall.SIGTERM))
	}
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	labtest.Must(t, p.Wait(ctx))

	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1, Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
	}}
	_, err := jobs.UpdateStatus(ctx, job, metav1.UpdateOptions{})
	labtest.Must(t, err)
}
