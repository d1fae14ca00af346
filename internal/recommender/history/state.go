package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
)

// A StateQuery is for series that describe the objects of a namespace, as kube-state-metrics' do.
type StateQuery struct {
	Namespace string
	Metrics   []string
	// Where lists, for some labels, the values that a series may have.
	Where map[string][]string
	// The answer has the last value of each series that had one in the Period up to At.
	// Without a period, it has the series that exist at that time.
	At     time.Time
	Period time.Duration
}

// State answers the query, from the cluster that the selector chooses.
func (p *Prometheus) State(ctx context.Context, q StateQuery) (model.Vector, error) {
	// The series have another job and instance than cAdvisor's.
	matchers := slices.DeleteFunc(slices.Clone(p.matchers), func(m matcher) bool { return isLocal(m.label) })
	matchers = append(matchers, oneOf(model.MetricNameLabel, q.Metrics), inNamespace(q.Namespace))
	for label, values := range q.Where {
		matchers = append(matchers, oneOf(label, values))
	}
	query := selector(matchers)
	if q.Period > 0 {
		query = fmt.Sprintf("last_over_time(%s%s)", query, lookBack(q.Period))
	}
	return queryAt[model.Vector](ctx, p, query, q.At)
}
