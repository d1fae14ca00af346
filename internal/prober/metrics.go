package prober

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

type metrics struct {
	state, held, late, counted, marked, lastProbe, scaleDownTime, failing, shortRun *prometheus.GaugeVec
	planned, renewBy, stopped                                                       *prometheus.GaugeVec
	tooLate, stillRunning                                                           *prometheus.GaugeVec
	holds, shortRuns, errors                                                        *prometheus.CounterVec
}

func newMetrics(opts Options) *metrics {
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("holdfast_prober_", opts.Registerer))
	// Not "namespace": a scrape gives that label to the prober's own.
	labels := func(more ...string) []string { return append([]string{"tenant", "tenant_namespace"}, more...) }
	gauge := func(name, help string, more ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels(more...))
	}
	counter := func(name, help string, more ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels(more...))
	}

	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "acting", Help: "1 if this replica scales dependents; 0 if it is a standby, or only observes.",
	}, func() float64 {
		leading, _ := opts.Elector.Leading()
		return boolValue(leading && !opts.ObserveOnly)
	})
	return &metrics{
		state:         gauge("tenant_state", "1 for the state that the tenant is in, 0 for the others.", "state"),
		held:          gauge("tenant_held", "1 from the verdict of a meltdown, or the start of a planned hold, to its release; also while blind."),
		late:          gauge("tenant_late_nodes", "Counted nodes whose lease was late at the last probe."),
		counted:       gauge("tenant_counted_nodes", "Nodes that counted towards a meltdown at the last probe."),
		marked:        gauge("tenant_marked_nodes", "Workers that are late and NotReady, whether or not they count, at the last list of nodes."),
		shortRun:      gauge("tenant_short_run", "1 while the controller manager of a held tenant is scaled up for a short run."),
		shortRuns:     counter("tenant_short_runs_total", "Short runs that this replica has begun."),
		lastProbe:     gauge("tenant_last_look_timestamp_seconds", "Unix time of the last good probe, or 0."),
		scaleDownTime: gauge("tenant_lowering_duration_seconds", "Time from the last verdict of a meltdown to the last dependent scaled down, or 0."),
		failing:       gauge("tenant_restore_failing", "1 from the first failure in restoring the dependents until that is done."),
		planned:       gauge("tenant_planned", "1 during a planned hold, also while blind."),
		renewBy:       gauge("tenant_credentials_renew_by_timestamp_seconds", "Unix time at which the kubeconfig's credentials come close to their expiry, or 0 if they have none."),
		stopped:       gauge("tenant_controller_manager_stopped", "1 while a dependent with restoreOnGiveWay is at zero, and no hold is in force."),
		tooLate:       gauge("tenant_hold_too_late", "1 during a hold that did not stop the controller manager before nodes went NotReady."),
		stillRunning:  gauge("tenant_hold_still_running", "1 while a hold has not stopped the controller manager, although that can set nodes NotReady by now."),
		holds:         counter("tenant_holds_total", "Holds that this replica has begun, observed or taken over."),
		errors:        counter("tenant_errors_total", "Failures to read the tenant, to handle a dependent, or to use a setting.", "source"),
	}
}

// registerQueues shows whether the prober has more to do than it, or the host, can carry.
func registerQueues(opts Options, reads *throttle.Queue, host *dependent.Host) {
	for queue, waiting := range map[string]func() int{"read": reads.Waiting, "scale_down": host.ScaleDownsWaiting, "restore": host.RestoresWaiting} {
		promauto.With(opts.Registerer).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "holdfast_prober_waiting_requests", Help: "Requests that wait for their turn.", ConstLabels: prometheus.Labels{"queue": queue},
		}, func() float64 { return float64(waiting()) })
	}
}

// tenantMetrics are one tenant's series. All exist from the start, so that a
// first error shows as an increase.
type tenantMetrics struct {
	state                                                                    *prometheus.GaugeVec
	held, late, counted, marked, lastProbe, scaleDownTime, failing, shortRun prometheus.Gauge
	planned, renewBy, stopped                                                prometheus.Gauge
	tooLate, stillRunning                                                    prometheus.Gauge
	holds, shortRuns, readErrors, dependentErrors, settingErrors             prometheus.Counter
	remove                                                                   func()
}

func (m *metrics) forTenant(id types.NamespacedName) *tenantMetrics {
	labels := prometheus.Labels{"tenant": id.Name, "tenant_namespace": id.Namespace}
	errors := m.errors.MustCurryWith(labels)
	return &tenantMetrics{
		state:           m.state.MustCurryWith(labels),
		held:            m.held.With(labels),
		late:            m.late.With(labels),
		counted:         m.counted.With(labels),
		marked:          m.marked.With(labels),
		shortRun:        m.shortRun.With(labels),
		shortRuns:       m.shortRuns.With(labels),
		lastProbe:       m.lastProbe.With(labels),
		scaleDownTime:   m.scaleDownTime.With(labels),
		failing:         m.failing.With(labels),
		planned:         m.planned.With(labels),
		renewBy:         m.renewBy.With(labels),
		stopped:         m.stopped.With(labels),
		tooLate:         m.tooLate.With(labels),
		stillRunning:    m.stillRunning.With(labels),
		holds:           m.holds.With(labels),
		readErrors:      errors.WithLabelValues("tenant"),
		dependentErrors: errors.WithLabelValues("dependent"),
		settingErrors:   errors.WithLabelValues("setting"),
		remove: func() {
			for _, vec := range []*prometheus.MetricVec{
				m.state.MetricVec, m.held.MetricVec, m.late.MetricVec, m.counted.MetricVec, m.marked.MetricVec, m.shortRun.MetricVec, m.shortRuns.MetricVec,
				m.lastProbe.MetricVec, m.scaleDownTime.MetricVec, m.failing.MetricVec, m.holds.MetricVec, m.errors.MetricVec,
				m.planned.MetricVec, m.renewBy.MetricVec, m.stopped.MetricVec,
				m.tooLate.MetricVec, m.stillRunning.MetricVec,
			} {
				vec.DeletePartialMatch(labels)
			}
		},
	}
}

func (m *tenantMetrics) setState(current state) {
	for _, s := range states {
		m.state.WithLabelValues(s.label).Set(boolValue(s == current))
	}
}

func boolValue(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
