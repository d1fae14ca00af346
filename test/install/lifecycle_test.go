package install

import (
	"context"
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

	"github.com/holdfast-k8s/holdfast/internal/hold"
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
	rig
	helm helm
	pods map[string]*pod
}

// One release goes through its whole life: each part does its job under the
// chart's RBAC, and then the release is upgraded and uninstalled during a hold.
func TestChart(t *testing.T) {
	t.Parallel()
	in := install(t)
	for _, step := range []struct {
		name string
		run  func(*installation)
	}{
		{"each part is tuned", (*installation).tune},
		{"the gateway routes", (*installation).route},
		{"the weeder weeds", (*installation).weed},
		{"the recommender recommends", (*installation).recommend},
		{"the sentinel hears its agent, and stands down beside the controller manager", (*installation).standDown},
		{"a dead node's pod is evicted", (*installation).evict},
		{"an outage is held", (*installation).hold},
		{"the metrics of the alerts and the dashboard exist", (*installation).scrape},
		{"an upgrade leaves the hold", (*installation).upgrade},
		{"no request was forbidden", (*installation).checkNothingForbidden},
		{"another namespace enrols no tenant", (*installation).enrolElsewhere},
		{"a lost namespace does not stop the others", (*installation).loseNamespace},
		{"uninstalling ends the hold", (*installation).uninstall},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(&installation{rig{in.For(t)}, in.helm, in.pods}) }) {
			return
		}
	}
}

func install(t *testing.T) *installation {
	newHelm(t, "") // to skip before anything starts
	r := newRig(t)
	in := &installation{rig: r, helm: newHelm(t, r.Cluster.KubeconfigPath()), pods: map[string]*pod{}}
	labtest.Must(t, r.Host.Deploy(t.Context(), host.ControlPlane{Namespace: tenant}))
	r.ApplyFile("testdata/dependents.yaml")
	labtest.Must(t, gatewayapi.InstallCRDs(t.Context(), r.Cluster, "gatewayclasses", "gateways", "httproutes"))
	labtest.Must(t, vpa.InstallCRDs(t.Context(), r.Cluster))
	_, err := podmetrics.Start(t.Context(), r.Cluster)
	labtest.Must(t, err)
	in.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}", namespace)
	plain := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "plain"}, Spec: host.Deployment("plain").Spec.Template.Spec}
	if _, err := r.Cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), plain, metav1.CreateOptions{}); !apierrors.IsForbidden(err) {
		t.Fatalf("Pod Security is not enforced: %v", err)
	}

	// As dependency-watchdog leaves it.
	in.Apply("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: %s, name: dwd-weeder-leader-election}}", namespace)
	labtest.Must(t, r.Cluster.EnsureNamespace(t.Context(), spare))
	in.helm.run(t, on("install", everyPart(), forEach("networkPolicy.enabled=true"))...)
	for part := range parts {
		d, err := r.Cluster.Client.AppsV1().Deployments(namespace).Get(t.Context(), "holdfast-"+part, metav1.GetOptions{})
		labtest.Must(t, err)
		in.pods[part] = r.startPod(d.Spec.Template, fmt.Sprint("10.128.200.", len(in.pods)+1))
	}
	agents, err := r.Cluster.Client.AppsV1().DaemonSets(namespace).Get(t.Context(), "holdfast-sentinel-agent", metav1.GetOptions{})
	labtest.Must(t, err)
	in.pods["sentinel-agent"] = r.startPod(agents.Spec.Template, fmt.Sprint("10.128.200.", len(in.pods)+1))
	for part, p := range in.pods {
		ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
		labtest.Must(t, p.Await(ctx, part+" to pass its probes", p.passesProbes))
		cancel()
	}
	return in
}

// await waits for the JSON of an object to have some text.
func (in *installation) await(path, text string) {
	in.Helper()
	in.Eventually(path+" to have "+text, func(ctx context.Context) error {
		object, err := in.Get(ctx, path)
		return labtest.Expect(err, strings.Contains(object, text), "it is %s", object)
	})
}

func (in *installation) hold() {
	in.CutAll()
	cutAt := time.Now()
	in.Eventually("the dependents to be scaled down", in.ScaledTo(tenant, 0))
	in.checkHeld()
	in.outlastGrace(cutAt)
}

func (in *installation) checkHeld() {
	in.Must(in.ScaledTo(tenant, 0)(in.Context()))
	in.await(workersPath, `"spec":{"replicas":0}`)
	in.await(repairsPath, `"example.com/paused":""`)
	in.await("/apis/coordination.k8s.io/v1/namespaces/"+namespace+"/leases/holdfast-controller-manager", `"holdfast.dev/hold":"holding"`)
}

func (in *installation) scrape() {
	monitor := pick[podMonitor](in.T, render(in.T, everyPart(), "--set=monitoring.podMonitor=true"), "PodMonitor/holdfast")
	in.Eventually("every metric to be exported", func(ctx context.Context) error {
		var all strings.Builder
		for part := range parts {
			text, err := in.pods[part].scrape(ctx, monitor)
			if err != nil {
				return err
			}
			all.WriteString(text)
		}
		return unexported(in.T, all.String())
	})
}

func (in *installation) upgrade() {
	in.helm.run(in.T, on("upgrade", everyPart(), forEach("networkPolicy.enabled=true"), "--set=prober.config.probeInterval=7s,image.tag=next")...)
	in.await("/api/v1/namespaces/"+namespace+"/configmaps/holdfast-prober", "probeInterval: 7s")
	in.await("/apis/apps/v1/namespaces/"+namespace+"/deployments/holdfast-prober", "holdfast:next")
	in.checkHeld()
}

// The API server counts a request that no role allows as one on which it has no opinion.
var refusals = regexp.MustCompile(`(?m)^authorization_attempts_total\{result="(no-opinion|denied)"\}.*`)

func (in *installation) checkNothingForbidden() {
	count := func() string {
		metrics, err := in.Get(in.Context(), "/metrics")
		in.Must(err)
		return refusals.FindString(metrics)
	}
	if got := count(); got != "" {
		in.Fatalf("the API server has %s", got)
	}
	// It would have shown.
	weeder := kubernetes.NewForConfigOrDie(in.account("holdfast-weeder").Config())
	if _, err := weeder.CoreV1().Secrets(tenant).List(in.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) || count() == "" {
		in.Fatalf("the weeder's list of Secrets gave %v, and the API server has %q", err, count())
	}
}

func (in *installation) uninstall() {
	labtest.Run(in.T, "", labtest.Holdfast(in.T), "hold", tenant, "--for=1h", "--namespace="+tenant, "--kubeconfig="+in.Cluster.KubeconfigPath())
	uninstalled := make(chan error, 1)
	go func() {
		_, err := in.helm.try(in.Context(), "uninstall", "holdfast")
		uninstalled <- err
	}()
	// The parts' pods are told to stop only as the first Job starts, which is as late as can be.
	in.runJob("holdfast-release", func() {
		for _, part := range in.pods {
			in.Must(part.Signal(syscall.SIGTERM))
		}
	})
	for _, part := range in.pods {
		<-part.Done()
	}
	// A total cut taints no node.
	in.Apply("{apiVersion: v1, kind: Node, metadata: {name: held}, spec: {taints: [{key: %s, effect: NoSchedule}]}}", hold.HeldTaint)
	in.runJob("holdfast-sentinel-uninstall", func() {})
	in.Must(<-uninstalled)
	in.collectParameter()

	in.Must(in.ScaledTo(tenant, 1)(in.Context()))
	in.await(workersPath, `"spec":{"replicas":3}`)
	// What enrols the tenant is the operator's own.
	traces := regexp.MustCompile(`"(holdfast\.dev|dependency-watchdog\.gardener\.cloud|example\.com)/[\w-]+":|"app.kubernetes.io/name":"holdfast"|holdfast-held|HeldByHoldfast`)
	for _, path := range []string{
		workersPath, repairsPath, "/apis/apps/v1/deployments", "/api/v1/secrets", "/api/v1/configmaps", "/api/v1/serviceaccounts", "/api/v1/services",
		"/apis/coordination.k8s.io/v1/leases", "/apis/batch/v1/jobs", "/apis/scheduling.k8s.io/v1/priorityclasses",
		"/apis/rbac.authorization.k8s.io/v1/clusterroles", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
		"/apis/rbac.authorization.k8s.io/v1/roles", "/apis/rbac.authorization.k8s.io/v1/rolebindings", "/apis/networking.k8s.io/v1/networkpolicies",
		"/api/v1/nodes", "/apis/apps/v1/daemonsets", "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies",
		"/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
	} {
		objects, err := in.Get(in.Context(), path)
		in.Must(err)
		if left := slices.DeleteFunc(traces.FindAllString(objects, -1), func(key string) bool { return key == `"holdfast.dev/tenant":` }); len(left) > 0 {
			in.Errorf("%s still has %s", path, left)
		}
	}
	// The CRDs stay, with what users have stored in them.
	in.await(tuningPath+"holdfast-prober", `"qps":100`)
	in.await("/apis/networking.gke.io/v1alpha1/lbpolicies", `"name":"web"`)
}

// collectParameter does the work of the garbage collector, for the one object that Helm does not delete.
func (in *installation) collectParameter() {
	in.await("/api/v1/namespaces/"+namespace+"/serviceaccounts/"+parameter, `"ownerReferences":[{"apiVersion":"coordination.k8s.io/v1","kind":"Lease","name":"holdfast-sentinel"`)
	in.Must(in.Cluster.Client.CoreV1().ServiceAccounts(namespace).Delete(in.Context(), parameter, metav1.DeleteOptions{}))
}

// runJob does the work of the Job controller and of a kubelet.
func (in *installation) runJob(name string, started func()) {
	jobs := in.Cluster.Client.BatchV1().Jobs(namespace)
	var job *batchv1.Job
	in.Eventually("the hook's Job", func(ctx context.Context) (err error) {
		job, err = jobs.Get(ctx, name, metav1.GetOptions{})
		return err
	})
	p := in.startPod(job.Spec.Template, "")
	started()
	ctx, cancel := context.WithTimeout(in.Context(), labtest.Patience)
	defer cancel()
	in.Must(p.Wait(ctx))

	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1, Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
	}}
	_, err := jobs.UpdateStatus(ctx, job, metav1.UpdateOptions{})
	in.Must(err)
}
