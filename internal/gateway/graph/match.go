package graph

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// Paths, headers, parameters and methods each have a type for these, with the same values.
const (
	exact             = string(gatewayv1.PathMatchExact)
	prefix            = string(gatewayv1.PathMatchPathPrefix)
	regularExpression = string(gatewayv1.PathMatchRegularExpression)
)

func valueMatch(name, how, value string) (table.ValueMatch, error) {
	switch how {
	case exact:
		return table.ValueMatch{Name: name, Value: value}, nil
	case regularExpression:
		re, err := compileAnchored(value)
		return table.ValueMatch{Name: name, Regexp: re}, err
	default:
		return table.ValueMatch{}, fmt.Errorf("matches of type %s are not supported", how)
	}
}

// appendHeaderMatch ignores all but the first match of a header, as the Gateway API requires.
func appendHeaderMatch(matches []table.ValueMatch, name, how, value string) ([]table.ValueMatch, error) {
	if slices.ContainsFunc(matches, func(m table.ValueMatch) bool { return strings.EqualFold(m.Name, name) }) {
		return matches, nil
	}
	match, err := valueMatch(name, how, value)
	return append(matches, match), err
}

func compileAnchored(pattern string) (*regexp.Regexp, error) {
	// On its own first, or "a)|(b" would slip out of the anchors.
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile("^(?:" + pattern + ")$")
}
