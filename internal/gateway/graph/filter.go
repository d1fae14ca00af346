package graph

import (
	"cmp"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/filter"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// action is the part of a rule that says what to do with a request.
//
// A filter that the gateway cannot apply may be the one that checks who is calling.
// So the requests that it would see get 500: they neither skip it, nor fall through
// to another rule.
func (t translation) action(filters []gatewayv1.HTTPRouteFilter, backends []gatewayv1.HTTPBackendRef) table.Rule {
	var rule table.Rule
	var ok bool
	if rule.Filters, ok = t.filters(filters); !ok {
		return table.Rule{}
	}
	for _, spec := range backends {
		ref := t.backendRef(spec.BackendRef)
		if ref.Filters, ok = t.filters(spec.Filters); !ok {
			ref.Backend = table.BackendID{}
		} else if len(ref.Filters.Answer)+len(ref.Filters.LastResponse)+len(ref.Filters.Mirrors) > 0 {
			t.noteUnresolved(newProblem(gatewayv1.RouteReasonUnsupportedValue, "A backend's filters can only change headers and rewrite"))
			ref.Backend = table.BackendID{}
		}
		rule.Backends = append(rule.Backends, ref)
	}
	return rule
}

func (t translation) filters(specs []gatewayv1.HTTPRouteFilter) (filters table.Filters, ok bool) {
	for _, spec := range specs {
		if spec.RequestMirror != nil {
			if mirror := t.mirror(spec.RequestMirror); mirror.Backend != (table.BackendID{}) {
				filters.Mirrors = append(filters.Mirrors, mirror)
			}
		} else if !filter.Add(&filters, &spec) {
			t.noteUnresolved(newProblem(gatewayv1.RouteReasonInvalidKind, "Filters of type %s are not supported", spec.Type))
			return table.Filters{}, false
		}
	}
	return filters, true
}

func (t translation) noteUnresolved(p *problem) { t.unresolved = cmp.Or(t.unresolved, p) }

func (t translation) mirror(spec *gatewayv1.HTTPRequestMirrorFilter) table.Mirror {
	mirror := table.Mirror{Backend: t.backendRef(gatewayv1.BackendRef{BackendObjectReference: spec.BackendRef}).Backend}
	switch {
	case spec.Percent != nil:
		mirror.Numerator, mirror.Denominator = *spec.Percent, 100
	case spec.Fraction != nil:
		mirror.Numerator, mirror.Denominator = spec.Fraction.Numerator, ptr.Deref(spec.Fraction.Denominator, 100)
	}
	return mirror
}
