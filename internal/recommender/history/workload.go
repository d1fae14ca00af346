package history

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// A Workload is the controller of some pods, as a VerticalPodAutoscaler's
// targetRef names it.
//
// cAdvisor's series do not say who owned a pod, and the pod may be long gone. But
// Kubernetes' controllers build a pod's name from their own, in alphabets that
// spell no word. So "web-api-…" is never taken for a pod of "web".
type Workload struct {
	Kind, Name string
}

func (w Workload) compare(v Workload) int {
	return cmp.Or(cmp.Compare(w.Name, v.Name), cmp.Compare(w.Kind, v.Kind))
}

const (
	// The API server cuts a generateName to this length, and adds five characters.
	maxBase      = 58
	randomSuffix = `[bcdfghjklmnpqrstvwxz2456789]{5}`
	// Five digits could be a random suffix.
	ordinal = `(?:0|[1-9][0-9]{0,3})`
)

// An infix is what a workload adds to its name to name a ReplicaSet or a Job.
type infix struct {
	kind              string
	first, rest       string // character classes
	shortest, longest int
}

var infixes = []infix{
	// The decimal digits of a 32-bit hash, after rand.SafeEncodeString. One hash in
	// 40,000 is shorter than this allows, but "db" is a word.
	{kind: "Deployment", first: `[4-9bcdf]`, rest: `[4-9bcdf]`, shortest: 6, longest: 10},
	// The scheduled time in minutes since 1970.
	{kind: "CronJob", first: `[23]`, rest: `[0-9]`, shortest: 8, longest: 8},
}

// fewestKept is how much of an infix must survive the cut, to tell it from the end
// of a longer name. It is what is left after the longest name of a CronJob.
const fewestKept = 5

func (i infix) pattern(shortest, longest int) string {
	return fmt.Sprintf("%s%s{%d,%d}", i.first, i.rest, shortest-1, longest-1)
}

// PodPattern returns an expression, to be anchored at both ends, for the names of
// the pods that w has ever had. It returns false if names cannot tell: for other
// kinds than Kubernetes' own, and if the name is so long that pods have only part of it.
//
// The pods of an Indexed Job do not match: "migrate-2-…" may belong to "migrate-2".
func (w Workload) PodPattern() (string, bool) {
	prefix := regexp.QuoteMeta(w.Name) + "-"
	room := maxBase - len(w.Name) - len("-")
	switch w.Kind {
	case "StatefulSet":
		return prefix + ordinal, true
	case "DaemonSet", "Job", "ReplicaSet", "ReplicationController":
		return prefix + randomSuffix, room >= 0
	}
	for _, i := range infixes {
		switch {
		case i.kind != w.Kind || room < fewestKept:
		case room > i.longest:
			return prefix + i.pattern(i.shortest, i.longest) + "-" + randomSuffix, true
		case room > i.shortest:
			return prefix + "(?:" + i.pattern(i.shortest, room-1) + "-|" + i.pattern(room, room) + ")" + randomSuffix, true
		default:
			return prefix + i.pattern(room, room) + randomSuffix, true
		}
	}
	return "", false
}

// An owner reads a workload's name from the name of its pod.
type owner struct {
	kind    string
	pattern *regexp.Regexp
}

var owners = func() []owner {
	var owners []owner
	add := func(kind, tail string) {
		owners = append(owners, owner{kind, regexp.MustCompile(`^(.+)-` + tail + `$`)})
	}
	for _, i := range infixes {
		add(i.kind, i.pattern(fewestKept, i.longest)+"-?"+randomSuffix)
	}
	add("StatefulSet", ordinal)
	add("DaemonSet", randomSuffix)
	return owners
}()

// WorkloadOf is the reverse of PodPattern. Jobs and bare ReplicaSets name their
// pods as DaemonSets do, and are taken for those. Any other pod is its own workload.
func WorkloadOf(pod string) Workload {
	for _, o := range owners {
		name := o.pattern.FindStringSubmatch(pod)
		if name == nil {
			continue
		}
		if w := (Workload{o.kind, name[1]}); w.hasSuffix(pod[len(w.Name):]) {
			return w
		}
	}
	return Workload{"Pod", pod}
}

// suffixes has a compiled PodPattern for each kind and length of name, which is all that the rest of a pod's name depends on.
var suffixes sync.Map

// hasSuffix reports whether w's name and the suffix make the name of a pod of w.
func (w Workload) hasSuffix(suffix string) bool {
	w.Name = strings.Repeat("a", min(len(w.Name), maxBase))
	compiled, ok := suffixes.Load(w)
	if !ok {
		pattern, ok := w.PodPattern()
		if !ok {
			return false
		}
		compiled, _ = suffixes.LoadOrStore(w, regexp.MustCompile(`^`+strings.TrimPrefix(pattern, w.Name)+`$`))
	}
	return compiled.(*regexp.Regexp).MatchString(suffix)
}
