package prober

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

var gardenerFlags = []string{"--kube-api-qps=20.0", "--kube-api-burst=100", "--zap-log-level=INFO", "--enable-leader-election=true"}

// In a seed, with Gardener's flags and RBAC, and a real controller manager.
func TestProberOutageAndRecovery(t *testing.T) {
	r := newTwoClusterRig(t, host.Start, fleet.Options{Count: 6})
	const shoot = "shoot--a"
	s := r.gardener()
	r.addShoot(s, shoot)
	r.scale(shoot, mcm, 3)
	service := r.Serve()
	// With this grace it would be too late: the Shoot's must win.
	config := strings.Replace(proberConfig(""), "Duration: "+labtest.Grace.String(), "Duration: 1h", 1)
	r.Host.SetPace(shoot, ca, host.Pace{Stop: time.Second})
	p := r.startProber(s.Prober, config, gardenerFlags...)
	tenant := "tenant=" + shoot
	r.Eventually("a healthy tenant", p.acting(), p.is(shoot, "healthy"), p.Shows(6, "tenant_counted_nodes", tenant), p.Ready)
	r.Eventually("renewals", p.seesRenewals(shoot))
	history := r.history(shoot)

	cut := time.Now()
	r.CutAll()
	r.Throughout(labtest.Grace+2*labtest.Renewal, "an undisturbed tenant", r.NotReady(0), labtest.Endpoints(service, 6), service.Get)
	r.Eventually("a hold", r.held(shoot), p.is(shoot, "holding"),
		p.Shows(1, "tenant_held", tenant),
		p.Shows(6, "tenant_late_nodes", tenant),
		p.ShowsBetween(math.SmallestNonzeroFloat64, labtest.Grace.Seconds(), "tenant_lowering_duration_seconds", tenant),
		p.ShowsBetween(float64(cut.Unix()), math.Inf(1), "tenant_last_look_timestamp_seconds", tenant),
		r.hasEvent(seed.Namespace, "Lease", "Holding", "Tenant shoot--a: "))

	r.HealAll()
	r.Eventually("recovery", r.are(1, false, shoot, kcm, ca), r.are(3, false, shoot, mcm), p.is(shoot, "healthy"), changes(history, 6),
		r.NotReady(0), labtest.Endpoints(service, 6), p.Shows(1, "tenant_holds_total", tenant))

	got := history()
	slices.Sort(got[:2]) // one level
	if want := []string{ca + "=0", mcm + "=0", kcm + "=0", kcm + "=1", mcm + "=3", ca + "=1"}; !slices.Equal(got, want) {
		t.Errorf("scaled %q, want %q", got, want)
	}
	r.Eventually("an Event for each step", r.hasEvent(seed.Namespace, "Lease", "Restoring", "of 6 counted nodes are late; the hold is released"))
	events, err := r.Host.Client.CoreV1().Events(seed.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "source=holdfast-prober"})
	r.Must(err)
	for reason, state := range map[string]string{"Holding": "holding", "Restoring": "restoring"} {
		n := 0
		for _, e := range events.Items {
			if e.Reason == reason {
				n++
			}
		}
		if lines := strings.Count(labtest.ReadFile(t, p.LogPath()), `"state":"`+state+`"`); n != 1 || lines != 1 {
			t.Errorf("%d Events and %d log lines for %s, want one of each", n, lines, state)
		}
	}
	if strings.Contains(labtest.ReadFile(t, p.LogPath()), "profiles") {
		t.Error("pprof is served unasked")
	}
}

func TestProberGivesWayWhenZonesDie(t *testing.T) {
	r := newTwoClusterRig(t, host.StartLight, fleet.Options{Count: 6, Zones: []string{"a", "b", "c"}})
	const tenant = "zones"
	r.enrol(tenant)
	service := r.Serve()
	config := proberConfig("") + "partialHoldTimeout: 15s\n"
	p := r.startProber(r.Host.Admin, config)
	r.Eventually("a healthy tenant", p.is(tenant, "healthy"))

	r.Must(r.Nodes.Kill(r.Nodes.InZone("a", "b")...))
	r.Eventually("a partial hold", r.held(tenant), r.hasEvent(tenant, "Secret", "PartialHold", "4 of 6"))
	gaveWay := labtest.All(r.are(1, false, tenant, kcm), r.are(0, true, tenant, mcm, ca))
	r.Eventually("the hold to give way", gaveWay, p.is(tenant, "gave_way"))

	// A new process must not start the wait again.
	history := r.history(tenant)
	p.Kill()
	p = r.startProber(r.Host.Admin, config)
	r.Eventually("the dead endpoints to go", r.NotReady(4), labtest.Endpoints(service, 2), p.is(tenant, "gave_way"))
	r.Throughout(2*labtest.Renewal, "traffic to flow while no machine is replaced", service.Get, gaveWay, changes(history, 0))
}

func TestProberScalesNothingDownWhenTheAPIServerRestarts(t *testing.T) {
	r := newTwoClusterRig(t, host.StartLight, fleet.Options{Count: 6, Skew: func(i int) time.Duration { return time.Duration(2*i-5) * time.Hour }})
	const tenant = "restart"
	r.Must(r.Host.Deploy(t.Context(), host.ControlPlane{Namespace: tenant}))
	r.Must(r.Host.Enrol(t.Context(), tenant, tenant, r.probe.Kubeconfig()))
	p := r.startProber(r.Host.Admin, proberConfig(""))
	r.Eventually("a healthy tenant, whatever its clocks say", p.is(tenant, "healthy"), p.Shows(0, "tenant_late_nodes"))
	history := r.history(tenant)

	r.Tenant.StopAPIServer()
	r.Eventually("a blind tenant", p.is(tenant, "blind"), p.ShowsBetween(1, math.Inf(1), "tenant_errors_total", "source=tenant"),
		r.hasEvent(tenant, "Secret", "Blind", "nothing is lowered or restored"))
	r.Throughout(2*labtest.Renewal, "no scaling", changes(history, 0))
	r.Must(r.Tenant.StartAPIServer(t.Context()))
	r.Eventually("a healthy tenant again", p.is(tenant, "healthy"), p.Shows(0, "tenant_late_nodes"))
	r.Throughout(2*labtest.Renewal, "no scaling", changes(history, 0))

	r.CutAll()
	r.Eventually("a real outage to be held", r.held(tenant))
}

func TestProberScalesDownAgainWhatIsScaledUpDuringAHold(t *testing.T) {
	r := newRig(t)
	const tenant = "raised"
	r.enrol(tenant)
	r.scale(tenant, kcm, 2)
	r.Host.SetPace(tenant, mcm, host.Pace{Stop: host.Never}) // level 0 is stuck, too
	r.startProber(r.Host.Admin, proberConfig(""))
	r.CutAll()
	r.Eventually("a hold", r.held(tenant))

	r.scale(tenant, kcm, 1)
	r.Eventually("the hold to be enforced", r.held(tenant))
	r.HealAll()
	r.Eventually("the count from before the hold", r.are(2, false, tenant, kcm), r.are(1, false, tenant, mcm, ca))
}
