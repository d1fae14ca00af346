package history

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A Source is the history of some workloads, in order of name. They are loaded one
// at a time, so that only one need be in memory.
type Source []Entry

// An Entry is one workload of a source.
type Entry struct {
	// Workload is its name, without namespace or kind.
	Workload string
	// Namespace and Kind are empty where the source does not have them. Kind is that of [WorkloadOf].
	Namespace, Kind string
	// LastPod is the pod that was seen last. Only Prometheus has it.
	LastPod string
	// Load returns a series for each of its containers.
	Load func(context.Context) ([]Series, error)
}

// A Series is the usage of one container, over all pods of its workload.
type Series struct {
	// Name is namespace/workload/container, or as much of it as the source has. It
	// is safe to print.
	Name string
	// Container is empty where the source does not have it.
	Container string
	// Samples are in order of time.
	Samples []sizing.Sample
}

// titles returns what to call the workloads of a namespace. Where two share a name, the kind is added.
func titles(workloads []Workload) map[Workload]string {
	titles, kinds := map[Workload]string{}, map[string]int{}
	for _, w := range workloads {
		if titles[w] == "" {
			titles[w] = w.Name
			kinds[w.Name]++
		}
	}
	for w := range titles {
		if kinds[w.Name] > 1 {
			titles[w] += "(" + w.Kind + ")"
		}
	}
	return titles
}

func seriesName(namespace, workload, container string) string {
	parts := slices.DeleteFunc([]string{namespace, workload, container}, func(part string) bool { return part == "" })
	name := strings.Join(parts, "/")
	if !printable(name) {
		return strconv.Quote(name)
	}
	return name
}

// interleave numbers the pods, and joins their samples.
func interleave(pods [][]sizing.Sample) []sizing.Sample {
	if len(pods) == 1 {
		return pods[0]
	}
	for pod, samples := range pods {
		for i := range samples {
			samples[i].Pod = pod
		}
	}
	samples := slices.Concat(pods...)
	slices.SortStableFunc(samples, func(a, b sizing.Sample) int { return a.At.Compare(b.At) })
	return samples
}
