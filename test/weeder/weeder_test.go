package weeder

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/weeds"
)

const elect = "--enable-leader-election=true"

func TestWeeder(t *testing.T) {
	shared := labtest.Start(t, lab.ClusterOptions{})
	for name, test := range map[string]func(*rig){
		"slices":          func(r *rig) { asInGardener(r, weeds.EndpointSlices) },
		"endpoints":       func(r *rig) { asInGardener(r, weeds.Endpoints) },
		"window":          window,
		"which-pods":      whichPods,
		"many-slices":     manySlices,
		"changed-pod":     changedPod,
		"failure":         failure,
		"takeover":        takeover,
		"restart":         restart,
		"observe-only":    observeOnly,
		"new-permissions": newPermissions,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(shared.InNamespace(t)))
		})
	}
}

func asInGardener(r *rig, endpoints rbacv1.PolicyRule) {
	other := r.For(r.T)
	other.Namespace += "-neighbour"
	r.Must(r.Cluster.EnsureNamespace(r.Context(), other.Namespace))
	neighbour := newRig(other)
	neighbour.addPod("crashing", weeds.CrashLooping)
	r.setReady(false)
	r.addPod("crashing", weeds.CrashLooping)
	r.addPod("init", weeds.InitCrashLooping)
	r.addPod("pulling", weeds.PullingImage)
	r.addPod("running", weeds.Running)
	r.Must(r.pods.CreatePod(r.Context(), "scheduler", map[string]string{"role": "scheduler"}, weeds.CrashLooping))
	r.Must(r.pods.CreatePod(r.Context(), "unselected", map[string]string{"role": "main"}, weeds.CrashLooping))

	var mu sync.Mutex
	var wide []string
	w := r.start(r.through(r.account(endpoints), func(_ http.ResponseWriter, req *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		query, resource := req.URL.Query(), path.Base(req.URL.Path)
		unselected := query.Get("labelSelector")+query.Get("fieldSelector") == ""
		if strings.HasPrefix(resource, "endpoint") && unselected || resource == "pods" && (unselected || !strings.Contains(req.URL.Path, "/"+r.Namespace+"/")) {
			wide = append(wide, req.URL.String())
		}
		return false
	}), time.Hour, elect)
	r.awaitMetric(w, 1, "acting")
	r.keepsPods("crashing", "init", "pulling", "running", "scheduler", "unselected")

	r.setReady(true)
	r.awaitPods("pulling", "running", "unselected")
	r.Must(r.pods.SetState(r.Context(), "running", weeds.CrashLooping))
	r.awaitPods("pulling", "unselected")
	r.awaitDeletions(w, "deleted", 4)
	r.awaitMetric(w, 1, "recoveries_total", "service="+r.Namespace)
	r.awaitEvent(r.leaseNamespace(), "Lease", "Weeded", fmt.Sprintf("Deleted pod %s/init, whose container init was in", r.Namespace))
	neighbour.awaitPods("crashing")
	_, err := r.Cluster.Client.CoordinationV1().Leases(r.leaseNamespace()).Get(r.Context(), "dwd-weeder-leader-election", metav1.GetOptions{})
	r.Must(err)

	mu.Lock()
	defer mu.Unlock()
	if len(wide) > 0 {
		r.Errorf("it read more than it needs: %q", wide)
	}
}

func window(r *rig) {
	w := r.start(r.account(weeds.EndpointSlices, weeds.Events), 8*time.Second)
	r.addPod("first", weeds.CrashLooping)
	r.setReady(true) // a new Service
	r.awaitPods()
	r.awaitEvent(r.Namespace, "Pod", "Weeded", "window/first")

	r.awaitMetric(w, 0, "open_windows")
	r.addPod("second", weeds.CrashLooping)
	r.Must(r.pods.SetSlice(r.Context(), r.Namespace, r.Namespace, true, true)) // a change, but no recovery
	r.keepsPods("second")

	r.setReady(false)
	r.setReady(true)
	r.awaitPods()
}

func whichPods(r *rig) {
	for name, change := range map[string]func(*corev1.Pod){
		"bare": func(p *corev1.Pod) { p.OwnerReferences = nil },
		"job":  func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyOnFailure },
		"mirror": func(p *corev1.Pod) {
			p.Annotations, p.Spec.NodeName = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}, "node"
		},
	} {
		r.Must(r.pods.CreatePod(r.Context(), name, dependant, weeds.CrashLooping, change))
	}
	r.addPod("exited-once", weeds.ExitedOnce)
	r.addPod("terminated", weeds.BackingOff)
	w := r.start(r.account(weeds.EndpointSlices), time.Hour)

	r.setReady(true)
	r.awaitPods("bare", "exited-once", "job", "mirror")
	r.keepsPods("bare", "exited-once", "job", "mirror")
	r.awaitDeletions(w, "deleted", 1) // the mirror pod is on a node, and would linger if deleted
}

func manySlices(r *rig) {
	slice := func(name string, ready ...bool) { r.Must(r.pods.SetSlice(r.Context(), r.Namespace, name, ready...)) }
	slice("a")
	slice("b", false)
	r.addPod("first", weeds.CrashLooping)
	w := r.start(r.account(weeds.EndpointSlices), time.Hour)
	r.keepsPods("first")

	slice("b", false, true)
	r.awaitPods()
	slice("a", true)
	slice("b", false)
	r.addPod("second", weeds.CrashLooping)
	r.awaitPods()
	r.awaitMetric(w, 1, "recoveries_total", "service="+r.Namespace)

	r.Must(r.Cluster.Client.DiscoveryV1().EndpointSlices(r.Namespace).Delete(r.Context(), "a", metav1.DeleteOptions{}))
	r.awaitMetric(w, 0, "open_windows")
	r.addPod("third", weeds.CrashLooping)
	r.keepsPods("third")
}

// changedPod changes each pod while the request to delete it is on its way.
func changedPod(r *rig) {
	ctx := r.Context()
	changes := map[string]func() error{
		"started": func() error { return r.pods.SetState(ctx, "started", weeds.Running) },
		"replaced": func() error {
			if err := r.Cluster.Client.CoreV1().Pods(r.Namespace).Delete(ctx, "replaced", metav1.DeleteOptions{}); err != nil {
				return err
			}
			return r.pods.CreatePod(ctx, "replaced", dependant, weeds.Running)
		},
		"still-crashing": func() error { return r.pods.SetState(ctx, "still-crashing", weeds.InitCrashLooping) },
	}
	for name, change := range changes {
		r.addPod(name, weeds.CrashLooping)
		changes[name] = sync.OnceValue(change)
	}
	w := r.start(r.through(r.account(weeds.EndpointSlices), func(_ http.ResponseWriter, req *http.Request) bool {
		if req.Method == http.MethodDelete {
			if err := changes[path.Base(req.URL.Path)](); err != nil {
				r.Error(err)
			}
		}
		return false
	}), time.Hour)

	r.setReady(true)
	r.awaitDeletions(w, "spared", 3)
	r.awaitDeletions(w, "deleted", 1)
	r.keepsPods("replaced", "started")
}

func failure(r *rig) {
	var fixed atomic.Bool
	w := r.start(r.through(r.account(weeds.EndpointSlices, weeds.Events), func(w http.ResponseWriter, req *http.Request) bool {
		refuse := req.Method == http.MethodDelete && path.Base(req.URL.Path) == "stuck" && !fixed.Load()
		if refuse {
			http.Error(w, "a webhook is down", http.StatusInternalServerError)
		}
		return refuse
	}), time.Hour)
	r.addPod("stuck", weeds.CrashLooping)
	r.setReady(true)
	r.awaitEvent(r.Namespace, "Pod", "WeedingFailed", "a webhook is down")
	r.addPod("other", weeds.CrashLooping)
	r.awaitPods("stuck")

	fixed.Store(true)
	r.awaitPods()
	r.awaitDeletions(w, "deleted", 2)
}

func takeover(r *rig) {
	account := r.account(weeds.EndpointSlices)
	leader := r.start(account, time.Hour, elect)
	r.awaitMetric(leader, 1, "acting")
	standby := r.start(account, time.Hour, elect)
	r.addPod("first", weeds.CrashLooping)
	r.setReady(true)
	r.awaitDeletions(leader, "deleted", 1)
	r.awaitMetric(standby, 1, "recoveries_total", "service="+r.Namespace)
	r.awaitMetric(standby, 0, "open_windows")

	r.Stop(leader.Process)
	r.addPod("second", weeds.CrashLooping)
	r.awaitPods()
	r.awaitDeletions(standby, "deleted", 1)
}

func restart(r *rig) {
	const short = time.Second
	account := r.account(weeds.EndpointSlices)
	r.addPod("crashing", weeds.CrashLooping)
	r.setReady(true)
	r.keepsPods("crashing") // and the short window passes
	r.Must(r.pods.SetSlice(r.Context(), r.Namespace, "newer", true))

	w := r.start(account, short)
	r.keepsPods("crashing")
	w.Kill()

	r.start(account, time.Hour)
	r.awaitPods()
}

func observeOnly(r *rig) {
	w := r.start(r.account(weeds.EndpointSlices), time.Hour, elect, "--observe-only")
	r.addPod("crashing", weeds.CrashLooping)
	r.setReady(true)
	r.awaitEvent(r.leaseNamespace(), "Lease", "ObservedWeeded", "Would have deleted pod observe-only/crashing")
	r.Must(r.pods.SetState(r.Context(), "crashing", weeds.InitCrashLooping))
	r.keepsPods("crashing")
	r.awaitDeletions(w, "observed", 1)
	r.awaitMetric(w, 0, "acting")
	leases, err := r.Cluster.Client.CoordinationV1().Leases(r.leaseNamespace()).List(r.Context(), metav1.ListOptions{})
	if err != nil || len(leases.Items) > 0 {
		r.Errorf("leases: %v, %v", leases, err)
	}
}

// newPermissions begins without either kind, and then goes through Gardener's upgrade.
func newPermissions(r *rig) {
	var mu sync.Mutex
	var hangUps []context.CancelFunc
	account := r.through(r.account(), func(_ http.ResponseWriter, req *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		ctx, hangUp := context.WithCancel(req.Context())
		*req, hangUps = *req.WithContext(ctx), append(hangUps, hangUp)
		return false
	})
	w := r.LaunchReplica("weeder", account, r.flags(time.Hour)...)
	r.Eventually("an error", labtest.Logged(w.Process, "Cannot watch EndpointSlices or Endpoints"))
	if w.Ready(r.Context()) == nil {
		r.Error("it is ready, though it sees no Service")
	}

	r.account(weeds.Endpoints)
	r.addPod("first", weeds.CrashLooping)
	r.setReady(true)
	r.awaitPods()
	r.setReady(false)
	r.awaitMetric(w, 0, "open_windows")

	// A watch outlives its permission, until the API server ends it.
	r.account(weeds.EndpointSlices)
	mu.Lock()
	for _, hangUp := range hangUps {
		hangUp()
	}
	mu.Unlock()
	r.addPod("second", weeds.CrashLooping)
	r.Must(r.pods.SetSlice(r.Context(), r.Namespace, r.Namespace, true))
	r.awaitPods()
}
