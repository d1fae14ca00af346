package prober

import (
	"math"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
)

// tenantMetrics are the values of one tenant's series.
type tenantMetrics struct {
	state atomic.Pointer[state]

	held, late, counted, marked, lastProbe, scaleDownTime, failing, shortRun value
	planned, renewBy, stopped, tooLate, stillRunning                         value
	holds, shortRuns, readErrors, dependentErrors, settingErrors             value

	remove func()
}

// A value has one writer at a time.
type value struct{ bits atomic.Uint64 }

func (v *value) get() float64  { return math.Float64frombits(v.bits.Load()) }
func (v *value) set(f float64) { v.bits.Store(math.Float64bits(f)) }
func (v *value) inc()          { v.set(v.get() + 1) }

// A series is one that every tenant has.
type series struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	of   func(*tenantMetrics) *value
}

var stateDesc = tenantDesc("tenant_state", "1 for the state that the tenant is in, 0 for the others.", nil, "state")

var tenantSeries = []series{
	gauge("tenant_held", "1 from the verdict of a meltdown, or the start of a planned hold, to its release; also while blind.",
		func(t *tenantMetrics) *value { return &t.held }),
	gauge("tenant_late_nodes", "Counted nodes whose lease was late at the last probe.",
		func(t *tenantMetrics) *value { return &t.late }),
	gauge("tenant_counted_nodes", "Nodes that counted towards a meltdown at the last probe.",
		func(t *tenantMetrics) *value { return &t.counted }),
	gauge("tenant_marked_nodes", "Workers that are late and NotReady, whether or not they count, at the last list of nodes.",
		func(t *tenantMetrics) *value { return &t.marked }),
	gauge("tenant_short_run", "1 while the controller manager of a held tenant is scaled up for a short run.",
		func(t *tenantMetrics) *value { return &t.shortRun }),
	counter("tenant_short_runs_total", "Short runs that this replica has begun.",
		func(t *tenantMetrics) *value { return &t.shortRuns }),
	gauge("tenant_last_look_timestamp_seconds", "Unix time of the last good probe, or 0.",
		func(t *tenantMetrics) *value { return &t.lastProbe }),
	gauge("tenant_lowering_duration_seconds", "Time from the last verdict of a meltdown to the last dependent scaled down, or 0.",
		func(t *tenantMetrics) *value { return &t.scaleDownTime }),
	gauge("tenant_restore_failing", "1 from the first failure in restoring the dependents until that is done.",
		func(t *tenantMetrics) *value { return &t.failing }),
	gauge("tenant_planned", "1 during a planned hold, also while blind.",
		func(t *tenantMetrics) *value { return &t.planned }),
	gauge("tenant_credentials_renew_by_timestamp_seconds", "Unix time at which the kubeconfig's credentials come close to their expiry, or 0 if they have none.",
		func(t *tenantMetrics) *value { return &t.renewBy }),
	gauge("tenant_controller_manager_stopped", "1 while a dependent with restoreOnGiveWay is at zero, and no hold is in force.",
		func(t *tenantMetrics) *value { return &t.stopped }),
	gauge("tenant_hold_too_late", "1 during a hold that did not stop the controller manager before nodes went NotReady.",
		func(t *tenantMetrics) *value { return &t.tooLate }),
	gauge("tenant_hold_still_running", "1 while a hold has not stopped the controller manager, although that can set nodes NotReady by now.",
		func(t *tenantMetrics) *value { return &t.stillRunning }),
	counter("tenant_holds_total", "Holds that this replica has begun, observed or taken over.",
		func(t *tenantMetrics) *value { return &t.holds }),
	errorCounter("tenant", func(t *tenantMetrics) *value { return &t.readErrors }),
	errorCounter("dependent", func(t *tenantMetrics) *value { return &t.dependentErrors }),
	errorCounter("setting", func(t *tenantMetrics) *value { return &t.settingErrors }),
}

func gauge(name, help string, of func(*tenantMetrics) *value) series {
	return series{tenantDesc(name, help, nil), prometheus.GaugeValue, of}
}

func counter(name, help string, of func(*tenantMetrics) *value) series {
	return series{tenantDesc(name, help, nil), prometheus.CounterValue, of}
}

func errorCounter(source string, of func(*tenantMetrics) *value) series {
	const help = "Failures to read the tenant, to handle a dependent, or to use a setting."
	return series{tenantDesc("tenant_errors_total", help, prometheus.Labels{"source": source}), prometheus.CounterValue, of}
}

// tenantDesc has no label "namespace": a scrape gives that to the prober's own.
func tenantDesc(name, help string, constant prometheus.Labels, more ...string) *prometheus.Desc {
	return prometheus.NewDesc("holdfast_prober_"+name, help, append([]string{"tenant", "tenant_namespace"}, more...), constant)
}

func (t *tenantMetrics) collect(id types.NamespacedName, samples chan<- prometheus.Metric) {
	for _, s := range tenantSeries {
		samples <- prometheus.MustNewConstMetric(s.desc, s.kind, s.of(t).get(), id.Name, id.Namespace)
	}
	if current := t.state.Load(); current != nil {
		for _, s := range states {
			samples <- prometheus.MustNewConstMetric(stateDesc, prometheus.GaugeValue, boolValue(s == *current), id.Name, id.Namespace, s.label)
		}
	}
}

func boolValue(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
