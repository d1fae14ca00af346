package main

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

func TestAPodThatIsReplacedStopsNothing(t *testing.T) {
	p := newManagerPods()
	observe := func(name, uid string, deleted *metav1.Time, second int64) {
		p.observe(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, UID: types.UID(uid), DeletionTimestamp: deleted}}, time.Unix(second, 0))
	}
	observe(host.ClusterAutoscaler, "other", nil, 0)
	observe(host.ControllerManager, "first", nil, 0)
	observe(host.ControllerManager, "first", new(metav1.Now()), 1)
	observe(host.ControllerManager, "second", nil, 2)
	if got := p.stopped(); len(got) > 0 {
		t.Errorf("stopped at %v, though a pod runs", got)
	}
	observe(host.ControllerManager, "second", new(metav1.Now()), 3)
	observe(host.ControllerManager, "second", new(metav1.Now()), 4)
	if got := p.stopped(); len(got) != 1 || got[0].Unix() != 3 {
		t.Errorf("stopped at %v, want the deletion of the second pod", got)
	}
}

func TestALeaseThatIsNotRenewedIsLost(t *testing.T) {
	var w leaseWatch
	now := time.Now()
	for _, ago := range []int{40, 32, 20, 12} {
		w.observe(&coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(15))}}, now.Add(-time.Duration(ago)*time.Second))
	}
	if got := w.lost(); got != 2 {
		t.Errorf("lost %d times, want once in between and once at the end", got)
	}
}
