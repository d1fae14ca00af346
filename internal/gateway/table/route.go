package table

import (
	"regexp"
	"time"
)

// Route is an HTTPRoute or a GRPCRoute, as attached to one listener.
type Route struct {
	// Name labels metrics and logs, such as "HTTPRoute/namespace/name".
	Name string
	// Hostnames are written as in Listener. None means all that the listener takes. One may be wider than
	// the listener's, and then ranks as the wildcard that it is.
	Hostnames []string
	// Owner, unless empty, keeps requests for Hostnames that match no rule from the wider hostnames of other owners.
	Owner string
	// GRPC marks a GRPCRoute: its backends are spoken to in HTTP/2 whatever their Protocol, and its matches rank by
	// GRPCService and GRPCMethod.
	GRPC bool
	// KeepPaths forwards a path as it was sent rather than in normal form, if both forms match the same rule.
	KeepPaths bool
	Rules     []Rule
}

// Rule says what happens to the requests that satisfy any of its matches.
type Rule struct {
	// Matches are alternatives. None matches every request.
	Matches []Match
	Filters Filters
	// Backends share the requests by weight. Without a redirect or a backend of any weight, the answer is 500.
	Backends []BackendRef
	Timeouts Timeouts
	Retry    Retry
}

// Retry sends an idempotent request again after a failed connection, a BackendRequest timeout or one of Codes.
type Retry struct {
	// Attempts is how often at most. The zero Retry leaves it to the proxy, which sends a request again once, and
	// only after a failed connection.
	Attempts int
	Codes    []int
	// Backoff is the least time between two attempts.
	Backoff time.Duration
}

// Timeouts bound a request until the end of its response, and give 504. Zero means no limit. Neither applies to a
// connection once it is upgraded.
type Timeouts struct {
	Request        time.Duration
	BackendRequest time.Duration
}

// Match is satisfied when all its parts are. The zero Match is satisfied by every request.
type Match struct {
	Path PathMatch
	// Method is in upper case. Empty means any.
	Method string
	// Headers are named in any case. The values of a repeated header are joined with commas.
	Headers []ValueMatch
	// Query compares the first value of each parameter.
	Query []ValueMatch
	// GRPCService and GRPCMethod compare the two parts of a gRPC path; their Name is unused. Nil means any.
	GRPCService, GRPCMethod *ValueMatch
}

// PathMatchType is how a path is compared.
type PathMatchType int

// Exact matches rank first, then regular expressions, then prefixes from the longest.
const (
	// PathPrefix compares whole segments, and ignores a trailing slash in the prefix.
	PathPrefix PathMatchType = iota
	PathExact
	PathRegexp
)

// PathMatch compares the path in its escaped, normal form, which is also the form that is forwarded. The zero
// PathMatch is satisfied by every path.
type PathMatch struct {
	Type PathMatchType
	// Value is for PathPrefix and PathExact.
	Value string
	// Regexp is for PathRegexp. It is used as it is, so anchor it to match the whole path.
	Regexp *regexp.Regexp
}

// ValueMatch compares a named value, which must be present, with Regexp if that is set and otherwise with Value.
type ValueMatch struct {
	Name   string
	Value  string
	Regexp *regexp.Regexp
}
