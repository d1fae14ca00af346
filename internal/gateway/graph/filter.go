package graph

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// action is the part of a rule that says what to do with a request.
//
// A filter that the gateway cannot apply may be the one that checks who is calling.
// So the requests that it would see get 500: they neither skip it, nor fall through
// to another rule.
func (t *translation) action(filters []gatewayv1.HTTPRouteFilter, backends []gatewayv1.HTTPBackendRef) table.Rule {
	var rule table.Rule
	var ok bool
	if rule.Filters, ok = t.filters(filters); !ok {
		return table.Rule{}
	}
	for _, spec := range backends {
		ref := t.backendRef(spec.BackendRef)
		if ref.Filters, ok = t.filters(spec.Filters); !ok {
			ref.Backend = nil
		} else if ref.Filters.Redirect != nil || ref.Filters.CORS != nil || len(ref.Filters.Mirrors) > 0 {
			t.noteUnresolved(newProblem(gatewayv1.RouteReasonUnsupportedValue, "A backend's filters can only change headers and rewrite"))
			ref.Backend = nil
		}
		rule.Backends = append(rule.Backends, ref)
	}
	return rule
}

func (t *translation) filters(specs []gatewayv1.HTTPRouteFilter) (filters table.Filters, ok bool) {
	for _, spec := range specs {
		switch {
		case spec.RequestHeaderModifier != nil:
			filters.RequestHeaders = append(filters.RequestHeaders, headerChange(spec.RequestHeaderModifier))
		case spec.ResponseHeaderModifier != nil:
			filters.ResponseHeaders = append(filters.ResponseHeaders, headerChange(spec.ResponseHeaderModifier))
		case spec.RequestRedirect != nil:
			filters.Redirect = redirect(spec.RequestRedirect)
		case spec.URLRewrite != nil:
			filters.Rewrite = &table.Rewrite{Hostname: valueOr(spec.URLRewrite.Hostname, ""), Path: pathChange(spec.URLRewrite.Path)}
		case spec.RequestMirror != nil:
			if mirror := t.mirror(spec.RequestMirror); mirror.Backend != nil {
				filters.Mirrors = append(filters.Mirrors, mirror)
			}
		case spec.CORS != nil:
			filters.CORS = cors(spec.CORS)
		default:
			t.noteUnresolved(newProblem(gatewayv1.RouteReasonInvalidKind, "Filters of type %s are not supported", spec.Type))
			return table.Filters{}, false
		}
	}
	return filters, true
}

func (t *translation) noteUnresolved(p *problem) { t.unresolved = cmp.Or(t.unresolved, p) }

func headerChange(spec *gatewayv1.HTTPHeaderFilter) table.HeaderChange {
	convert := func(specs []gatewayv1.HTTPHeader) (headers []table.Header) {
		for _, h := range specs {
			headers = append(headers, table.Header{Name: string(h.Name), Value: h.Value})
		}
		return headers
	}
	return table.HeaderChange{Set: convert(spec.Set), Add: convert(spec.Add), Remove: spec.Remove}
}

func redirect(spec *gatewayv1.HTTPRequestRedirectFilter) *table.Redirect {
	return &table.Redirect{
		Scheme:     valueOr(spec.Scheme, ""),
		Hostname:   valueOr(spec.Hostname, ""),
		Port:       uint16(ptr.Deref(spec.Port, 0)),
		Path:       pathChange(spec.Path),
		StatusCode: ptr.Deref(spec.StatusCode, 0),
	}
}

func pathChange(spec *gatewayv1.HTTPPathModifier) *table.PathChange {
	switch {
	case spec == nil:
		return nil
	case spec.ReplacePrefixMatch != nil:
		return &table.PathChange{PrefixOnly: true, Value: *spec.ReplacePrefixMatch}
	default:
		return &table.PathChange{Value: valueOr(spec.ReplaceFullPath, "/")}
	}
}

func (t *translation) mirror(spec *gatewayv1.HTTPRequestMirrorFilter) table.Mirror {
	mirror := table.Mirror{Backend: t.backendRef(gatewayv1.BackendRef{BackendObjectReference: spec.BackendRef}).Backend}
	switch {
	case spec.Percent != nil:
		mirror.Numerator, mirror.Denominator = *spec.Percent, 100
	case spec.Fraction != nil:
		mirror.Numerator, mirror.Denominator = spec.Fraction.Numerator, ptr.Deref(spec.Fraction.Denominator, 100)
	}
	return mirror
}

func cors(spec *gatewayv1.HTTPCORSFilter) *table.CORS {
	return &table.CORS{
		AllowOrigins:     plainStrings(spec.AllowOrigins),
		AllowMethods:     plainStrings(spec.AllowMethods),
		AllowHeaders:     plainStrings(spec.AllowHeaders),
		ExposeHeaders:    plainStrings(spec.ExposeHeaders),
		AllowCredentials: ptr.Deref(spec.AllowCredentials, false),
		MaxAge:           time.Duration(spec.MaxAge) * time.Second,
	}
}
