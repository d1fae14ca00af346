package drill

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
	"github.com/holdfast-k8s/holdfast/internal/lab/weeds"
)

const weederConfig = `servicesAndDependantSelectors: {etcd: {podSelectors: [{matchLabels: {needs: etcd}}]}}`

// crashPod has one of two pods crash-loop while their Service is away, and returns
// when the weeder has deleted that one alone.
func (e *environment) crashPod(ctx context.Context, _ *random) error {
	workload := weeds.Workload{Client: e.host.Client, Namespace: namespace}
	ensurePod := func(name string, state weeds.State) func(context.Context) error {
		return func(ctx context.Context) error {
			err := workload.CreatePod(ctx, name, map[string]string{"needs": "etcd"}, state)
			if apierrors.IsAlreadyExists(err) {
				return workload.SetState(ctx, name, state)
			}
			return err
		}
	}
	e.printf("%s: a pod crash-loops until its Service is back", e.host.Name)
	for _, step := range []func(context.Context) error{
		func(ctx context.Context) error { return workload.SetReady(ctx, "etcd", false) },
		ensurePod("sound", weeds.Running),
		ensurePod("crashing", weeds.CrashLooping),
		func(ctx context.Context) error { return workload.SetReady(ctx, "etcd", true) },
		func(ctx context.Context) error {
			pods, err := workload.Pods(ctx)
			if err == nil && !slices.Equal(pods, []string{"sound"}) {
				return fmt.Errorf("the pods are %q", pods)
			}
			return err
		},
	} {
		if err := await(ctx, timeout, "the weeder", step); err != nil {
			return err
		}
	}
	e.count(weedings)
	return nil
}

// The least that a web pod uses. It is well over the recommender's floors.
const leastMillicores, leastBytes = 200, 1 << 30

// wanderingUsage goes up to twice the least, and back, in some minutes.
func wanderingUsage() podmetrics.Usage {
	factor := 1.5 + math.Sin(float64(time.Now().Unix())/60)/2
	return podmetrics.Usage{Millicores: int64(factor * leastMillicores), Bytes: int64(factor * leastBytes)}
}

// checkRecommendation fails if the recommender has withdrawn its advice, or taken a
// gap in the metrics for idleness.
func (e *environment) checkRecommendation(ctx context.Context) error {
	object, err := vpa.Get(ctx, e.standalone.Cluster, metav1.NamespaceDefault, web.Name)
	if err != nil {
		return unreadable{err}
	}
	r := object.Status.Recommendation
	if r == nil || len(r.ContainerRecommendations) != 1 {
		return errors.New("the web pods have no recommendation")
	}
	if target := r.ContainerRecommendations[0].Target; target.Cpu().MilliValue() < leastMillicores || target.Memory().Value() < leastBytes {
		return fmt.Errorf("the recommendation of %v CPU and %v of memory is under any usage", target.Cpu(), target.Memory())
	}
	return nil
}
