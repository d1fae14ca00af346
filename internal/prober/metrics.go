package prober

import (
	"maps"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// metrics makes the tenants' series when it is scraped. In vectors they would take 12 KiB for each tenant.
type metrics struct {
	mu      sync.Mutex
	tenants map[types.NamespacedName]*tenantMetrics
}

func newMetrics(opts Options) *metrics {
	promauto.With(opts.Registerer).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "holdfast_prober_acting", Help: "1 if this replica scales dependents; 0 if it is a standby, or only observes.",
	}, func() float64 {
		leading, _ := opts.Elector.Leading()
		return boolValue(leading && !opts.ObserveOnly)
	})
	m := &metrics{tenants: map[types.NamespacedName]*tenantMetrics{}}
	if opts.Registerer != nil {
		opts.Registerer.MustRegister(m)
	}
	return m
}

// forTenant adds a tenant's series. All exist from the start, so that a first error shows as an increase.
func (m *metrics) forTenant(id types.NamespacedName) *tenantMetrics {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tenants[id] = &tenantMetrics{remove: func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.tenants, id)
	}}
	return m.tenants[id]
}

// Describe implements [prometheus.Collector].
func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	descs <- stateDesc
	for _, s := range tenantSeries {
		descs <- s.desc
	}
}

// Collect implements [prometheus.Collector].
func (m *metrics) Collect(samples chan<- prometheus.Metric) {
	m.mu.Lock()
	tenants := maps.Clone(m.tenants)
	m.mu.Unlock()
	for id, t := range tenants {
		t.collect(id, samples)
	}
}

// registerQueues shows whether the prober has more to do than it, or the host, can carry.
func registerQueues(opts Options, reads readQueue, host *dependent.Host) {
	for queue, waiting := range map[string]func() int{"read": reads.Waiting, "scale_down": host.ScaleDownsWaiting, "restore": host.RestoresWaiting} {
		promauto.With(opts.Registerer).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "holdfast_prober_waiting_requests", Help: "Requests that wait for their turn.", ConstLabels: prometheus.Labels{"queue": queue},
		}, func() float64 { return float64(waiting()) })
	}
}
