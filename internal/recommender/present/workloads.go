package present

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
)

// Workloads are by name. The zero value has none.
type Workloads struct{ byName map[string][]named }

// named is a workload with the kind that the names of its pods suggest, which is what usage goes by.
type named struct {
	kind string
	*Workload
}

func (ws *Workloads) put(id history.Workload, w *Workload) {
	if ws.byName == nil {
		ws.byName = map[string][]named{}
	}
	others := slices.DeleteFunc(ws.byName[id.Name], func(n named) bool { return n.kind == id.Kind && n.Namespace == w.Namespace })
	ws.byName[id.Name] = append(others, named{id.Kind, w})
}

// get takes an empty namespace or kind for any, and returns nil unless exactly one workload fits.
func (ws Workloads) get(namespace string, id history.Workload) *Workload {
	var found *Workload
	for _, n := range ws.byName[id.Name] {
		if cmp.Or(namespace, n.Namespace) == n.Namespace && cmp.Or(id.Kind, n.kind) == n.kind {
			if found != nil {
				return nil
			}
			found = n.Workload
		}
	}
	return found
}

// Find returns the workload and the container that a series of an entry is the usage of. Either may be nil.
func (ws Workloads) Find(entry history.Entry, series history.Series) (*Workload, *Container) {
	namespace, name, container := place(entry)
	w := ws.get(namespace, history.Workload{Kind: entry.Kind, Name: name})
	return w, w.Container(cmp.Or(series.Container, container))
}

// Covers reports whether any workload of the source is there.
func (ws Workloads) Covers(source history.Source) bool {
	return slices.ContainsFunc(source, func(entry history.Entry) bool {
		w, _ := ws.Find(entry, history.Series{})
		return w != nil
	})
}

// place takes apart a name such as shop/web/app, which a file may have in one cell.
func place(entry history.Entry) (namespace, name, container string) {
	if parts := strings.SplitN(entry.Workload, "/", 3); entry.Namespace == "" && len(parts) > 1 {
		return parts[0], parts[1], strings.Join(parts[2:], "")
	}
	return entry.Namespace, entry.Workload, ""
}

// Namespaces returns those of a source, in order. The first is empty if a workload has none.
func Namespaces(source history.Source) []string {
	var namespaces []string
	for _, entry := range source {
		namespace, _, _ := place(entry)
		namespaces = append(namespaces, namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// AddKills adds the kills that another source knows of.
func (ws Workloads) AddKills(from Workloads) {
	for name, all := range from.byName {
		for _, other := range all {
			if w := ws.get(other.Namespace, history.Workload{Kind: other.kind, Name: name}); w != nil {
				w.addKills(other.Containers)
				w.AllKillsKnown = w.AllKillsKnown || other.AllKillsKnown
			}
		}
	}
}

func (w *Workload) addKills(from []Container) {
	for _, other := range from {
		if c := w.Container(other.Name); c != nil {
			c.KilledAt = append(c.KilledAt, other.KilledAt...)
		}
	}
}

// A pod is a workload as one of its pods shows it, with a Replicas of 1 if that runs.
type pod struct {
	Workload
	name    string
	created time.Time
	// gone is true of a pod that only tells of its kills.
	gone bool
}

// addPods adds the workloads of some pods, each as its newest pod shows it.
func (ws *Workloads) addPods(pods []*pod) {
	slices.SortFunc(pods, func(a, b *pod) int { return cmp.Or(b.created.Compare(a.created), cmp.Compare(b.name, a.name)) })
	var gone []*pod
	for _, p := range pods {
		id := history.WorkloadOf(p.name)
		switch w := ws.get(p.Namespace, id); {
		case p.gone || w == nil && len(p.Containers) == 0:
			gone = append(gone, p)
		case w == nil:
			p.Name = id.Name
			ws.put(id, &p.Workload)
		default:
			w.Replicas += p.Replicas
			w.addKills(p.Containers)
		}
	}
	for _, p := range gone {
		ws.get(p.Namespace, history.WorkloadOf(p.name)).addKills(p.Containers)
	}
}

// kindOf returns the kind of a pod's workload, given that of its controller, if it has one.
func kindOf(pod, controller string) string {
	switch byName := history.WorkloadOf(pod).Kind; {
	case controller == "ReplicaSet" && byName == "Deployment", controller == "Job" && byName == "CronJob":
		return byName
	case controller == "", controller == "<none>", controller == "Node":
		return "Pod"
	}
	return controller
}

// addAutoscaler notes an HPA that goes by the utilization of a resource, in one container or in all.
func (ws Workloads) addAutoscaler(namespace, kind, name string, resource corev1.ResourceName, container string) {
	for _, w := range ws.byName[name] {
		if w.Namespace != namespace || cmp.Or(kind, w.Kind) != w.Kind {
			continue
		}
		// A series without a container may have been given the name of the one that was scraped.
		all := container == "" || w.Container(container) == nil
		for i := range w.Containers {
			for _, r := range Resources {
				if c := &w.Containers[i]; r.Name() == resource && (all || c.Name == container) {
					c.Autoscaled[r] = true
				}
			}
		}
	}
}
