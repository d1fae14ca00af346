// Package filter has the filters of HTTPRoutes and GRPCRoutes. Each is one type, with how it is made from the
// Gateway API and what it does to a request. The proxy calls them through the interfaces of package table.
//
// To add a filter, write a type with one or more of those interfaces, give it a case in [Add], and list it in
// [Features]. If GRPCRoutes have it too, copy its field in [FromGRPC].
//
// RequestMirror is not here. It is a second backend of its rule, so the graph resolves it and the proxy sends to it.
package filter

import (
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/features"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// Features are the conformance features that the filters provide.
var Features = []features.FeatureName{
	features.SupportHTTPRoute303RedirectStatusCode,
	features.SupportHTTPRoute307RedirectStatusCode,
	features.SupportHTTPRoute308RedirectStatusCode,
	features.SupportHTTPRouteBackendRequestHeaderModification,
	features.SupportHTTPRouteCORS,
	features.SupportHTTPRouteHostRewrite,
	features.SupportHTTPRoutePathRedirect,
	features.SupportHTTPRoutePathRewrite,
	features.SupportHTTPRoutePortRedirect,
	features.SupportHTTPRouteResponseHeaderModification,
	features.SupportHTTPRouteSchemeRedirect,
}

// Add adds the filter that spec describes, and reports whether its type is supported. The API server has refused a
// list in which a type is repeated.
func Add(to *table.Filters, spec *gatewayv1.HTTPRouteFilter) bool {
	switch {
	case spec.RequestHeaderModifier != nil:
		// First, so that a rewrite's hostname wins over a Host header.
		to.Request = slices.Insert(to.Request, 0, table.RequestEditor(newHeaderEdits(spec.RequestHeaderModifier)))
	case spec.ResponseHeaderModifier != nil:
		to.Response = append(to.Response, newHeaderEdits(spec.ResponseHeaderModifier))
	case spec.URLRewrite != nil:
		to.Request = append(to.Request, newRewrite(spec.URLRewrite))
	case spec.RequestRedirect != nil:
		to.Answer = append(to.Answer, newRedirect(spec.RequestRedirect))
	case spec.CORS != nil:
		// First, since browsers do not follow the redirect of a preflight request.
		to.Answer = slices.Insert(to.Answer, 0, table.Answerer((*cors)(spec.CORS)))
		to.LastResponse = append(to.LastResponse, (*cors)(spec.CORS))
	default:
		return false
	}
	return true
}

// FromGRPC relies on a GRPCRoute's filters being a subset of an HTTPRoute's.
func FromGRPC(filters []gatewayv1.GRPCRouteFilter) (converted []gatewayv1.HTTPRouteFilter) {
	for _, f := range filters {
		converted = append(converted, gatewayv1.HTTPRouteFilter{
			Type:                   gatewayv1.HTTPRouteFilterType(f.Type),
			RequestHeaderModifier:  f.RequestHeaderModifier,
			ResponseHeaderModifier: f.ResponseHeaderModifier,
			RequestMirror:          f.RequestMirror,
		})
	}
	return converted
}
