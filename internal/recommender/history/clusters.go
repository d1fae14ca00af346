package history

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/prometheus/common/model"
)

// No standard says which label names a cluster, so labels are told apart by the words in their names.
var (
	// localLabel is of a container, its node or its scraper. It differs within a cluster.
	localLabel = regexp.MustCompile(`(?i)(^|[_.])(id|uid|name|container|pod|image|cpu|interface|version|revision|hash|` +
		`node|nodename|host|hostname|ip|address|port|instance|zone|az|rack|arch|os|pool|nodepool|agentpool|nodegroup|` +
		`job|service|endpoint|path|scheme|replica|shard|receive|collector|agent|source)($|[_.])`)
	// placeLabel differs between clusters, whatever other words it has.
	placeLabel = regexp.MustCompile(`(?i)cluster|(^|[_.])(region|env|environment|stage|dc|datacenter|site|tenant|project|account|shoot)($|[_.])`)
)

func isLocal(label string) bool {
	return localLabel.MatchString(label) && !placeLabel.MatchString(label)
}

// checkOneCluster refuses a workload whose series are of several clusters: one figure for
// both would be right for neither. A label that the selector names is the user's choice.
func (p *Prometheus) checkOneCluster(series []scannedSeries, slot time.Duration) error {
	values := map[model.LabelName][]model.LabelValue{}
	for _, s := range series {
		for label, value := range s.labels {
			if seen := values[label]; len(seen) < 2 && !slices.Contains(seen, value) {
				values[label] = append(seen, value)
			}
		}
	}
	// Where a scrape job copies the labels of nodes, any other may be one of those.
	nodeLabels := values["kubernetes_io_hostname"] != nil
	chosen := false
	for _, label := range slices.Sorted(maps.Keys(values)) {
		name, differing := string(label), values[label]
		switch {
		case len(differing) < 2:
		case slices.ContainsFunc(p.matchers, func(m matcher) bool { return m.label == name }):
			chosen = chosen || !isLocal(name)
		case isLocal(name), nodeLabels && !placeLabel.MatchString(name), tellsCopiesApart(series, label):
		default:
			slices.Sort(differing)
			return fmt.Errorf(`the series seem to be of several clusters, since the label %[1]s is both %[2]q and %[3]q; `+
				`choose one with --prometheus-selector '%[1]s=%[2]q', or take all with '%[1]s=~".*"'`, name, differing[0], differing[1])
		}
	}
	if chosen {
		return nil
	}
	return checkRunsOnce(series, slot)
}

// tellsCopiesApart reports whether one cgroup has two values of a label, as when two servers scrape it.
func tellsCopiesApart(series []scannedSeries, label model.LabelName) bool {
	type cgroup struct{ pod, id model.LabelValue }
	seen := map[cgroup]model.LabelValue{}
	for _, s := range series {
		c, value := cgroup{s.labels["pod"], s.labels["id"]}, s.labels[label]
		if c.id == "" || value == "" {
			continue
		}
		if other, ok := seen[c]; ok && other != value {
			return true
		}
		seen[c] = value
	}
	return false
}

// checkRunsOnce finds clusters that only local labels tell apart, by a container that
// runs twice at once. Two runs that follow each other share one slot at most.
func checkRunsOnce(series []scannedSeries, slot time.Duration) error {
	long := map[podContainer][]scannedSeries{}
	for _, s := range series {
		if s.labels["id"] == "" || s.to.Sub(s.from) <= 2*slot {
			continue
		}
		c := containerOf(s.labels)
		for _, other := range long[c] {
			if s.labels["id"] != other.labels["id"] && s.labels["instance"] != other.labels["instance"] && s.overlap(other.span) > 2*slot {
				return fmt.Errorf("the series seem to be of several clusters, since the pod %q runs on both %q and %q; choose one with --prometheus-selector",
					c.pod, other.labels["instance"], s.labels["instance"])
			}
		}
		long[c] = append(long[c], s)
	}
	return nil
}
