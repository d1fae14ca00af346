package dependent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

const grace = 40 * time.Second

// busyHost answers 200 requests a second, and its controllers never get round to anything. Each
// namespace has the Deployments kcm and mcm, whose selector also matches a stranger's ReplicaSet and pod.
type busyHost struct {
	*dependent.Host
	turn chan struct{}
	// mayStopPods and hangs are set before the first request.
	mayStopPods bool
	hangs       func(namespace string) bool

	mu                 sync.Mutex
	deployments        map[string][]byte
	writes             []string // as NAMESPACE/NAME
	inFlight, mostOpen int
	refused            int
}

func newBusyHost() *busyHost {
	h := &busyHost{turn: make(chan struct{}, 1), deployments: map[string][]byte{}, mayStopPods: true, hangs: func(string) bool { return false }}
	config := kubetest.Server(h.serve).Config()
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(20, 1)
	h.Host = kubetest.Must(dependent.NewHost(config))
	return h
}

func (h *busyHost) serve(req *http.Request) (runtime.Object, error) {
	_, rest, namespaced := strings.Cut(req.URL.Path, "/namespaces/")
	if !namespaced {
		return &metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "deployments", Kind: "Deployment", Namespaced: true}, {Name: "deployments/scale"}}}, nil
	}
	path := append(strings.Split(rest, "/"), "")
	if h.hangs(path[0]) {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	h.mu.Lock()
	h.inFlight++
	h.mostOpen = max(h.mostOpen, h.inFlight)
	h.mu.Unlock()
	h.turn <- struct{}{}
	time.Sleep(5 * time.Millisecond)
	<-h.turn

	h.mu.Lock()
	defer h.mu.Unlock()
	h.inFlight--
	answer, err := h.answer(req, path[0], path[1], path[2])
	return &runtime.Unknown{Raw: answer}, err
}

func (h *busyHost) answer(req *http.Request, namespace, resource, name string) ([]byte, error) {
	if resource != "deployments" && !h.mayStopPods {
		h.refused++
		return nil, apierrors.NewForbidden(schema.GroupResource{Resource: resource}, name, nil)
	}
	key := namespace + "/" + name
	if req.Method != http.MethodGet {
		h.writes = append(h.writes, key)
	}
	// owned is an item of a list.
	owned := func(name, owner string) string {
		return fmt.Sprintf(`{"metadata":{"namespace":%q,"name":%q,"uid":%[2]q,"ownerReferences":[{"uid":%q,"controller":true}]},"spec":{"replicas":1}}`, namespace, name, owner)
	}
	switch {
	case resource == "deployments":
		if h.deployments[key] == nil {
			h.deployments[key] = fmt.Appendf(nil, `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"namespace":%q,"name":%q,"uid":%[2]q,"resourceVersion":"1"},
				"spec":{"replicas":1,"selector":{"matchLabels":{"a":"b"}}},"status":{"readyReplicas":1}}`, namespace, name)
		}
		if req.Method == http.MethodPatch {
			h.deployments[key] = kubetest.Must(jsonpatch.MergePatch(h.deployments[key], kubetest.Must(io.ReadAll(req.Body))))
		}
		return h.deployments[key], nil
	case name != "":
		return json.Marshal(metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess})
	case resource == "replicasets":
		return fmt.Appendf(nil, `{"apiVersion":"apps/v1","kind":"ReplicaSetList","items":[%s,%s]}`, owned("kcm-rs", "kcm"), owned("stranger-rs", "stranger")), nil
	}
	pods := owned("stranger-pod", "stranger-rs")
	if !slices.Contains(h.writes, namespace+"/kcm-pod") {
		pods += "," + owned("kcm-pod", "kcm-rs")
	}
	return fmt.Appendf(nil, `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadataList","items":[%s]}`, pods), nil
}

// written counts the objects of that name that have been written, in namespaces with that prefix.
func (h *busyHost) written(prefix, name string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	keys := map[string]bool{}
	for _, key := range h.writes {
		if strings.HasPrefix(key, prefix) && strings.HasSuffix(key, "/"+name) {
			keys[key] = true
		}
	}
	return len(keys)
}

type noObserver struct{}

func (noObserver) Scaled(string, int32, int32) {}
func (noObserver) Paused(string, bool)         {}
func (noObserver) Problem(string, error)       {}

// tenants returns Sets with Gardener's levels.
func (h *busyHost) tenants(prefix string, count int) (sets []*dependent.Set) {
	kcm := deployment("kcm", 1, 0)
	kcm.RestoreOnGiveWay = true
	for i := range count {
		id := types.NamespacedName{Namespace: prefix + strconv.Itoa(i), Name: "a"}
		sets = append(sets, h.Set(id, []dependent.Dependent{kcm, deployment("mcm", 0, 1)}, noObserver{}))
	}
	return sets
}

// inParallel runs work for each Set, until stop is called.
func inParallel(sets []*dependent.Set, work func(*dependent.Set, context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for _, s := range sets {
		wg.Go(func() { work(s, ctx) })
	}
	return func() {
		cancel()
		wg.Wait()
	}
}

// cutOff starts holds whose first node could be marked after left.
func cutOff(sets []*dependent.Set, left time.Duration) (stop func()) {
	hold := dependent.Hold{Since: time.Now(), Deadline: time.Now().Add(left - grace/4), Recheck: grace / 2, Grace: grace}
	return inParallel(sets, func(s *dependent.Set, ctx context.Context) { s.ScaleDown(ctx, hold) })
}

func (h *busyHost) expectWritten(t *testing.T, prefix, name string, least, most int) {
	t.Helper()
	if got := h.written(prefix, name); got < least || got > most {
		t.Errorf("%d of %s in %s* have been written, want %d to %d", got, name, prefix, least, most)
	}
}

func TestSurgeStopsEveryControllerManagerFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBusyHost()
		sets := h.tenants("t", 200)
		stop := cutOff(sets, 15*time.Second)
		time.Sleep(14 * time.Second)
		h.expectWritten(t, "t", "kcm-pod", 200, 200)
		h.expectWritten(t, "t", "mcm", 0, dependent.SurgeAbove)
		time.Sleep(10 * time.Second)
		h.expectWritten(t, "t", "mcm", 200, 200)
		time.Sleep(grace / 2) // This host has no watches, so the completed records are read only at the next check.
		stop()

		own := slices.DeleteFunc(slices.Clone(h.writes), func(key string) bool { return !strings.HasPrefix(key, "t7/") || key == "t7/mcm" })
		if want := []string{"t7/kcm", "t7/kcm-rs", "t7/kcm-pod"}; !slices.Equal(own[:3], want) || strings.Contains(fmt.Sprint(own), "stranger") {
			t.Errorf("one tenant's writes are %q, want %q", own, want)
		}
		if h.mostOpen > 32 {
			t.Errorf("%d requests were in flight at once", h.mostOpen)
		}

		// The rate limit leaves time for one request each, and few more.
		h.writes = nil
		defer inParallel(sets, (*dependent.Set).Restore)()
		time.Sleep(11 * time.Second)
		h.expectWritten(t, "t", "kcm", 200, 200)
		h.expectWritten(t, "t", "mcm", 0, 20)
	})
}

func TestSurgeRecordsControllerManagersInLabels(t *testing.T) {
	const tenants = 50
	// stored counts the Deployments kcm with a text.
	stored := func(h *busyHost, text string) (n int) {
		h.mu.Lock()
		defer h.mu.Unlock()
		for key, deployment := range h.deployments {
			if strings.HasSuffix(key, "/kcm") && strings.Contains(string(deployment), text) {
				n++
			}
		}
		return n
	}
	for name, then := range map[string]func(t *testing.T, h *busyHost, stop func()){
		"and in annotations when it is over": func(t *testing.T, h *busyHost, stop func()) {
			defer stop()
			time.Sleep(grace)
			if complete := stored(h, dependent.ReplicasAnnotation+`":"1"`); complete != tenants || stored(h, dependent.RestoreAnnotation) != tenants {
				t.Errorf("%d have a complete record", complete)
			}
		},
		"and outlasts an operator that replaces the labels": func(t *testing.T, h *busyHost, stop func()) {
			defer stop()
			h.mu.Lock()
			for key, deployment := range h.deployments {
				h.deployments[key] = kubetest.Must(jsonpatch.MergePatch(deployment, []byte(`{"metadata":{"labels":null}}`)))
			}
			h.mu.Unlock()
			time.Sleep(grace)
			if complete := stored(h, dependent.ReplicasAnnotation+`":"1"`); complete != tenants {
				t.Errorf("%d have a complete record", complete)
			}
		},
		"from which the next leader restores them": func(t *testing.T, h *busyHost, stop func()) {
			stop()
			next := h.tenants("t", tenants)
			for _, s := range next {
				if got := s.Inspect(t.Context()); !got.Held || got.Since.IsZero() {
					t.Fatalf("found %+v", got)
				}
			}
			defer inParallel(next, (*dependent.Set).Restore)()
			time.Sleep(grace)
			if running := stored(h, `"replicas":1`); running != tenants {
				t.Errorf("%d are restored", running)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newBusyHost()
				stop := cutOff(h.tenants("t", tenants), 15*time.Second)
				time.Sleep(10 * time.Second)
				if annotated := stored(h, dependent.ReplicasAnnotation); annotated > 0 || stored(h, dependent.BriefLabel) != tenants {
					t.Errorf("%d have annotations during the surge, and %d labels", annotated, stored(h, dependent.BriefLabel))
				}
				then(t, h, stop)
				if left := stored(h, dependent.BriefLabel); left > 0 {
					t.Errorf("%d keep their labels", left)
				}
			})
		})
	}
}

func TestFewHoldsKeepTheirLevels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBusyHost()
		defer cutOff(h.tenants("t", dependent.SurgeAbove), 15*time.Second)()
		time.Sleep(4 * time.Second)
		h.expectWritten(t, "t", "mcm", dependent.SurgeAbove, dependent.SurgeAbove)
		h.expectWritten(t, "t", "kcm", 0, 0)
	})
}

func TestEarliestDeadlineThatCanBeMetGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBusyHost()
		defer cutOff(h.tenants("missed", 300), -time.Second)()
		defer cutOff(h.tenants("later", 300), 19*time.Second)()
		time.Sleep(time.Second / 2)
		defer cutOff(h.tenants("sooner", 100), 6*time.Second)()
		time.Sleep(6 * time.Second)
		h.expectWritten(t, "sooner", "kcm-pod", 100, 100)
		time.Sleep(7 * time.Second)
		h.expectWritten(t, "later", "kcm-pod", 300, 300)
	})
}

func TestRequestsThatHangDoNotStopOtherTenants(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBusyHost()
		h.hangs = func(namespace string) bool { return strings.HasPrefix(namespace, "hangs") }
		defer cutOff(h.tenants("hangs", 50), 14*time.Second)()
		time.Sleep(time.Second)
		defer cutOff(h.tenants("t", 10), 15*time.Second)()
		time.Sleep(5 * time.Second)
		h.expectWritten(t, "t", "kcm-pod", 10, 10)
	})
}

func TestPodsAreLeftToTheHostWithoutPermission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBusyHost()
		h.mayStopPods = false
		stop := cutOff(h.tenants("t", 200), 15*time.Second)
		time.Sleep(14 * time.Second)
		stop()
		h.expectWritten(t, "t", "kcm", 200, 200)
		if h.refused > 100 {
			t.Errorf("it was refused %d times", h.refused)
		}
	})
}
