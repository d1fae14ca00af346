package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are the controller's. The proxy has those of the traffic.
type metrics struct {
	applySeconds prometheus.Histogram
	unserved     prometheus.Gauge
	leader       prometheus.Gauge
	fromDisk     prometheus.Gauge
	failedSaves  prometheus.Counter
	failedWrites *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	return &metrics{
		applySeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "holdfast_gateway_table_update_seconds",
			Help:    "Time to build a routing table and begin to serve it.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 7),
		}),
		unserved: factory.NewGauge(prometheus.GaugeOpts{
			Name: "holdfast_gateway_unserved_listeners",
			Help: "Listeners whose address or port this replica cannot bind.",
		}),
		leader: factory.NewGauge(prometheus.GaugeOpts{
			Name: "holdfast_gateway_leader",
			Help: "1 while this replica writes statuses.",
		}),
		fromDisk: factory.NewGauge(prometheus.GaugeOpts{
			Name: "holdfast_gateway_serving_saved_table",
			Help: "1 while this replica serves the table from its disk, and has yet to read the cluster.",
		}),
		failedSaves: factory.NewCounter(prometheus.CounterOpts{
			Name: "holdfast_gateway_table_save_failures_total",
			Help: "Writes of the table to disk that failed.",
		}),
		failedWrites: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_gateway_status_write_failures_total",
			Help: "Writes of a status that failed, other than by a conflict.",
		}, []string{"resource"}),
	}
}
