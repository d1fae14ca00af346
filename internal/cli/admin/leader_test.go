package admin

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestANewLeaseHasNoTimeOfRenewal(t *testing.T) {
	got := leaderOf([]coordinationv1.Lease{{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b"}}}, time.Now())
	if want := "no prober is acting: none has taken the Lease a/b yet"; got.State != Absent || got.Why != want {
		t.Errorf("got %s, %q; want %q", got.State, got.Why, want)
	}
}
