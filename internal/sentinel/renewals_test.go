package sentinel

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
)

func renew(r *renewals, namespace, holder string, now time.Time) {
	old := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "a"}}
	renewed := old.DeepCopy()
	renewed.Spec = coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &metav1.MicroTime{Time: now}}
	r.observe(informer.Change[*coordinationv1.Lease]{Old: old, New: renewed}, now)
}

func TestCachesAreCurrentOnlyWhileRenewalsArrive(t *testing.T) {
	r, now := newRenewals(10*time.Second, "holdfast"), time.Unix(1e9, 0)
	for i, step := range []struct {
		after            time.Duration
		renewal, current bool
	}{
		{0, false, false},
		{0, true, false},
		{time.Second, true, true},
		{9 * time.Second, false, true},
		{2 * time.Second, false, false},
		{time.Hour, true, false}, // the first of those that were missed
		{time.Second, false, true},
	} {
		if now = now.Add(step.after); step.renewal {
			renew(r, "holdfast", "writer", now)
		}
		if r.current(now) != step.current {
			t.Errorf("step %d: current is %v", i, !step.current)
		}
	}
}

func TestOnlyALiveControllerManagerOfHoldfastTakesTheHold(t *testing.T) {
	r, now := newRenewals(10*time.Second, "holdfast"), time.Unix(1e9, 0)
	renew(r, "kube-system", "master_0a1b", now)
	renew(r, "kube-node-lease", "worker-holdfast", now)
	renew(r, "tenant", "app-holdfast", now)
	if r.managerHolds(now) {
		t.Error("it stands down for a stock controller manager, a node or a tenant")
	}
	renew(r, "kube-system", "master_0a1b-holdfast", now)
	if !r.managerHolds(now.Add(20*time.Second)) || r.managerHolds(now.Add(40*time.Second)) {
		t.Error("it must stand down through an election, and not for much longer")
	}
}
