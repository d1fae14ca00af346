package tuning

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
	"github.com/holdfast-k8s/holdfast/internal/lab/weeds"
)

// objectNames are the names of objects that each cost a part a request.
var objectNames = []string{"a", "b", "c"}

func TestTheOtherPartsAreTuned(t *testing.T) {
	t.Parallel()
	shared := newRig(labtest.Start(t, lab.ClusterOptions{}))
	shared.InstallCRDs()
	t.Run("server-side apply can empty a setting", func(t *testing.T) { testServerSideApplyCanEmptyASetting(newRig(shared.For(t))) })
	shared.Must(gatewayapi.InstallCRDs(t.Context(), shared.Cluster, "gatewayclasses"))
	shared.Must(vpa.InstallCRDs(t.Context(), shared.Cluster))
	weederConfig := labtest.WriteFile(shared, []byte("servicesAndDependantSelectors: {etcd: {podSelectors: [{}]}}"))

	for command, c := range map[string]struct {
		args []string
		work func(*rig) (done labtest.Check)
	}{
		"weeder": {[]string{"--config-file=" + weederConfig}, (*rig).crashLoop},
		"gateway": {nil, func(r *rig) labtest.Check {
			return r.expectStatuses("gateway.networking.k8s.io/v1", "GatewayClass", "gatewayclasses", "{controllerName: holdfast.dev/gateway}", `"reason":"Accepted"`)
		}},
		"recommender": {[]string{"--recommender-interval=250ms"}, func(r *rig) labtest.Check {
			return r.expectStatuses("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "verticalpodautoscalers",
				"{recommenders: [{name: holdfast}], targetRef: {apiVersion: apps/v1, kind: Deployment, name: none}}", `"type":"RecommendationProvided"`)
		}},
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			r, part := newRig(shared.For(t)), "holdfast-"+command
			r.StartReplica(command, r.Cluster.Admin, c.args...)
			addr := r.FreeAddr()
			r.tune(part, strings.Replace(pprofAt(addr), "{", "{rateLimit: {qps: 0.01, burst: 1}, ", 1))
			r.Eventually("the setting", r.reports(part), profiles(addr, command))

			done := c.work(r)
			labtest.Throughout(t, 3*time.Second, "the work to wait for the bucket", func(ctx context.Context) error {
				return labtest.Expect(nil, done(ctx) != nil, "it is done")
			})
			r.Must(r.objects.Delete(t.Context(), part, metav1.DeleteOptions{}))
			r.Eventually("the work, at the flags' rate", done, closed(addr))
		})
	}
}

func (r *rig) crashLoop() (weeded labtest.Check) {
	workload := weeds.Workload{Client: r.Cluster.Client, Namespace: metav1.NamespaceDefault}
	for _, name := range objectNames {
		r.Must(workload.CreatePod(r.Context(), name, nil, weeds.CrashLooping))
	}
	r.Must(workload.SetReady(r.Context(), "etcd", true))
	return func(ctx context.Context) error {
		left, err := workload.Pods(ctx)
		if len(left) > 0 {
			return fmt.Errorf("the pods %q are left", left)
		}
		return err
	}
}

// expectStatuses creates objects, and returns a check that each has got the text.
func (r *rig) expectStatuses(apiVersion, kind, resource, spec, text string) labtest.Check {
	for _, name := range objectNames {
		r.Apply("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: %s}", apiVersion, kind, name, spec)
	}
	return func(ctx context.Context) error {
		list, err := r.Get(ctx, "/apis/"+apiVersion+"/"+resource)
		n := strings.Count(list, text)
		return labtest.Expect(err, n == len(objectNames), "%d objects have %s", n, text)
	}
}

func testServerSideApplyCanEmptyASetting(r *rig) {
	r.tune(prober, "{rateLimit: {qps: 1, burst: 2}, pprof: {port: 3}}")
	r.tune(prober, "{rateLimit: {}, pprof: {}}")
	object, err := r.get(r.Context(), prober)
	r.Must(err)
	if limit := object.Spec.RateLimit; limit == nil || limit.QPS != nil || limit.Burst != nil {
		r.Errorf("the rate limit is %+v, want the defaults", limit)
	}

	r.tune(prober, "{}")
	object, err = r.get(r.Context(), prober)
	r.Must(err)
	if object.Spec.RateLimit != nil || object.Spec.Pprof != nil {
		r.Errorf("the spec is %+v, want an empty one", object.Spec)
	}
}
