package prober

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

const second = time.Second

func TestShortRuns(t *testing.T) {
	// begin waits for the first run of a hold.
	begin := func(r *rig) {
		r.Helper()
		r.hold()
		r.expect(partialTimeout - 4*second)
		r.await(4*second, "kcm=2", "ShortRun")
	}
	// lasts checks that the run which has just begun ends at d, or up to slack sooner.
	lasts := func(r *rig, d, slack time.Duration) {
		r.Helper()
		r.expect(d - slack)
		r.await(slack, "kcm=0")
	}
	for name, test := range map[string]func(*rig){
		"with Gardener's RBAC, once in each partial timeout": func(r *rig) {
			begin(r)
			r.expectMetric("tenant_short_run", 1)
			if got := r.reported(); !got.ShortRun || !got.Held || got.State != string(hold.StateHolding) {
				r.Errorf("reported %+v", got)
			}
			lasts(r, grace*3/4, second)
			r.expectMetric("tenant_short_run", 0)
			r.expect(partialTimeout - grace*3/4 - second)
			r.await(2*second, "kcm=2", "ShortRun")
			lasts(r, grace*3/4, second)
			r.expectMetric("tenant_short_runs_total", 2)

			r.silence(0)
			r.expect(2*time.Minute, "kcm=2", "mcm=2")
			if left := r.deployment("kcm").Annotations; len(left) > 0 {
				r.Errorf("kcm still has %v", left)
			}
		},
		"only for a pending request, and timed from the Lease": func(r *rig) {
			r.mayList = true
			r.hold()
			r.expect(time.Hour)
			r.change(func() { r.pending, r.leadsAfter = true, 45*second })
			r.await(grace/2, "kcm=2", "ShortRun")
			lasts(r, 45*second+grace/2, 3*second)
		},
		"a Lease from before the hold times nothing": func(r *rig) {
			r.mayList, r.pending, r.leadsAfter, r.renewedAt = true, true, time.Hour, time.Now().Add(-time.Hour)
			begin(r)
			lasts(r, grace*3/4, second)
		},
		"blindness is no reason to think that the Lease is not taken": func(r *rig) {
			r.mayList, r.pending = true, true
			r.hold()
			r.change(func() { r.leadsAfter = time.Hour })
			r.await(partialTimeout+second, "kcm=2", "ShortRun")
			r.change(func() { r.readErr = errors.New("connection refused") })
			r.await(grace*3/4, "kcm=0")
		},
		"while blind, without a request": func(r *rig) {
			r.mayList = true
			r.hold()
			r.expect(time.Minute)
			r.change(func() { r.readErr = errors.New("connection refused") })
			r.await(partialTimeout, "kcm=2", "ShortRun")
			lasts(r, grace*3/4, second)
		},
		"the kubelets return in it": func(r *rig) {
			begin(r)
			r.silence(0)
			r.expect(2*time.Minute, "mcm=2")
		},
		"a blind new leader ends it, and does not repeat it": func(r *rig) {
			begin(r)
			r.crash()
			r.expect(second)
			r.change(func() { r.readErr = errors.New("connection refused") })
			r.start()
			r.expect(0, "kcm=0")
			r.change(func() { r.readErr = nil })
			r.expect(partialTimeout - 10*second)
			r.await(10*second, "kcm=2", "ShortRun")
		},
		"a prober that is told to stop ends it": func(r *rig) {
			begin(r)
			r.stop()
			r.expect(0, "kcm=0")
		},
		"a planned hold ends it, and has none": func(r *rig) {
			begin(r)
			r.host.Put(fmt.Sprintf(`{apiVersion: v1, kind: Secret, data: {kubeconfig: eA==}, metadata: {namespace: ns, name: s,
				labels: {holdfast.dev/tenant: a}, annotations: {%s: %q}}}`, tenant.HoldUntilAnnotation, time.Now().Add(2*time.Hour).Format(time.RFC3339)))
			r.expect(second, "kcm=0")
			r.expect(time.Hour)
		},
	} {
		t.Run(name, func(t *testing.T) { withRig(t, test) })
	}
}

func TestGivingWay(t *testing.T) {
	for name, test := range map[string]func(*rig){
		"the nodes were marked before the prober came, and then one more falls silent": func(r *rig) {
			r.silence(4)
			time.Sleep(grace)
			r.mark(4)
			r.start()
			r.expect(time.Minute, "mcm=0")
			r.expectMetric("tenant_marked_nodes", 4)
			r.silence(5)
			r.await(grace*3/4-hold.DefaultRenewal, "kcm=0")
		},
		"the controller manager was scaled down too late": func(r *rig) {
			r.hold()
			r.mark(5)
			r.await(grace+hold.DefaultRenewal, "kcm=2")
			r.expect(time.Hour)
			if got := r.reported(); got.State != string(hold.StateGaveWay) || got.Marked != 5 {
				r.Errorf("reported %+v", got)
			}
		},
		"the token expires": func(r *rig) {
			r.hold()
			_, refused := tenant.NewClient(tenant.Access{})
			r.change(func() { r.readErr = refused })
			r.expect(partialTimeout - 4*second)
			time.Sleep(2 * grace)
			if *r.deployment("kcm").Spec.Replicas != 2 {
				r.Error("kcm does not run")
			}
			r.expect(time.Hour, "kcm=2", "ShortRun")
			r.expectMetric("tenant_held", 1)
		},
		"too few nodes die for a hold": func(r *rig) {
			r.start()
			r.silence(1)
			r.expect(grace)
			r.mark(1)
			r.expect(2 * grace)
			if got := r.reported(); got.Held || got.Marked != 1 {
				r.Errorf("reported %+v", got)
			}
		},
		"later levels wait for the nodes to be Ready": func(r *rig) {
			r.hold()
			r.mark(5)
			r.await(grace+hold.DefaultRenewal, "kcm=2")
			r.silence(0)
			r.expect(50 * second)
			r.mark(0)
			r.expect(grace, "mcm=2")
		},
	} {
		t.Run(name, func(t *testing.T) { withRig(t, test) })
	}
}

func TestSecretDeletedDuringAHold(t *testing.T) {
	// shoot makes the tenant Gardener's, named ns.
	shoot := func(r *rig, spec string) {
		r.change(func() { r.gardener = true })
		r.host.Put(`{apiVersion: v1, kind: Secret, metadata: {namespace: ns, name: s}, data: {kubeconfig: eA==}}`)
		r.host.Put(`{apiVersion: extensions.gardener.cloud/v1alpha1, kind: Cluster, metadata: {name: ns}, spec: {shoot:
			{spec: {provider: {workers: [{name: w}]}, ` + spec + `}, status: {lastOperation: {type: Reconcile}}}}}`)
	}
	// restoredInTime deletes the Secret of a hold that has just begun. The first short run is
	// due just as the hold ends, and becomes the restore.
	restoredInTime := func(r *rig) {
		r.Helper()
		r.expect(10 * second)
		r.host.Delete(rigSecret)
		r.expect(partialTimeout - 14*second)
		r.expect(13*second, "kcm=2", "ShortRun")
		r.expectMetric("tenant_held", 1)
		r.expect(2*second, "mcm=2")
		r.expect(time.Hour)
	}
	for name, test := range map[string]func(*rig){
		"an enrolled tenant": func(r *rig) {
			r.hold()
			restoredInTime(r)
			if got := r.reported(); got.Name != "" {
				r.Errorf("still reported: %+v", got)
			}
		},
		"a Shoot": func(r *rig) {
			r.host.Delete(rigSecret)
			shoot(r, "")
			r.hold()
			restoredInTime(r)
			r.expectMetric("tenant_held", 0)
		},
		"a Shoot that hibernates": func(r *rig) {
			r.host.Delete(rigSecret)
			shoot(r, "")
			r.hold()
			shoot(r, "hibernation: {enabled: true}")
			r.host.Delete(rigSecret)
			r.expect(time.Hour)
		},
		"a Shoot whose Cluster has gone, also after a restart": func(r *rig) {
			r.host.Delete(rigSecret)
			shoot(r, "")
			r.hold()
			r.host.Delete(rigSecret)
			r.host.Delete(`{apiVersion: extensions.gardener.cloud/v1alpha1, kind: Cluster, metadata: {name: ns}}`)
			r.expect(time.Hour)
			r.crash()
			r.start()
			r.expect(time.Hour)
		},
		"it comes back in time": func(r *rig) {
			r.mayList = true
			r.hold()
			r.host.Delete(rigSecret)
			r.expect(time.Minute)
			r.host.Put(rigSecret)
			r.expect(time.Hour)
			r.expectMetric("tenant_held", 1)
		},
		"the prober restarts": func(r *rig) {
			r.hold()
			r.host.Delete(rigSecret)
			r.expect(time.Minute)
			r.crash()
			r.start()
			r.expect(partialTimeout - time.Minute - 10*second)
			r.expectMetric("tenant_held", 1)
			r.expect(grace, "kcm=2", "mcm=2")
		},
	} {
		t.Run(name, func(t *testing.T) { withRig(t, test) })
	}
}

// The annotations are those that the first release stored.
func TestHoldOfAnEarlierVersionIsTakenOver(t *testing.T) {
	withRig(t, func(r *rig) {
		r.silence(5)
		time.Sleep(20 * second)
		for level, name := range []string{"kcm", "mcm"} {
			r.patch(name, fmt.Sprintf(`{"spec":{"replicas":0},"status":{"readyReplicas":0},"metadata":{"annotations":{
				"dependency-watchdog.gardener.cloud/meltdown-protection-active":"","dependency-watchdog.gardener.cloud/replicas":"3",
				"holdfast.dev/held-for":"a","holdfast.dev/held-since":%q,
				"holdfast.dev/restore":"{\"version\":1,\"apiVersion\":\"apps/v1\",\"kind\":\"Deployment\",\"level\":%d,\"delay\":\"0s\",\"timeout\":\"30s\"}"}}}`,
				time.Now().UTC().Format(time.RFC3339), level))
		}
		r.startedAt = time.Time{}
		time.Sleep(time.Minute)

		r.start()
		r.expect(partialTimeout - time.Minute - 4*second)
		r.await(4*second, "kcm=3", "ShortRun")
		r.await(grace*3/4, "kcm=0")
		r.silence(0)
		r.expect(2*time.Minute, "kcm=3", "mcm=3")
		for _, name := range []string{"kcm", "mcm"} {
			if left := r.deployment(name).Annotations; len(left) > 0 {
				r.Errorf("%s still has %v", name, left)
			}
		}
	})
}

// instantRun is a short run that has work at once, and ends at once.
type instantRun struct{ ran bool }

func (*instantRun) AwaitStart(context.Context)            {}
func (r *instantRun) AwaitEnd(context.Context, time.Time) { r.ran = true }

type noObserver struct{}

func (noObserver) Scaled(string, int32, int32) {}
func (noObserver) Paused(string, bool)         {}
func (noObserver) Problem(string, error)       {}

func TestShortRunThatDoesNotStopLetsOtherTenantsRun(t *testing.T) {
	withRig(t, func(r *rig) {
		r.deployments["other"] = []byte(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"namespace":"ns","name":"other"},"spec":{"replicas":2},"status":{"readyReplicas":2}}`)
		r.hold()
		r.expect(partialTimeout - 4*second)
		r.await(4*second, "kcm=2", "ShortRun")
		r.change(func() { r.patch("kcm", `{"spec":{"replicas":0}}`) }) // and its replicas stay ready

		other := r.prober.cfg.Dependents[0]
		other.Name = "other"
		set := r.prober.host.Set(types.NamespacedName{Namespace: "ns", Name: "b"}, []dependent.Dependent{other}, noObserver{})
		defer set.Close()
		ctx, cancel := context.WithTimeout(r.Context(), 3*grace)
		defer cancel()
		var run instantRun
		if set.ShortRun(ctx, dependent.Hold{Since: time.Now(), Deadline: time.Now(), Recheck: grace / 2, Grace: grace}, &run); !run.ran {
			r.Error("the other tenant got no run")
		}
	})
}
