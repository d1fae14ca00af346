package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAKindThatIsForbiddenIsNotTakenForAbsent(t *testing.T) {
	testUnreadyWhile(t, func(name string) int {
		if name == "httproutes" {
			return http.StatusForbidden
		}
		return withoutKinds(name)
	})
}

func TestAServerThatFindsNothingIsNotTakenForAnEmptyCluster(t *testing.T) {
	testUnreadyWhile(t, func(string) int { return http.StatusNotFound })
}

// withoutKinds is how an API server that has none of the kinds answers for a path's last segment.
func withoutKinds(name string) int {
	if name == "version" {
		return http.StatusOK
	}
	return http.StatusNotFound
}

func testUnreadyWhile(t *testing.T, faulty func(name string) int) {
	var repaired atomic.Bool
	var refusals atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		if repaired.Load() {
			w.WriteHeader(withoutKinds(name))
			return
		}
		if name == "httproutes" {
			refusals.Add(1)
		}
		w.WriteHeader(faulty(name))
	}))
	defer server.Close()

	g, err := New(Options{Runtime: daemon.Runtime{Cluster: &rest.Config{Host: server.URL, QPS: -1}, Elector: election.Unopposed(types.NamespacedName{})}})
	labtest.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := make(chan error, 1)
	go func() { stopped <- g.Run(ctx) }()

	labtest.Eventually(t, "a second attempt", func(context.Context) error {
		if n := refusals.Load(); n < 2 {
			return fmt.Errorf("it was refused %d times", n)
		}
		return nil
	})
	if g.Ready() {
		t.Error("it is ready without having read the routes")
	}

	repaired.Store(true)
	labtest.Eventually(t, "readiness", func(context.Context) error {
		if !g.Ready() {
			return errors.New("it is not ready")
		}
		return nil
	})
	stop()
	labtest.Must(t, <-stopped)
	if g.Ready() {
		t.Error("it is still ready after it has stopped")
	}
}

func TestOnlyChangesThatMatterMakeAGraphStale(t *testing.T) {
	policy := &v1alpha1.LBPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "apps"}}
	policy.Spec.TargetRef = v1alpha1.TargetReference{Kind: "Service", Name: "web"}
	g := new(graph.Builder).Build(graph.Objects{Policies: []*v1alpha1.LBPolicy{policy}})
	service := func(name string) graph.Ref {
		return graph.RefTo(graph.KindService, &metav1.ObjectMeta{Namespace: "apps", Name: name})
	}

	c := newChanges()
	for ref, want := range map[graph.Ref]bool{service("web"): true, service("other"): false, everything: true} {
		c.add(ref)
		if got := c.take(g); got != want {
			t.Errorf("after a change of %q, stale is %v", ref, got)
		}
		if c.take(g) {
			t.Errorf("the change of %q was taken twice", ref)
		}
	}
}
