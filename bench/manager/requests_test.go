package main

import (
	"maps"
	"testing"
)

func TestRequestReport(t *testing.T) {
	for _, c := range []struct {
		name          string
		first, second requests // holdfast's windows
		missed        bool
	}{
		{"the same", requests{"update leases": 30}, requests{"update leases": 30}, false},
		{"one at each edge", requests{"update leases": 31}, requests{"update leases": 31}, false},
		{"more than the edges explain", requests{"update leases": 31}, requests{"update leases": 32}, true},
		{"a new kind, in fewer requests", requests{"update leases": 20, "list nodes": 1}, requests{"update leases": 20}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			base := sample{program: stock, requests: requests{"update leases": 30}}
			samples := []sample{base, {program: holdfast, requests: c.first}, {program: holdfast, requests: c.second}, base}
			if r := requestReport(options{rounds: 2}, samples); r.Missed() != c.missed {
				t.Errorf("missed is %v, want %v:\n%s", r.Missed(), c.missed, r.Markdown())
			}
		})
	}
}

func TestCountRequests(t *testing.T) {
	got, err := countRequests([]byte(`{"verb": "update", "objectRef": {"apiGroup": "coordination.k8s.io", "resource": "leases", "name": "a"}}
{"verb": "update", "objectRef": {"apiGroup": "coordination.k8s.io", "resource": "leases", "name": "b"}}
{"verb": "patch", "objectRef": {"resource": "nodes", "subresource": "status"}}
{"verb": "get", "requestURI": "/apis?timeout=32s"}
{"verb": "unfini`))
	want := requests{"update coordination.k8s.io/leases": 2, "patch nodes/status": 1, "get /apis": 1}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
