package weeder

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
)

// result is how an attempt to delete a pod ended.
type result string

const (
	deleted  result = "deleted"
	observed result = "observed"
	// skipped means that the pod had changed, or was gone.
	skipped result = "spared"
	failed  result = "failed"
)

// metrics have no label for the namespace: a seed's come and go without end.
type metrics struct {
	recoveries, deletions     *prometheus.CounterVec
	endpointErrors, podErrors prometheus.Counter
	windows                   prometheus.Gauge
}

func newMetrics(cfg Config, runtime daemon.Runtime) *metrics {
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("holdfast_weeder_", runtime.Registerer))
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "acting", Help: "1 if this replica deletes pods; 0 if it is a standby, or only observes.",
	}, func() float64 {
		if leading, _ := runtime.Elector.Leading(); leading && !runtime.ObserveOnly {
			return 1
		}
		return 0
	})
	watchErrors := factory.NewCounterVec(prometheus.CounterOpts{Name: "watch_errors_total", Help: "Failures to watch endpoints or pods."}, []string{"resource"})
	m := &metrics{
		recoveries: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "recoveries_total", Help: "Times that a Service went from no ready endpoint to one.",
		}, []string{"service"}),
		deletions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "deletions_total", Help: "Attempts to delete a pod in CrashLoopBackOff.",
		}, []string{"service", "result"}),
		endpointErrors: watchErrors.WithLabelValues("endpoints"),
		podErrors:      watchErrors.WithLabelValues("pods"),
		windows:        factory.NewGauge(prometheus.GaugeOpts{Name: "open_windows", Help: "Services whose pods this replica watches."}),
	}
	// All series exist from the start, so that a first failure shows as an increase.
	for service := range cfg.Selectors {
		m.recoveries.WithLabelValues(service)
		for _, r := range []result{deleted, observed, skipped, failed} {
			m.deletions.WithLabelValues(service, string(r))
		}
	}
	return m
}
