package prometheus

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// State returns series of a namespace that have one scrape, as a stand-in for kube-state-metrics.
// Each line has a metric, any number of label=value, and the value.
func State(t testing.TB, namespace string, at time.Time, lines string) (all []Series) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		words := strings.Fields(line)
		value, err := strconv.ParseFloat(words[len(words)-1], 64)
		labtest.Must(t, err)
		labels := map[string]string{"__name__": words[0], "namespace": namespace, "job": "kube-state-metrics"}
		for _, pair := range words[1 : len(words)-1] {
			name, value, _ := strings.Cut(pair, "=")
			labels[name] = value
		}
		all = append(all, Series{labels, []Point{{at, value}}})
	}
	return all
}
