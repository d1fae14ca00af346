package history

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/prometheus"
)

const podA, podB = "web-7d9f8b6c5d-x2k4p", "web-7d9f8b6c5d-zzzzz"

// clusterCases are by namespace. Each has two series of one workload: a pod, and then labels and their values.
var clusterCases = map[string]struct{ a, b, selector, wantError string }{
	"named":        {a: podA + " k8s_cluster_name a", b: podB + " k8s_cluster_name b", wantError: `choose one with --prometheus-selector 'k8s_cluster_name="a"'`},
	"unheard-of":   {a: podA + " fleet a", b: podB + " fleet b", wantError: `the label fleet is both "a" and "b"`},
	"same-pod":     {a: "web-0 env a id 1", b: "web-0 env b id 2", wantError: "the label env"},
	"only-the-job": {a: "web-0 job a id 1 instance x", b: "web-0 job b id 2 instance y", wantError: `the pod "web-0" runs on both`},
	"node-labels-and-region": {
		a: podA + " kubernetes_io_hostname x region a", b: podB + " kubernetes_io_hostname y region b", wantError: "the label region",
	},
	"all-chosen":  {a: "web-0 env a id 1 instance x", b: "web-0 env b id 2 instance y", selector: `env=~".*"`},
	"nodes":       {a: podA + " node x instance x topology_kubernetes_io_zone a image v1", b: podB + " node y instance y topology_kubernetes_io_zone b image v2"},
	"node-labels": {a: podA + " kubernetes_io_hostname x team a", b: podB + " kubernetes_io_hostname y team b"},
	"replicas":    {a: podA + " prometheus_replica 0", b: podA + " prometheus_replica 1"},
	"two-servers": {a: podA + " prometheus a id 1", b: podA + " prometheus b id 1"},
}

func clusterContainers() (containers []prometheus.Container) {
	for namespace, c := range clusterCases {
		for _, words := range [][]string{strings.Fields(c.a), strings.Fields(c.b)} {
			containers = append(containers, run(namespace, words[0], "app", 0, 200, 1, 100, words[1:]...))
		}
	}
	// A StatefulSet's pod that moves to another node is no second cluster.
	return append(containers,
		run("moved", "web-0", "app", 0, 190, 1, 100, "id", "1", "instance", "x"),
		run("moved", "web-0", "app", 191, 400, 1, 100, "id", "2", "instance", "y"))
}

func testClusters(t *testing.T, url string) {
	for _, namespace := range append(slices.Collect(maps.Keys(clusterCases)), "moved") {
		t.Run(namespace, func(t *testing.T) {
			c := clusterCases[namespace]
			p, err := NewPrometheus(PrometheusOptions{URL: url, Selector: c.selector})
			labtest.Must(t, err)
			source, err := p.Survey(t.Context(), Selection{Namespaces: []string{namespace}, From: noon, To: minute(400)})
			if c.wantError != "" {
				wantError(t, err, c.wantError)
			} else if err != nil || len(source) != 1 {
				t.Errorf("got %d workloads, %v", len(source), err)
			}
		})
	}
}
