package tuning

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestALimitOutlastsAnOutageButNotItsPermission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list := new(v1alpha1.ControllerReconcilerList)
		if err := yaml.Unmarshal([]byte(`items: [{metadata: {name: part}, spec: {rateLimit: {qps: 7, burst: 7}}}]`), list); err != nil {
			t.Fatal(err)
		}
		var failure atomic.Pointer[error]
		failure.Store(new(error))
		tuner, err := New("part", kubetest.Server(func(r *http.Request) (runtime.Object, error) {
			if r.Method != http.MethodGet || r.URL.Query().Has("watch") {
				return nil, errors.New("only lists are answered")
			}
			return list, *failure.Load()
		}).Config(), Log{})
		if err != nil {
			t.Fatal(err)
		}
		defer tuner.Start(t.Context())()
		limiter := tuner.Limiter(&rest.Config{QPS: 50})
		forbidden := apierrors.NewForbidden(v1alpha1.Resource.GroupResource(), "part", nil)
		for _, step := range []struct {
			failure error
			length  time.Duration
			qps     float32
		}{
			{nil, time.Second, 7},
			{errors.New("no answer"), time.Minute, 7},
			{forbidden, 3 * time.Second, 7}, // as from an API server that is starting
			{forbidden, time.Minute, 50},
			{nil, time.Minute, 7},
		} {
			failure.Store(&step.failure)
			if time.Sleep(step.length); limiter.QPS() != step.qps {
				t.Fatalf("after %v of %v the limit is %v, want %v", step.length, step.failure, limiter.QPS(), step.qps)
			}
		}
	})
}
