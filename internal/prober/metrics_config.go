package prober

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// publishDependents lets an alert see a dependent leave the config during a hold. The
// prober itself cannot: its permissions on that dependent go with the entry.
func publishDependents(registerer prometheus.Registerer, dependents []dependent.Dependent) {
	info := promauto.With(registerer).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_prober_dependent_info", Help: "1 for each dependent in the config.",
	}, []string{"dependent"})
	for _, d := range dependents {
		info.WithLabelValues(d.String()).Set(1)
	}
}

// credentials reports when the tenant's should have been replaced. It parses only new ones.
func (r *reporter) credentials(access tenant.Access) {
	if access == r.tenant.Access {
		return
	}
	var unix int64
	if by := access.Validity().RenewBy(); !by.IsZero() {
		unix = by.Unix()
	}
	r.metrics.renewBy.set(float64(unix))
}
