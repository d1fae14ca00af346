package cluster

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

// maxOwners ends the walk along owner references that form a circle.
const maxOwners = 8

// ErrLookingUp says that a target is not known yet. The Observer is told when it is.
var ErrLookingUp = errors.New("the target is being looked up")

// Pods returns the pods of a VPA's target, and never waits for the API server. The
// text of an error is fit for a condition.
func (v *View) Pods(vpa *VPA) ([]*Pod, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	selector, err := v.selector(vpa)
	if err != nil {
		return nil, err
	}
	var pods []*Pod
	for pod := range v.pods.candidates(vpa.Namespace, selector) {
		if v.belongs(pod, vpa.Target, selector) {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

func (v *View) selector(vpa *VPA) (labels.Selector, error) {
	target := namespacedRef{vpa.Namespace, vpa.Target}
	switch w := v.workloads[target]; {
	case target.Kind == "" || target.Name == "":
		return nil, errors.New("spec.targetRef needs a kind and a name")
	case !target.watched():
		return v.scales.selector(target)
	case w == nil:
		return nil, fmt.Errorf("%s does not exist", target.Ref)
	case w.selector == nil:
		return nil, fmt.Errorf("%s is part of %s, which should be the target", target.Ref, w.controller)
	default:
		return w.selector, nil
	}
}

// belongs leaves out a pod that the selector matches but another workload controls.
func (v *View) belongs(pod *Pod, target Ref, selector labels.Selector) bool {
	if !selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	owner := pod.controller
	if owner == (Ref{}) {
		return !selector.Empty() // A CronJob's template need have no labels.
	}
	for range maxOwners {
		if owner == target {
			return true
		}
		if !owner.watched() {
			// Who owns a custom resource cannot be seen, so another custom one may.
			return !target.watched() && (owner.Group != target.Group || owner.Kind != target.Kind)
		}
		w := v.workloads[namespacedRef{pod.Namespace, owner}]
		if w == nil || w.controller == (Ref{}) {
			return false
		}
		owner = w.controller
	}
	return false
}

// A podIndex finds pods by label, so that a pass does not try each selector on each
// pod of a large namespace.
type podIndex struct {
	byName  map[cache.ObjectName]*Pod
	byLabel map[label]sets.Set[*Pod]
}

// A label without a key stands for all pods of the namespace.
type label struct{ namespace, key, value string }

func newPodIndex() podIndex {
	return podIndex{byName: map[cache.ObjectName]*Pod{}, byLabel: map[label]sets.Set[*Pod]{}}
}

func (p *Pod) indexLabels(yield func(label) bool) {
	for key, value := range p.Labels {
		if !yield(label{p.Namespace, key, value}) {
			return
		}
	}
	yield(label{namespace: p.Namespace})
}

func (x podIndex) add(pod *Pod) {
	x.byName[cache.MetaObjectToName(pod)] = pod
	for l := range pod.indexLabels {
		if x.byLabel[l] == nil {
			x.byLabel[l] = sets.New[*Pod]()
		}
		x.byLabel[l].Insert(pod)
	}
}

func (x podIndex) remove(name cache.ObjectName) {
	pod := x.byName[name]
	if pod == nil {
		return
	}
	delete(x.byName, name)
	for l := range pod.indexLabels {
		if x.byLabel[l].Delete(pod).Len() == 0 {
			delete(x.byLabel, l)
		}
	}
}

// candidates returns a small set that has all pods which match.
func (x podIndex) candidates(namespace string, selector labels.Selector) sets.Set[*Pod] {
	fewest := x.byLabel[label{namespace: namespace}]
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if value, exact := selector.RequiresExactMatch(r.Key()); exact {
			if pods := x.byLabel[label{namespace, r.Key(), value}]; len(pods) < len(fewest) {
				fewest = pods
			}
		}
	}
	return fewest
}
