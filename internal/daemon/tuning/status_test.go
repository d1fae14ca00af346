package tuning

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
)

var errBusy = errors.New("the port is busy")

// A sharedStatus is one object, and the replicas that write its status.
type sharedStatus struct {
	t        *testing.T
	object   v1alpha1.ControllerReconciler
	now      time.Time
	invalid  []string
	failures map[*statusBuilder]error
}

func newSharedStatus(t *testing.T, failures map[*statusBuilder]error) *sharedStatus {
	return &sharedStatus{t: t, now: time.Date(2027, 1, 2, 3, 4, 0, 0, time.UTC), failures: failures}
}

// pass lets the replicas write each second, until they agree.
func (b *sharedStatus) pass(d time.Duration) {
	b.t.Helper()
	for end := b.now.Add(d); b.now.Before(end); b.now = b.now.Add(time.Second) {
		for round := range 3 {
			for l, failure := range b.failures {
				before := b.object.Status.Errors
				b.object.Status = l.status(result{&b.object, b.invalid, failure}, b.now)
				if round == 2 && !slices.Equal(before, b.object.Status.Errors) {
					b.t.Fatalf("the replicas go on writing: %q, then %q", before, b.object.Status.Errors)
				}
			}
		}
	}
}

func (b *sharedStatus) want(errs ...string) {
	b.t.Helper()
	s := b.object.Status
	if ok := len(errs) == 0; !slices.Equal(s.Errors, errs) || s.Healthy != ok || (s.Phase == v1alpha1.PhaseApplied) != ok {
		b.t.Fatalf("the status is %+v, want the errors %q", s, errs)
	}
}

func TestAHealthyReplicaHidesNoFailure(t *testing.T) {
	a, z := newStatusBuilder("a/1"), newStatusBuilder("z/1")
	b := newSharedStatus(t, map[*statusBuilder]error{a: errBusy, z: errBusy, newStatusBuilder("healthy/1"): nil})
	b.invalid = []string{"a bad value"}
	b.pass(2 * time.Minute)
	b.want("a bad value", "replica a/1: the port is busy (as of 2027-01-02T03:05:50Z)", "replica z/1: the port is busy (as of 2027-01-02T03:05:50Z)")

	b.invalid, b.failures[a], b.failures[z] = nil, nil, nil
	b.pass(time.Second)
	b.want()
}

func TestTheFailureOfADeadReplicaExpires(t *testing.T) {
	doomed := newStatusBuilder("a/1")
	b := newSharedStatus(t, map[*statusBuilder]error{doomed: errBusy, newStatusBuilder("b/1"): nil})
	b.pass(time.Second)
	delete(b.failures, doomed)
	b.pass(lineLifetime - time.Second)
	b.want("replica a/1: the port is busy (as of 2027-01-02T03:04:00Z)")
	b.pass(time.Second)
	b.want()
}

func TestARestartedReplicaWithdrawsItsFailure(t *testing.T) {
	b := newSharedStatus(t, map[*statusBuilder]error{newStatusBuilder("a/1"): errBusy})
	b.pass(time.Second)
	b.failures = map[*statusBuilder]error{newStatusBuilder("a/1"): nil}
	b.pass(time.Second)
	b.want()
}
