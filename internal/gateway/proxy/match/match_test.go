package match_test

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

var normalPaths = map[string]string{
	"/":                "/",
	"/a/b/":            "/a/b/",
	"/.well-known/a..": "/.well-known/a..",
	"/a/./b/../c":      "/a/c",
	"/a/b/..":          "/a/",
	"/../../a":         "/a",
	"//a///b//":        "/a/b/",
	"/%61%7e/%2e%2e/b": "/b",
	"/a%2fb%3f%25":     "/a%2Fb%3F%25",
	"/a b\\é":          "/a%20b%5C%C3%A9",
	"/%252e%252e/a":    "/%252e%252e/a",
	// These are refused.
	"a": "", "*": "", "/%": "", "/%2": "", "/%+1": "", "/a/..%2fb": "", "/a%2F../b": "", `/a/..\b`: "", "/a/%2e%2e;x/b": "",
}

func TestNormalPath(t *testing.T) {
	for path, want := range normalPaths {
		if got, err := match.NormalPath(path); got != want || (err != nil) != (want == "") {
			t.Errorf("NormalPath(%q) = %q, %v, want %q", path, got, err, want)
		}
	}
}

func FuzzNormalPath(f *testing.F) {
	for path := range normalPaths {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		if _, err := url.ParseRequestURI(match.TablePath(path)); err != nil {
			t.Errorf("TablePath: %v", err)
		}
		normal, err := match.NormalPath(path)
		if err != nil {
			return
		}
		if again, err := match.NormalPath(normal); again != normal {
			t.Errorf("%q became %q and then %q, %v", path, normal, again, err)
		}
		parsed, err := url.ParseRequestURI(normal)
		if err != nil || parsed.EscapedPath() != normal {
			t.Fatalf("a server reads %q as %v, %v", normal, parsed, err)
		}
		if slices.Contains(strings.FieldsFunc(parsed.Path, func(r rune) bool { return r == '/' || r == '\\' }), "..") {
			t.Errorf("%q decodes to a path that climbs", normal)
		}
	})
}

func FuzzHosts(f *testing.F) {
	for _, seed := range []string{"A.b.test.:80", "[::1]:80", ".test", "x.a.b.test", "b.test", ""} {
		f.Add(seed)
	}
	patterns := []string{"a.b.test", "*.a.b.test", "*.b.test", "*.test", ""} // from the most specific
	var hosts match.Hosts[string]
	for _, pattern := range patterns {
		hosts.Ensure(pattern, func() string { return pattern })
	}
	f.Fuzz(func(t *testing.T, authority string) {
		name := match.Hostname(authority)
		want := slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool {
			suffix, wild := strings.CutPrefix(pattern, "*")
			covers := pattern == "" || pattern == name || wild && name != suffix && strings.HasSuffix(name, suffix)
			return !covers
		})
		if got := slices.Collect(hosts.Matching(name)); !slices.Equal(got, want) {
			t.Errorf("%q matches %q, want %q", name, got, want)
		}
	})
}

func prefix(value string) table.PathMatch { return table.PathMatch{Value: value} }

func find(r *match.Router[int], host, path string) int {
	found, ok := r.Find(&match.Request{
		Hostname: host, Path: path, Method: http.MethodGet, RawQuery: "a=1&a=2&b=x%20y",
		Header: http.Header{"X-A": {"1"}, "X-B": {"1", "2"}},
	})
	if !ok {
		return -1
	}
	return found.Rule
}

func TestPrecedence(t *testing.T) {
	headers := []table.ValueMatch{{Name: "x-a", Value: "1"}, {Name: "X-B", Value: "1,2"}}
	query := []table.ValueMatch{{Name: "a", Value: "1"}, {Name: "b", Regexp: regexp.MustCompile(`^x y$`)}}
	service, method := &table.ValueMatch{Value: "a"}, &table.ValueMatch{Value: "b"}
	type rule struct {
		hostnames []string
		match     table.Match
	}
	// In each list every rule matches the request, and outranks those after it.
	for name, rules := range map[string][]rule{
		"HTTP": {
			{hostnames: []string{"x.a.test"}},
			{hostnames: []string{"other.test", "*.a.test"}, match: table.Match{Path: prefix("/a")}},
			{hostnames: []string{"*.test"}, match: table.Match{Path: prefix("/a/b")}},
			{match: table.Match{Path: table.PathMatch{Type: table.PathExact, Value: "/a/%62"}}},
			{match: table.Match{Path: table.PathMatch{Type: table.PathRegexp, Regexp: regexp.MustCompile(`^/./b$`)}}},
			{match: table.Match{Path: prefix("/a/b/")}},
			{match: table.Match{Path: prefix("/a"), Method: http.MethodGet}},
			{match: table.Match{Path: prefix("/a"), Headers: headers}},
			{match: table.Match{Path: prefix("/a"), Headers: headers[:1]}},
			{match: table.Match{Path: prefix("/a"), Query: query}},
			{match: table.Match{Path: prefix("/a"), Query: query[:1]}},
			{match: table.Match{Path: prefix("/a")}},
			{},
		},
		"gRPC": {
			{match: table.Match{GRPCService: service, GRPCMethod: method}},
			{match: table.Match{GRPCService: service, Headers: headers}},
			{match: table.Match{GRPCService: service}},
			{match: table.Match{GRPCMethod: method}},
			{match: table.Match{Headers: headers}},
		},
	} {
		var router match.Router[int]
		for i, r := range slices.Backward(rules) {
			router.Add(r.hostnames, []table.Match{r.match}, i)
			router.Add(r.hostnames, []table.Match{r.match}, 100+i) // A younger twin never wins.
			if got := find(&router, "x.a.test", "/a/b"); got != i {
				t.Errorf("%s: rule %d won, want %d", name, got, i)
			}
		}
	}
}

func TestNearMisses(t *testing.T) {
	for name, m := range map[string]table.Match{
		"part of a segment":     {Path: prefix("/a/b")},
		"exact with a slash":    {Path: table.PathMatch{Type: table.PathExact, Value: "/a/bc/"}},
		"regular expression":    {Path: table.PathMatch{Type: table.PathRegexp, Regexp: regexp.MustCompile(`^/a$`)}},
		"method":                {Method: http.MethodPost},
		"absent header":         {Headers: []table.ValueMatch{{Name: "X-C", Regexp: regexp.MustCompile(``)}}},
		"one of a header's two": {Headers: []table.ValueMatch{{Name: "X-B", Value: "1"}}},
		"a parameter's second":  {Query: []table.ValueMatch{{Name: "a", Value: "2"}}},
		"gRPC method":           {GRPCService: &table.ValueMatch{Value: "a"}, GRPCMethod: &table.ValueMatch{Value: "b"}},
	} {
		var router match.Router[int]
		router.Add([]string{"a.test"}, []table.Match{m}, 1)
		router.Add([]string{"*.a.test"}, nil, 2)
		router.Add([]string{"*.test"}, nil, 3)
		if got := find(&router, "a.test", "/a/bc"); got != 3 {
			t.Errorf("%s: rule %d won, want the wider hostname's", name, got)
		}
	}
}
