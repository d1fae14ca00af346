package prober

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func (r *rig) expectVerified(stillRunning, tooLate bool) {
	r.Helper()
	if got := r.reported(); got.StillRunning != stillRunning || got.TooLate != tooLate {
		r.Errorf("reported %+v, want still running %t and too late %t", got, stillRunning, tooLate)
	}
	r.expectMetric("tenant_hold_still_running", boolValue(stillRunning))
	r.expectMetric("tenant_hold_too_late", boolValue(tooLate))
}

func (r *rig) expectEvents(want int, reason, text string) {
	r.Helper()
	r.change(func() {
		got := slices.DeleteFunc(slices.Clone(r.events), func(e string) bool { return !strings.HasPrefix(e, reason+":") || !strings.Contains(e, text) })
		if len(got) != want {
			r.Errorf("want %d of %s with %q among %q", want, reason, text, r.events)
		}
	})
}

func TestHoldInTimeHasNotFailed(t *testing.T) {
	withRig(t, func(r *rig) {
		r.hold()
		r.expect(partialTimeout+2*grace, "kcm=2", "ShortRun", "kcm=0")
		r.expectVerified(false, false)
		r.expectEvents(0, "StillRunning", "")
	})
}

func TestControllerManagerThatDoesNotStop(t *testing.T) {
	withRig(t, func(r *rig) {
		r.stuck = true
		r.hold()
		r.expectVerified(false, false) // It has time left.
		r.expect(grace * 3 / 4)
		r.expectVerified(true, false)

		r.mark(2)
		r.expect(grace + time.Second)
		r.expectVerified(true, true)
		r.change(func() { r.patch("kcm", `{"status":{"readyReplicas":0}}`) })
		r.expect(grace / 4)
		r.expectVerified(false, true)
		r.expectEvents(1, "StillRunning", "Deployment/kcm")
		r.expectEvents(1, "TooLate", "2 nodes")

		r.change(func() { r.stuck = false })
		r.silence(0)
		r.mark(0)
		r.expect(10*time.Minute, "kcm=2", "mcm=2")
		r.expectVerified(false, false)
	})
}

func TestProberThatStartsAfterTheMarksIsTooLate(t *testing.T) {
	withRig(t, func(r *rig) {
		r.silence(5)
		time.Sleep(2 * grace)
		r.mark(5)
		r.start()
		r.expect(grace, "mcm=0")
		r.expectVerified(false, true)
	})
}

func TestPlannedHoldWithNoLateNodeHasNotFailed(t *testing.T) {
	withRig(t, func(r *rig) {
		r.stuck = true
		r.start()
		annotate(r, tenant.HoldUntilAnnotation, time.Now().Add(time.Hour).Format(time.RFC3339))
		r.expect(2*grace, "mcm=0", "kcm=0")
		r.expectVerified(false, false)
		r.silence(5)
		r.expect(grace)
		r.expectVerified(true, false)
	})
}

func TestNewLeaderThatCannotReadTheHost(t *testing.T) {
	for name, test := range map[string]func(*rig){
		"does not take a stopped controller manager for a running one": func(r *rig) {
			r.change(func() { r.hostErr, r.hostAnswers = errBusy, 2 }) // for the inspection
			r.readTime = time.Millisecond                              // which ends before the first verdict
			r.start()
			r.expect(2 * grace)
			r.expectVerified(false, false)
		},
		"goes on looking for the hold of a blind tenant": func(r *rig) {
			r.change(func() { r.hostErr, r.readErr = errBusy, errBusy })
			r.start()
			r.change(func() { r.hostErr = nil })
			r.expect(grace)
			r.expectMetric("tenant_held", 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.hold()
				r.crash()
				test(r)
			})
		})
	}
}

// In a surge the controller manager is scaled down first.
func TestBlindHoldThatGivesWayStopsWhatTheLastLeaderLeftRunning(t *testing.T) {
	withRig(t, func(r *rig) {
		r.hold()
		r.crash()
		r.change(func() {
			r.patch("mcm", `{"metadata":{"annotations":null},"spec":{"replicas":2},"status":{"readyReplicas":2}}`)
			r.readErr = errBusy
		})
		r.start()
		time.Sleep(3*partialTimeout + grace)
		r.change(func() {
			if kcm, mcm := *r.deployment("kcm").Spec.Replicas, *r.deployment("mcm").Spec.Replicas; kcm != 2 || mcm != 0 {
				r.Errorf("kcm has %d replicas and mcm %d, want 2 and 0", kcm, mcm)
			}
		})
	})
}

func TestWhoeverScalesUpIsNamedOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.hold()
		for range 10 {
			r.change(func() {
				r.patch("kcm", `{"spec":{"replicas":1},"metadata":{"managedFields":[
					{"manager":"kube-controller-manager","subresource":"status","fieldsV1":{"f:status":{"f:replicas":{}}}},
					{"manager":"argocd","fieldsV1":{"f:spec":{"f:replicas":{}}}}]}}`)
			})
			r.expect(grace/2+time.Second, "kcm=0")
		}
		r.expectEvents(1, "DependentScaledUp", `"argocd"`)
		r.expectEvents(0, "StillRunning", "") // Each new process gives the nodes a whole grace.
	})
}

func TestRetryAfterIsHonouredWithinTheDeadline(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: 2500 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			r, send := testReader(t, func(context.Context, int32) error { return tenant.BusyError{Err: errBusy, RetryAfter: asked} })
			send(time.Now())
			expectAnswer(t, r, true, false)
			if wait := time.Until(send(time.Now())); wait != want || r.rounds[hold.ReadLeases].pending > 0 {
				t.Errorf("asked to wait %v, it waits %v, want %v", asked, wait, want)
			}
			time.Sleep(want)
			send(time.Now())
			expectAnswer(t, r, true, true)
			if wait := time.Until(send(time.Now())); wait != want {
				t.Errorf("asked to wait %v again, it waits %v, want %v", asked, wait, want)
			}
		})
	}
}

// The tenants stand in for a prober that is short of CPU: together they answer 150 requests a second.
func TestMoreTenantsNeverMeanFewerHeldInTime(t *testing.T) {
	heldInTime := func(tenants int) (held int) {
		synctest.Test(t, func(t *testing.T) {
			var silentSince atomic.Pointer[time.Time]
			cpu := make(chan struct{}, 1)
			elector, _ := election.Manual()
			p := testProber(fakeHost(new(kubetest.Log)), daemon.Runtime{Elector: elector})
			p.connect = fakeTenant(func(context.Context) (time.Time, error) {
				cpu <- struct{}{}
				time.Sleep(time.Second / 150)
				<-cpu
				return ptr.Deref(silentSince.Load(), time.Now()).Truncate(hold.DefaultRenewal), nil
			}).connect

			ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), logr.Discard()))
			loops := newTenantLoops(p)
			for i := range tenants {
				loops.start(ctx, tenant.Tenant{NamespacedName: types.NamespacedName{Namespace: "ns", Name: strconv.Itoa(i)}}, true)
			}
			time.Sleep(time.Minute)
			silentSince.Store(new(time.Now()))
			time.Sleep(grace * 3 / 4)
			for _, entry := range p.publisher.report().Tenants {
				if entry.Held {
					held++
				}
			}
			cancel()
			loops.wg.Wait()
		})
		return held
	}
	for _, tenants := range []int{300, 1200} {
		if held := heldInTime(tenants); held < 300 {
			t.Errorf("%d of %d tenants were held in time, want at least 300", held, tenants)
		}
	}
}
