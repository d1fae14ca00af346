package tuning

import (
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

func TestServerSideApplyCanEmptyASetting(t *testing.T) {
	t.Parallel()
	r := startRig(t, lab.ClusterOptions{})
	r.installCRDs()
	r.tune(prober, "{rateLimit: {qps: 1, burst: 2}, pprof: {port: 3}}")
	r.tune(prober, "{rateLimit: {}, pprof: {}}")
	object, err := r.get(t.Context(), prober)
	r.must(err)
	if limit := object.Spec.RateLimit; limit == nil || limit.QPS != nil || limit.Burst != nil {
		t.Errorf("the rate limit is %+v, want the defaults", limit)
	}

	r.tune(prober, "{}")
	object, err = r.get(t.Context(), prober)
	r.must(err)
	if object.Spec.RateLimit != nil || object.Spec.Pprof != nil {
		t.Errorf("the spec is %+v, want an empty one", object.Spec)
	}
}
