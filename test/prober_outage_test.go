package e2e

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

var gardenerFlags = []string{"--kube-api-qps=20.0", "--kube-api-burst=100", "--zap-log-level=INFO", "--enable-leader-election=true"}

func (r *rig) notReady(want int) check {
	return func(ctx context.Context) error {
		_, notReady, err := r.tenant.ReadyNodes(ctx)
		if err == nil && len(notReady) != want {
			return fmt.Errorf("the nodes %q are not Ready, want %d", notReady, want)
		}
		return err
	}
}

func endpoints(service *web.Service, want int) check {
	return func(context.Context) error {
		if got := service.Endpoints(); len(got) != want {
			return fmt.Errorf("the endpoints are %q, want %d", got, want)
		}
		return nil
	}
}

// In a seed, with Gardener's flags and rights, and a real controller manager.
func TestProberOutageAndRecovery(t *testing.T) {
	r := newRealRig(t, host.Start, fleet.Options{Count: 6})
	const shoot = "shoot--a"
	s := r.gardener()
	r.addShoot(s, shoot)
	r.scale(shoot, mcm, 3)
	service := r.serve()
	// With this grace it would be too late: the Shoot's must win.
	config := strings.Replace(proberConfig(""), "Duration: "+grace.String(), "Duration: 1h", 1)
	r.host.SetPace(shoot, ca, host.Pace{Stop: time.Second})
	p := r.startProber(s.Prober.Kubeconfig(), config, gardenerFlags...)
	tenant := "tenant=" + shoot
	r.await("a healthy tenant", p.acting(), p.is(shoot, "healthy"), p.shows(6, 6, "tenant_counted_nodes", tenant), func(ctx context.Context) error {
		_, err := lab.Get(ctx, "http://"+p.healthAddr+"/readyz")
		return err
	})
	history := r.history(shoot)

	cut := time.Now()
	r.cutAll()
	r.keep(grace+2*renewal, "an undisturbed tenant", r.notReady(0), endpoints(service, 6), service.Get)
	r.await("a hold", r.held(shoot), p.is(shoot, "holding"),
		p.shows(1, 1, "tenant_held", tenant),
		p.shows(6, 6, "tenant_late_nodes", tenant),
		p.shows(math.SmallestNonzeroFloat64, grace.Seconds(), "tenant_lowering_duration_seconds", tenant),
		p.shows(float64(cut.Unix()), math.Inf(1), "tenant_last_look_timestamp_seconds", tenant),
		r.hasEvent(seed.Namespace, "Lease", "Holding", "Tenant shoot--a: "))

	r.healAll()
	r.await("recovery", r.are(1, false, shoot, kcm, ca), r.are(3, false, shoot, mcm), p.is(shoot, "healthy"), changes(history, 6),
		r.notReady(0), endpoints(service, 6), p.shows(1, 1, "tenant_holds_total", tenant))

	got := history()
	slices.Sort(got[:2]) // one level
	if want := []string{ca + "=0", mcm + "=0", kcm + "=0", kcm + "=1", mcm + "=3", ca + "=1"}; !slices.Equal(got, want) {
		t.Errorf("scaled %q, want %q", got, want)
	}
	r.await("an Event for each step", r.hasEvent(seed.Namespace, "Lease", "Restoring", "0 of 6 counted nodes are late"))
	events, err := r.events(t.Context(), seed.Namespace)
	r.must(err)
	for reason, state := range map[string]string{"Holding": "holding", "Restoring": "restoring"} {
		n := 0
		for _, e := range events {
			if e.Reason == reason {
				n++
			}
		}
		if lines := strings.Count(p.log(t), `"state":"`+state+`"`); n != 1 || lines != 1 {
			t.Errorf("%d Events and %d log lines for %s, want one of each", n, lines, state)
		}
	}
	if strings.Contains(p.log(t), "profiles") {
		t.Error("pprof is served unasked")
	}
}

func TestProberGivesWayWhenZonesDie(t *testing.T) {
	r := newRealRig(t, host.StartLight, fleet.Options{Count: 6, Zones: []string{"a", "b", "c"}})
	const tenant = "zones"
	r.enrol(tenant)
	service := r.serve()
	config := proberConfig("") + "partialHoldTimeout: 15s\n"
	p := r.startProber(r.host.Admin.Kubeconfig(), config)
	r.await("a healthy tenant", p.is(tenant, "healthy"))

	r.must(r.nodes.Kill(r.nodes.InZone("a", "b")...))
	r.await("a partial hold", r.held(tenant), r.hasEvent(tenant, "Secret", "PartialHold", "4 of 6"))
	gaveWay := all(r.are(1, false, tenant, kcm), r.are(0, true, tenant, mcm, ca))
	r.await("the hold to give way", gaveWay, p.is(tenant, "gave_way"))

	// A new process must not start the wait again.
	history := r.history(tenant)
	p.Kill()
	p = r.startProber(r.host.Admin.Kubeconfig(), config)
	r.await("the dead endpoints to go", r.notReady(4), endpoints(service, 2), p.is(tenant, "gave_way"))
	r.keep(2*renewal, "traffic to flow while no machine is replaced", service.Get, gaveWay, changes(history, 0))
}

func TestProberLowersNothingWhenTheAPIServerRestarts(t *testing.T) {
	r := newRealRig(t, host.StartLight, fleet.Options{Count: 6, Skew: func(i int) time.Duration { return time.Duration(2*i-5) * time.Hour }})
	const tenant = "restart"
	r.must(r.host.Deploy(t.Context(), host.ControlPlane{Namespace: tenant}))
	r.must(r.host.Enrol(t.Context(), tenant, tenant, r.probe.Kubeconfig()))
	p := r.startProber(r.host.Admin.Kubeconfig(), proberConfig(""))
	r.await("a healthy tenant, whatever its clocks say", p.is(tenant, "healthy"), p.shows(0, 0, "tenant_late_nodes"))
	history := r.history(tenant)

	r.tenant.StopAPIServer()
	r.await("blindness", p.is(tenant, "blind"), p.shows(1, math.Inf(1), "tenant_errors_total", "source=tenant"),
		r.hasEvent(tenant, "Secret", "Blind", "nothing is lowered or restored"))
	r.keep(2*renewal, "no verdict", changes(history, 0))
	r.must(r.tenant.StartAPIServer(t.Context()))
	r.await("sight", p.is(tenant, "healthy"), p.shows(0, 0, "tenant_late_nodes"))
	r.keep(2*renewal, "no verdict", changes(history, 0))

	r.cutAll()
	r.await("a real outage to be held", r.held(tenant))
}

func TestProberLowersAgainWhatIsRaisedDuringAHold(t *testing.T) {
	r := newRig(t)
	const tenant = "raised"
	r.enrol(tenant)
	r.scale(tenant, kcm, 2)
	r.host.SetPace(tenant, mcm, host.Pace{Stop: host.Never}) // level 0 is stuck, too
	r.startProber(r.host.Admin.Kubeconfig(), proberConfig(""))
	r.cutAll()
	r.await("a hold", r.held(tenant))

	r.scale(tenant, kcm, 1)
	r.await("the hold to be enforced", r.held(tenant))
	r.healAll()
	r.await("the count from before the hold", r.are(2, false, tenant, kcm), r.are(1, false, tenant, mcm, ca))
}
