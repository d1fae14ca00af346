package graph

import (
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/filter"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

func (t translation) grpcRule(spec *gatewayv1.GRPCRouteRule) (table.Rule, error) {
	var backends []gatewayv1.HTTPBackendRef
	for _, ref := range spec.BackendRefs {
		backends = append(backends, gatewayv1.HTTPBackendRef{BackendRef: ref.BackendRef, Filters: filter.FromGRPC(ref.Filters)})
	}
	rule := t.action(filter.FromGRPC(spec.Filters), backends)
	for _, m := range spec.Matches {
		match, err := grpcMatch(m)
		if err != nil {
			return rule, err
		}
		rule.Matches = append(rule.Matches, match)
	}
	return rule, nil
}

func grpcMatch(spec gatewayv1.GRPCRouteMatch) (match table.Match, err error) {
	for _, header := range spec.Headers {
		if match.Headers, err = appendHeaderMatch(match.Headers, string(header.Name), valueOr(header.Type, exact), header.Value); err != nil {
			return match, err
		}
	}
	if spec.Method == nil {
		return match, nil
	}
	part := func(value *string) (*table.ValueMatch, error) {
		if valueOr(value, "") == "" {
			return nil, nil
		}
		m, err := valueMatch("", valueOr(spec.Method.Type, exact), *value)
		return &m, err
	}
	if match.GRPCService, err = part(spec.Method.Service); err != nil {
		return match, err
	}
	match.GRPCMethod, err = part(spec.Method.Method)
	return match, err
}
