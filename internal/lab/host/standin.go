package host

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const retryDelay = 250 * time.Millisecond

// startStandIn gives each Deployment a follower, so that a slow one delays no other.
func (h *Host) startStandIn() error {
	return h.Lab().GoLogged(h.Name+"-deployments", func(ctx context.Context) {
		var wg sync.WaitGroup
		defer wg.Wait()
		var deployments *informer.Informer[*appsv1.Deployment]
		followers := map[cache.ObjectName]*follower{}
		changed := func(c informer.Change[*appsv1.Deployment]) {
			name := cache.MetaObjectToName(cmp.Or(c.New, c.Old))
			if followers[name] == nil {
				f := &follower{host: h, name: name, deployments: deployments, woken: worker.NewSignal()}
				followers[name] = f
				wg.Go(func() { f.run(ctx) })
			}
			followers[name].woken.Send()
		}
		deployments = informer.New(informer.Source(h.Client.AppsV1().Deployments(""), "", ""), &appsv1.Deployment{},
			func(d *appsv1.Deployment) *appsv1.Deployment { return d }, informer.Options[*appsv1.Deployment]{Changed: changed})
		deployments.Run(ctx)
	})
}

// A follower makes one Deployment's status follow its spec.
type follower struct {
	host        *Host
	name        cache.ObjectName
	deployments *informer.Informer[*appsv1.Deployment]
	woken       worker.Signal

	wanted      int32
	wantedSince time.Time
	running     int32
	replica     *replica // stands for all that are running; nil if none is
}

func (f *follower) run(ctx context.Context) {
	defer f.stop()
	w := f.host.workload(f.name.Namespace, f.name.Name)
	for {
		pace, repaced := w.currentPace()
		again, err := f.sync(ctx, w, pace)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Could not follow a Deployment", "deployment", f.name)
			again = retryDelay
		}
		var exited <-chan struct{}
		if f.replica != nil {
			exited = f.replica.exited
		}
		select {
		case <-ctx.Done():
			return
		case <-exited:
			f.stop()
		case <-f.woken:
		case <-repaced:
		case <-time.After(again):
		}
	}
}

// sync takes the step that is due, and returns how long it is until the next.
func (f *follower) sync(ctx context.Context, w *workload, pace Pace) (_ time.Duration, err error) {
	deployment, found := f.deployments.Get(f.name)
	if !found {
		f.wanted = 0
		f.stop()
		return Never, nil
	}
	if *deployment.Spec.Replicas != f.wanted {
		f.wanted, f.wantedSince = *deployment.Spec.Replicas, time.Now()
	}

	delay := pace.Stop
	if f.wanted > f.running {
		delay = pace.Start
	}
	if left := delay - time.Since(f.wantedSince); left > 0 {
		return left, f.report(ctx, deployment)
	}
	if f.wanted == 0 {
		f.stop()
	} else if f.replica == nil {
		if f.replica, err = w.start(ctx); err != nil {
			return 0, err
		}
	}
	f.running = f.wanted
	return Never, f.report(ctx, deployment)
}

func (f *follower) stop() {
	if f.replica != nil {
		f.replica.stop()
	}
	f.replica, f.running = nil, 0
}

// report patches, because the cache may be behind the follower's own writes.
func (f *follower) report(ctx context.Context, d *appsv1.Deployment) error {
	replicas := max(f.wanted, f.running)
	if s := d.Status; s.ObservedGeneration == d.Generation && s.Replicas == replicas && s.ReadyReplicas == f.running {
		return nil
	}
	patch := fmt.Appendf(nil,
		`{"status":{"observedGeneration":%d,"replicas":%d,"updatedReplicas":%[2]d,"readyReplicas":%d,"availableReplicas":%[3]d}}`,
		d.Generation, replicas, f.running)
	_, err := f.host.Client.AppsV1().Deployments(d.Namespace).Patch(ctx, d.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
