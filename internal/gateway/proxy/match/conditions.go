package match

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// Request is what rules are matched against.
type Request struct {
	// Hostname and Path come from the functions Hostname and NormalPath.
	Hostname, Path string
	// Authority is the Host header as it was sent.
	Authority string
	Method    string
	RawQuery  string
	Header    http.Header

	query url.Values // parsed when first needed
}

func (r *Request) header(name string) (string, bool) {
	if name == "Host" {
		return r.Authority, true
	}
	values := r.Header[name]
	return strings.Join(values, ","), len(values) > 0
}

func (r *Request) parameter(name string) (string, bool) {
	if r.query == nil {
		r.query, _ = url.ParseQuery(r.RawQuery) // The well-formed parameters still count.
	}
	return r.query.Get(name), r.query.Has(name)
}

// conditions is a match whose header names are canonical. Exact paths and prefixes are left to the index.
type conditions table.Match

func newConditions(m table.Match) conditions {
	m.Headers = slices.Clone(m.Headers)
	for i := range m.Headers {
		m.Headers[i].Name = http.CanonicalHeaderKey(m.Headers[i].Name)
	}
	return conditions(m)
}

func (c *conditions) outranks(other *conditions) bool {
	return cmp.Or(
		cmp.Compare(specificity(c.GRPCService), specificity(other.GRPCService)),
		cmp.Compare(specificity(c.GRPCMethod), specificity(other.GRPCMethod)),
		cmp.Compare(min(1, len(c.Method)), min(1, len(other.Method))),
		cmp.Compare(len(c.Headers), len(other.Headers)),
		cmp.Compare(len(c.Query), len(other.Query)),
	) > 0
}

func specificity(m *table.ValueMatch) int {
	switch {
	case m == nil:
		return 0
	case m.Regexp != nil:
		return 1
	default:
		return 1 + len(m.Value)
	}
}

func (c *conditions) satisfiedBy(r *Request) bool {
	if c.Method != "" && c.Method != r.Method {
		return false
	}
	if c.Path.Type == table.PathRegexp && !c.Path.Regexp.MatchString(r.Path) {
		return false
	}
	for i := range c.Headers {
		if value, ok := r.header(c.Headers[i].Name); !ok || !accepts(&c.Headers[i], value) {
			return false
		}
	}
	for i := range c.Query {
		if value, ok := r.parameter(c.Query[i].Name); !ok || !accepts(&c.Query[i], value) {
			return false
		}
	}
	if c.GRPCService == nil && c.GRPCMethod == nil {
		return true
	}
	service, method, ok := strings.Cut(strings.TrimPrefix(r.Path, "/"), "/")
	return ok && accepts(c.GRPCService, service) && accepts(c.GRPCMethod, method)
}

func accepts(m *table.ValueMatch, value string) bool {
	switch {
	case m == nil:
		return true
	case m.Regexp != nil:
		return m.Regexp.MatchString(value)
	default:
		return m.Value == value
	}
}
