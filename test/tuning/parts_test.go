package tuning

import (
	"bytes"
	"context"
	"errors"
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

// chores are the names of objects that each cost a part a request.
var chores = []string{"a", "b", "c"}

func TestTheOtherPartsAreTuned(t *testing.T) {
	t.Parallel()
	shared := startRig(t, lab.ClusterOptions{})
	shared.installCRDs()
	shared.must(gatewayapi.InstallCRDs(t.Context(), shared.cluster, "gatewayclasses"))
	shared.must(vpa.InstallCRDs(t.Context(), shared.cluster))
	weederConfig := shared.file("weeder.yaml", []byte("servicesAndDependantSelectors: {etcd: {podSelectors: [{}]}}"))

	for command, c := range map[string]struct {
		args []string
		work func(*rig) (done check)
	}{
		"weeder": {[]string{"--config-file=" + weederConfig}, (*rig).crashLoop},
		"gateway": {nil, func(r *rig) check {
			return r.expectStatuses("gateway.networking.k8s.io/v1", "GatewayClass", "gatewayclasses", "{controllerName: holdfast.dev/gateway}", `"reason":"Accepted"`)
		}},
		"recommender": {[]string{"--recommender-interval=250ms"}, func(r *rig) check {
			return r.expectStatuses("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "verticalpodautoscalers",
				"{recommenders: [{name: holdfast}], targetRef: {apiVersion: apps/v1, kind: Deployment, name: none}}", `"type":"RecommendationProvided"`)
		}},
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			r, part := newRig(t, shared.cluster), "holdfast-"+command
			r.start(r.cluster.Admin, append([]string{command}, c.args...)...)
			addr := r.addr()
			r.tune(part, strings.Replace(pprofAt(addr), "{", "{rateLimit: {qps: 0.01, burst: 1}, ", 1))
			r.await("the setting", r.reports(part), profiles(addr, command))

			done := c.work(r)
			labtest.Throughout(t, 3*time.Second, "the work to wait for the bucket", func(ctx context.Context) error {
				if done(ctx) == nil {
					return errors.New("it is done")
				}
				return nil
			})
			r.must(r.objects.Delete(t.Context(), part, metav1.DeleteOptions{}))
			r.await("the work, at the flags' rate", done, closed(addr))
		})
	}
}

func (r *rig) crashLoop() (weeded check) {
	bed := weeds.Bed{Client: r.cluster.Client, Namespace: metav1.NamespaceDefault}
	for _, name := range chores {
		r.must(bed.Plant(r.Context(), name, nil, weeds.CrashLooping))
	}
	r.must(bed.SetReady(r.Context(), "etcd", true))
	return func(ctx context.Context) error {
		left, err := bed.Pods(ctx)
		if len(left) > 0 {
			return fmt.Errorf("the pods %q are left", left)
		}
		return err
	}
}

// expectStatuses creates objects, and returns a check that each has got the text.
func (r *rig) expectStatuses(apiVersion, kind, resource, spec, text string) check {
	for _, name := range chores {
		r.must(r.cluster.Apply(r.Context(), fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: %s}", apiVersion, kind, name, spec)))
	}
	return func(ctx context.Context) error {
		list, err := r.cluster.Client.Discovery().RESTClient().Get().AbsPath("/apis", apiVersion, resource).DoRaw(ctx)
		if n := bytes.Count(list, []byte(text)); err == nil && n != len(chores) {
			return fmt.Errorf("%d objects have %s", n, text)
		}
		return err
	}
}
