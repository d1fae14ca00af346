package graph

import (
	"errors"
	"time"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

func (t translation) httpRule(spec *gatewayv1.HTTPRouteRule) (table.Rule, error) {
	rule := t.action(spec.Filters, spec.BackendRefs)
	for _, m := range spec.Matches {
		match, err := httpMatch(m)
		if err != nil {
			return rule, err
		}
		rule.Matches = append(rule.Matches, match)
	}
	var requestErr, backendErr, backoffErr error
	if spec.Timeouts != nil {
		rule.Timeouts.Request, requestErr = time.ParseDuration(valueOr(spec.Timeouts.Request, "0"))
		rule.Timeouts.BackendRequest, backendErr = time.ParseDuration(valueOr(spec.Timeouts.BackendRequest, "0"))
	}
	if spec.Retry != nil {
		rule.Retry.Attempts = ptr.Deref(spec.Retry.Attempts, 1)
		rule.Retry.Backoff, backoffErr = time.ParseDuration(valueOr(spec.Retry.Backoff, "0"))
		for _, code := range spec.Retry.Codes {
			rule.Retry.Codes = append(rule.Retry.Codes, int(code))
		}
	}
	return rule, errors.Join(requestErr, backendErr, backoffErr)
}

func httpMatch(spec gatewayv1.HTTPRouteMatch) (match table.Match, err error) {
	match.Method = valueOr(spec.Method, "")
	if spec.Path != nil {
		if match.Path, err = pathMatch(spec.Path); err != nil {
			return match, err
		}
	}
	for _, header := range spec.Headers {
		if match.Headers, err = appendHeaderMatch(match.Headers, string(header.Name), valueOr(header.Type, exact), header.Value); err != nil {
			return match, err
		}
	}
	for _, param := range spec.QueryParams {
		value, err := valueMatch(string(param.Name), valueOr(param.Type, exact), param.Value)
		if err != nil {
			return match, err
		}
		match.Query = append(match.Query, value)
	}
	return match, nil
}

func pathMatch(spec *gatewayv1.HTTPPathMatch) (table.PathMatch, error) {
	value := valueOr(spec.Value, "/")
	switch how := valueOr(spec.Type, prefix); how {
	case prefix:
		return table.PathMatch{Type: table.PathPrefix, Value: value}, nil
	case exact:
		return table.PathMatch{Type: table.PathExact, Value: value}, nil
	default:
		match, err := valueMatch("", how, value)
		return table.PathMatch{Type: table.PathRegexp, Regexp: match.Regexp}, err
	}
}
