package drill

import (
	"context"
	"fmt"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

// dependents are the hosted tenant's Deployments, and what is expected of them.
type dependents struct {
	client appsv1client.DeploymentInterface

	mu sync.Mutex // held across a list, so that it is judged by the rules of its time
	expected
}

type expected struct {
	counts map[string]int32
	// generations is nil from a meltdown until the restoration. At other times
	// nothing may be written, and a generation shows even the briefest change.
	generations map[string]int64
}

func newDependents(client appsv1client.DeploymentInterface) *dependents {
	return &dependents{client: client, expected: expected{
		counts: map[string]int32{host.ControllerManager: 1, host.MachineControllerManager: 1, host.ClusterAutoscaler: 1},
	}}
}

func (e expected) judge(list []appsv1.Deployment) error {
	for _, d := range list {
		switch n := *d.Spec.Replicas; {
		case e.generations != nil && d.Generation != e.generations[d.Name]:
			return fmt.Errorf("%s was changed without cause: it has %d replicas and the annotations %v", d.Name, n, d.Annotations)
		case n != 0 && n != e.counts[d.Name]:
			return fmt.Errorf("%s was scaled to %d, but its count is %d", d.Name, n, e.counts[d.Name])
		}
	}
	return nil
}

func (d *dependents) inspect(ctx context.Context, f func([]appsv1.Deployment) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	list, err := d.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return unreadable{err}
	}
	return f(list.Items)
}

func (d *dependents) checkUntouched(ctx context.Context) error {
	return d.inspect(ctx, func(list []appsv1.Deployment) error { return d.judge(list) })
}

// expectHold allows lowering, after it has given one dependent a new count.
func (d *dependents) expectHold(ctx context.Context, count int32) error {
	return d.inspect(ctx, func(list []appsv1.Deployment) error {
		if err := d.judge(list); err != nil {
			return err
		}
		d.generations, d.counts[host.MachineControllerManager] = nil, count
		patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, count)
		_, err := d.client.Patch(ctx, host.MachineControllerManager, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

func (d *dependents) checkStopped(ctx context.Context) error { return d.checkStoppedBut(ctx, "") }

func (d *dependents) checkStoppedBut(ctx context.Context, name string) error {
	return d.inspect(ctx, func(list []appsv1.Deployment) error {
		for _, item := range list {
			if item.Name != name && (*item.Spec.Replicas > 0 || item.Status.ReadyReplicas > 0) {
				return fmt.Errorf("%s is running", item.Name)
			}
		}
		return nil
	})
}

// checkRestored forbids further changes once it has passed.
func (d *dependents) checkRestored(ctx context.Context) error {
	return d.inspect(ctx, func(list []appsv1.Deployment) error {
		generations := map[string]int64{}
		for _, item := range list {
			if want := d.counts[item.Name]; *item.Spec.Replicas != want || item.Status.ReadyReplicas != want || len(item.Annotations) > 0 {
				return fmt.Errorf("%s has %d ready replicas of %d, and the annotations %v", item.Name, item.Status.ReadyReplicas, want, item.Annotations)
			}
			generations[item.Name] = item.Generation
		}
		d.generations = generations
		return nil
	})
}
