package drill

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
)

// rateLimits are what a part is tuned to.
var rateLimits = []*v1alpha1.RateLimit{
	nil,
	{},
	{QPS: new(2.0), Burst: new(int64(5))},
	{QPS: new(10.0), Burst: new(int64(1))},
	{QPS: new(500.0), Burst: new(int64(500))},
}

func (e *environment) retune(ctx context.Context, d *random) error {
	p, limit := choose(d, e.parts...), rateLimits[d.IntN(len(rateLimits))]
	if limit == nil {
		e.printf("%s is put back on its flags", p.name)
	} else {
		e.printf("%s is tuned to %v requests a second", p.name, ptr.Deref(limit.QPS, v1alpha1.DefaultQPS))
	}
	throttled := limit != nil && ptr.Deref(limit.QPS, v1alpha1.DefaultQPS) < 10
	if p == e.manager && throttled {
		e.standalone.allowance.setThrottled(true)
	}
	delay, err := p.tune(ctx, limit)
	if err == nil {
		e.retuned(delay)
	}
	if p == e.manager {
		e.standalone.allowance.setThrottled(throttled)
	}
	return err
}

func (e *environment) untune(ctx context.Context) error {
	for _, p := range e.parts {
		if _, err := p.tune(ctx, nil); err != nil {
			return err
		}
	}
	e.standalone.allowance.setThrottled(false)
	return nil
}

// tune returns how long the status took.
func (p *part) tune(ctx context.Context, limit *v1alpha1.RateLimit) (time.Duration, error) {
	manifest, err := json.Marshal(v1alpha1.ControllerReconciler{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "ControllerReconciler"},
		ObjectMeta: metav1.ObjectMeta{Name: p.name},
		// The port has no effect while pprof is off. It makes each spec a new one.
		Spec: v1alpha1.ControllerReconcilerSpec{RateLimit: limit, Pprof: &v1alpha1.Pprof{Port: new(time.Now().UnixMilli()%60_000 + 1)}},
	})
	if err != nil {
		return 0, err
	}
	if err := apply(ctx, p.cluster, manifest); err != nil {
		return 0, err
	}
	written := time.Now()
	err = await(ctx, timeout, p.name+" to apply its tuning", func(ctx context.Context) error {
		var object v1alpha1.ControllerReconciler
		body, err := p.cluster.Client.Discovery().RESTClient().Get().
			AbsPath("/apis", v1alpha1.GroupVersion.String(), v1alpha1.Resource.Resource, p.name).DoRaw(ctx)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(body, &object); err != nil {
			return err
		}
		if s := object.Status; s.ObservedGeneration != object.Generation || !s.Healthy {
			return fmt.Errorf("generation %d has the status %+v", object.Generation, s)
		}
		return nil
	})
	return time.Since(written), err
}
