package weeder

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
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
	cluster, err := labtest.New(t).StartCluster(t.Context(), "seed", lab.ClusterOptions{})
	labtest.Must(t, err)
	for name, test := range map[string]func(*rig){
		"slices":       func(r *rig) { asInGardener(r, weeds.EndpointSlices) },
		"endpoints":    func(r *rig) { asInGardener(r, weeds.Endpoints) },
		"window":       window,
		"which-pods":   whichPods,
		"many-slices":  manySlices,
		"very-pod":     veryPod,
		"failure":      failure,
		"takeover":     takeover,
		"restart":      restart,
		"observe-only": observeOnly,
		"new-rights":   newRights,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			labtest.Must(t, cluster.EnsureNamespace(t.Context(), name))
			test(&rig{T: t, Bed: weeds.Bed{Client: cluster.Client, Namespace: name}, cluster: cluster})
		})
	}
}

func asInGardener(r *rig, endpoints rbacv1.PolicyRule) {
	neighbour := *r
	neighbour.Namespace += "-neighbour"
	r.must(r.cluster.EnsureNamespace(r.Context(), neighbour.Namespace))
	neighbour.plant("crashing", weeds.CrashLooping)
	r.setReady(false)
	r.plant("crashing", weeds.CrashLooping)
	r.plant("init", weeds.InitCrashLooping)
	r.plant("pulling", weeds.PullingImage)
	r.plant("running", weeds.Running)
	r.must(r.Plant(r.Context(), "scheduler", map[string]string{"role": "scheduler"}, weeds.CrashLooping))
	r.must(r.Plant(r.Context(), "unselected", map[string]string{"role": "main"}, weeds.CrashLooping))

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
	w.shows("acting 1")
	r.keepsPods("crashing", "init", "pulling", "running", "scheduler", "unselected")

	r.setReady(true)
	r.awaitPods("pulling", "running", "unselected")
	r.must(r.SetState(r.Context(), "running", weeds.CrashLooping))
	r.awaitPods("pulling", "unselected")
	w.counts("deleted", 4)
	w.shows("recoveries_total{service=%q} 1", r.Namespace)
	r.awaitEvent(r.leaseNamespace(), "Lease", "Weeded", fmt.Sprintf("Deleted pod %s/init, whose container init was in", r.Namespace))
	neighbour.awaitPods("crashing")
	_, err := r.Client.CoordinationV1().Leases(r.leaseNamespace()).Get(r.Context(), "dwd-weeder-leader-election", metav1.GetOptions{})
	r.must(err)

	mu.Lock()
	defer mu.Unlock()
	if len(wide) > 0 {
		r.Errorf("it read more than it needs: %q", wide)
	}
}

func window(r *rig) {
	w := r.start(r.account(weeds.EndpointSlices, weeds.Events).Kubeconfig(), 8*time.Second)
	r.plant("first", weeds.CrashLooping)
	r.setReady(true) // a new Service
	r.awaitPods()
	r.awaitEvent(r.Namespace, "Pod", "Weeded", "window/first")

	w.shows("open_windows 0")
	r.plant("second", weeds.CrashLooping)
	r.must(r.SetSlice(r.Context(), r.Namespace, r.Namespace, true, true)) // a change, but no recovery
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
		r.must(r.Plant(r.Context(), name, dependant, weeds.CrashLooping, change))
	}
	r.plant("exited-once", weeds.ExitedOnce)
	r.plant("terminated", weeds.BackingOff)
	w := r.start(r.account(weeds.EndpointSlices).Kubeconfig(), time.Hour)

	r.setReady(true)
	r.awaitPods("bare", "exited-once", "job", "mirror")
	r.keepsPods("bare", "exited-once", "job", "mirror")
	w.counts("deleted", 1) // the mirror pod is on a node, and would linger if deleted
}

func manySlices(r *rig) {
	slice := func(name string, ready ...bool) { r.must(r.SetSlice(r.Context(), r.Namespace, name, ready...)) }
	slice("a")
	slice("b", false)
	r.plant("first", weeds.CrashLooping)
	w := r.start(r.account(weeds.EndpointSlices).Kubeconfig(), time.Hour)
	r.keepsPods("first")

	slice("b", false, true)
	r.awaitPods()
	slice("a", true)
	slice("b", false)
	r.plant("second", weeds.CrashLooping)
	r.awaitPods()
	w.shows("recoveries_total{service=%q} 1", r.Namespace)

	r.must(r.Client.DiscoveryV1().EndpointSlices(r.Namespace).Delete(r.Context(), "a", metav1.DeleteOptions{}))
	w.shows("open_windows 0")
	r.plant("third", weeds.CrashLooping)
	r.keepsPods("third")
}

// veryPod changes each pod while the request to delete it is on its way.
func veryPod(r *rig) {
	ctx := r.Context()
	changes := map[string]func() error{
		"started": func() error { return r.SetState(ctx, "started", weeds.Running) },
		"replaced": func() error {
			if err := r.Client.CoreV1().Pods(r.Namespace).Delete(ctx, "replaced", metav1.DeleteOptions{}); err != nil {
				return err
			}
			return r.Plant(ctx, "replaced", dependant, weeds.Running)
		},
		"still-crashing": func() error { return r.SetState(ctx, "still-crashing", weeds.InitCrashLooping) },
	}
	for name, change := range changes {
		r.plant(name, weeds.CrashLooping)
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
	w.counts("spared", 3)
	w.counts("deleted", 1)
	r.keepsPods("replaced", "started")
}

func failure(r *rig) {
	var mended atomic.Bool
	w := r.start(r.through(r.account(weeds.EndpointSlices, weeds.Events), func(w http.ResponseWriter, req *http.Request) bool {
		refuse := req.Method == http.MethodDelete && path.Base(req.URL.Path) == "stuck" && !mended.Load()
		if refuse {
			http.Error(w, "a webhook is down", http.StatusInternalServerError)
		}
		return refuse
	}), time.Hour)
	r.plant("stuck", weeds.CrashLooping)
	r.setReady(true)
	r.awaitEvent(r.Namespace, "Pod", "WeedingFailed", "a webhook is down")
	r.plant("other", weeds.CrashLooping)
	r.awaitPods("stuck")

	mended.Store(true)
	r.awaitPods()
	w.counts("deleted", 2)
}

func takeover(r *rig) {
	kubeconfig := r.account(weeds.EndpointSlices).Kubeconfig()
	leader := r.start(kubeconfig, time.Hour, elect)
	leader.shows("acting 1")
	standby := r.start(kubeconfig, time.Hour, elect)
	r.plant("first", weeds.CrashLooping)
	r.setReady(true)
	leader.counts("deleted", 1)
	standby.shows("recoveries_total{service=%q} 1", r.Namespace)
	standby.shows("open_windows 0")

	r.must(leader.Signal(syscall.SIGTERM))
	r.must(leader.Wait(r.Context()))
	r.plant("second", weeds.CrashLooping)
	r.awaitPods()
	standby.counts("deleted", 1)
}

func restart(r *rig) {
	const short = time.Second
	kubeconfig := r.account(weeds.EndpointSlices).Kubeconfig()
	r.plant("crashing", weeds.CrashLooping)
	r.setReady(true)
	r.keepsPods("crashing") // and the short window passes
	r.must(r.SetSlice(r.Context(), r.Namespace, "newer", true))

	w := r.start(kubeconfig, short)
	r.keepsPods("crashing")
	w.Kill()

	r.start(kubeconfig, time.Hour)
	r.awaitPods()
}

func observeOnly(r *rig) {
	w := r.start(r.account(weeds.EndpointSlices).Kubeconfig(), time.Hour, elect, "--observe-only")
	r.plant("crashing", weeds.CrashLooping)
	r.setReady(true)
	r.awaitEvent(r.leaseNamespace(), "Lease", "ObservedWeeded", "Would have deleted pod observe-only/crashing")
	r.must(r.SetState(r.Context(), "crashing", weeds.InitCrashLooping))
	r.keepsPods("crashing")
	w.counts("observed", 1)
	w.shows("acting 0")
	leases, err := r.Client.CoordinationV1().Leases(r.leaseNamespace()).List(r.Context(), metav1.ListOptions{})
	if err != nil || len(leases.Items) > 0 {
		r.Errorf("leases: %v, %v", leases, err)
	}
}

// newRights begins without either kind, and then goes through Gardener's upgrade.
func newRights(r *rig) {
	var mu sync.Mutex
	var hangUps []context.CancelFunc
	kubeconfig := r.through(r.account(), func(_ http.ResponseWriter, req *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		ctx, hangUp := context.WithCancel(req.Context())
		*req, hangUps = *req.WithContext(ctx), append(hangUps, hangUp)
		return false
	})
	w := r.launch(kubeconfig, time.Hour)
	labtest.Eventually(r, "a complaint", func(context.Context) error {
		log, err := os.ReadFile(w.LogPath())
		if err == nil && !strings.Contains(string(log), "Cannot watch EndpointSlices or Endpoints") {
			err = fmt.Errorf("the log is %s", log)
		}
		return err
	})
	if w.ready(r.Context()) == nil {
		r.Error("it is ready, though it sees no Service")
	}

	r.account(weeds.Endpoints)
	r.plant("first", weeds.CrashLooping)
	r.setReady(true)
	r.awaitPods()
	r.setReady(false)
	w.shows("open_windows 0")

	// A watch outlives its right, until the API server ends it.
	r.account(weeds.EndpointSlices)
	mu.Lock()
	for _, hangUp := range hangUps {
		hangUp()
	}
	mu.Unlock()
	r.plant("second", weeds.CrashLooping)
	r.must(r.SetSlice(r.Context(), r.Namespace, r.Namespace, true))
	r.awaitPods()
}
