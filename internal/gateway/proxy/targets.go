package proxy

import (
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/balance"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// targets share a route's traffic by weight.
type targets struct {
	route string
	split *balance.Split
	list  []target
	// none stands for the requests that reach no backend.
	none target
}

type target struct {
	backend *backend // nil if the reference is invalid
	filters *table.Filters
	meter   *meter
}

// noFilters stands for those of a rule or a target that a request does not have.
var noFilters = new(table.Filters)

// newTargets takes meters, which releaseMeters gives back.
func (p *Proxy) newTargets(route string, refs []table.BackendRef) *targets {
	t := &targets{route: route, list: make([]target, len(refs))}
	t.none = target{filters: noFilters, meter: p.metrics.meters.take(meterID{route: route})}
	weights := make([]int32, len(refs))
	for i := range refs {
		ref := &refs[i]
		weights[i], t.list[i] = ref.Weight, t.none
		if b := p.backends[ref.Backend]; b != nil {
			t.list[i] = target{backend: b, filters: &ref.Filters, meter: p.metrics.meters.take(meterID{route, b.id.Name})}
		}
	}
	t.split = balance.NewSplit(weights...)
	return t
}

func (p *Proxy) releaseMeters(t *targets) {
	p.metrics.meters.release(t.none.meter)
	for _, target := range t.list {
		if target.backend != nil {
			p.metrics.meters.release(target.meter)
		}
	}
}

func (t *targets) next() *target {
	if i, ok := t.split.Next(); ok {
		return &t.list[i]
	}
	return &t.none
}
