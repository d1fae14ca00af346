package tuning

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const manager = "holdfast-controller-manager"

// auditPolicy logs each request that a controller manager's bucket is to cover.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete, Panic]
rules:
  - {level: None, verbs: [watch]}
  - {level: None, resources: [{group: coordination.k8s.io}, {group: customize.core.cnrm.cloud.google.com}]}
  - {level: Metadata, users: ["system:kube-controller-manager"]}
  - {level: Metadata, userGroups: ["system:serviceaccounts:kube-system"]}
`

// work gives three controllers 100 requests each to make. The namespace
// controller is one of those that make their own clients.
func (r *rig) work(name string) (done labtest.Check) {
	r.Helper()
	r.Apply(`
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: %[1]s}, spec: {replicas: 100, selector: {matchLabels: {work: %[1]s, by: set}},
  template: {metadata: {labels: {work: %[1]s, by: set}}, spec: {containers: [{name: c, image: i}]}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: %[1]s}, spec: {parallelism: 100,
  template: {metadata: {labels: {work: %[1]s}}, spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}`, name)
	core := r.Cluster.Client.CoreV1()
	r.Must(core.Namespaces().Delete(r.Context(), name, metav1.DeleteOptions{}))
	return func(ctx context.Context) error {
		pods, podsErr := core.Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "work=" + name})
		left, leftErr := core.Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
		if podsErr != nil || leftErr != nil || len(pods.Items) != 200 || len(left.Items) > 0 {
			return fmt.Errorf("%d pods and %d namespaces (%v, %v)", len(pods.Items), len(left.Items), podsErr, leftErr) //nolint:errorlint // Either may be nil.
		}
		return nil
	}
}

func TestTheControllersShareOneBucket(t *testing.T) {
	t.Parallel()
	policy, audit := labtest.WriteFile(t, auditPolicy), filepath.Join(t.TempDir(), "audit.jsonl")
	r := newRig(labtest.Start(t, lab.ClusterOptions{APIServerArgs: []string{"--audit-policy-file=" + policy, "--audit-log-path=" + audit}}))
	requests := func() int { return strings.Count(labtest.ReadFile(t, audit), "\n") }
	r.InstallCRDs()
	_, err := r.Cluster.User(t.Context(), "system:kube-controller-manager", lab.Grant{Rules: toReport(manager)})
	r.Must(err)
	// It exits if it cannot renew its Lease for 6 s.
	p, err := r.Cluster.StartControllerManager(t.Context(), lab.ControllerManagerOptions{
		Binary: labtest.HoldfastControllerManager(t), Name: manager, AsKubeadm: true,
		Args: []string{"--kube-api-qps=500", "--kube-api-burst=500", "--leader-elect-renew-deadline=6s", "--leader-elect-retry-period=1s"},
	})
	r.Must(err)

	const qps, burst = 0.2, 5
	allowed := func(since time.Time) int { return burst + int(qps*time.Since(since).Seconds()) }

	addr := r.FreeAddr()
	r.tune(manager, pprofAt(addr))
	r.Eventually("the endpoint", r.reports(manager), profiles(addr, manager))
	began, before := time.Now(), requests()
	r.Eventually("the work, at the flags' rate", r.work("before"))
	made := requests() - before
	t.Logf("%d requests in %v on the flags", made, time.Since(began))
	if made <= allowed(began) {
		t.Fatal("the work is too little to show a limit")
	}

	began = time.Now()
	r.tune(manager, fmt.Sprintf("{rateLimit: {qps: %v, burst: %d}}", qps, burst))
	r.Eventually("the limit", r.reports(manager), closed(addr))
	// A request that was on its way then is not the bucket's.
	before = -1
	r.Eventually("a quiet moment", func(ctx context.Context) error {
		last := before
		before = requests()
		lab.Sleep(ctx, time.Second)
		return labtest.Expect(nil, before == last, "%d requests so far", before)
	})
	done := r.work("after")
	labtest.Throughout(t, 10*time.Second, "the limit to hold", func(context.Context) error {
		made = requests() - before
		return labtest.Expect(nil, made <= allowed(began), "%d requests have arrived, and the bucket allows %d", made, allowed(began))
	})
	t.Logf("%d requests in %v under the limit", made, time.Since(began))

	r.tune(manager, "{rateLimit: {qps: 200}}")
	r.Eventually("the backlog, at the new rate", done)

	const verbose = "Finished syncing namespace" // which is logged at 4
	if strings.Contains(labtest.ReadFile(t, p.LogPath()), verbose) {
		t.Error("the flags' level is too high to show a change")
	}
	r.setLogLevel(manager, `"error"`)
	r.Eventually("a level that it lacks", r.reports(manager, "lowest level is info"))
	r.setLogLevel(manager, `"debug"`)
	r.Eventually("the level", r.reports(manager))
	r.Must(r.Cluster.EnsureNamespace(t.Context(), "logged"))
	r.Eventually("a verbose line", labtest.LoggedTimes(p, verbose, 1))
	r.setLogLevel(manager, "null")
	r.Eventually("the flags' level", labtest.LoggedTimes(p, "Changed the log level", 2))
	if _, exited := p.ExitedAt(); exited {
		t.Error("the controller manager has exited")
	}
}

func TestScalingDownHasNoLimit(t *testing.T) {
	t.Parallel()
	r := newRig(labtest.StartHost(t, host.StartLight))
	r.StartNodes(r.Cluster, fleet.Options{Count: 3})
	r.Must(r.Host.Deploy(t.Context(), host.ControlPlane{Namespace: "blue"}))
	r.Must(r.Host.Enrol(t.Context(), "blue", "blue", r.Host.Admin.Kubeconfig()))
	r.InstallCRDs()
	// One request in 100 s: the test has the patience for two.
	const slow = "{rateLimit: {qps: 0.01, burst: 1}}"

	p := r.startProber(r.Host.Admin, "--enable-leader-election", "--leader-election-namespace=blue")
	r.Eventually("a healthy tenant", labtest.Logged(p, "healthy"))
	r.tune(prober, slow)
	r.Eventually("the limit", r.reports(prober))
	r.CutAll()
	r.Eventually("the hold", r.ScaledTo("blue", 0))

	r.HealAll()
	r.Eventually("the release", labtest.Logged(p, "restoring"))
	labtest.Throughout(t, 3*time.Second, "restoring to wait for the bucket", r.ScaledTo("blue", 0))
	r.Must(r.objects.Delete(t.Context(), prober, metav1.DeleteOptions{}))
	r.Eventually("the dependents", r.ScaledTo("blue", 1))
}
