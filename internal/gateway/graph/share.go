package graph

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// shareCommonValues has a route use the same copy as other routes of whatever most of them say. Those values are a third
// of its memory, and routes are most of a gateway's.
func shareCommonValues(route *gatewayv1.HTTPRoute) {
	common.Lock()
	defer common.Unlock()
	route.TypeMeta, route.Namespace = metav1.TypeMeta{}, *shared(&route.Namespace)
	for i := range route.Spec.ParentRefs {
		shareParent(&route.Spec.ParentRefs[i])
	}
	for _, rule := range route.Spec.Rules {
		for _, match := range rule.Matches {
			if match.Path != nil {
				match.Path.Type = shared(match.Path.Type)
			}
		}
		for i := range rule.BackendRefs {
			ref := &rule.BackendRefs[i]
			ref.Group, ref.Kind, ref.Port, ref.Weight = shared(ref.Group), shared(ref.Kind), shared(ref.Port), shared(ref.Weight)
		}
	}
	for i := range route.Status.Parents {
		parent := &route.Status.Parents[i]
		shareParent(&parent.ParentRef)
		parent.ControllerName = *shared(&parent.ControllerName)
		for j := range parent.Conditions {
			c := &parent.Conditions[j]
			c.Type, c.Status, c.Reason = *shared(&c.Type), *shared(&c.Status), *shared(&c.Reason)
		}
	}
}

func shareParent(ref *gatewayv1.ParentReference) {
	ref.Group, ref.Kind, ref.Name = shared(ref.Group), shared(ref.Kind), *shared(&ref.Name)
	ref.Namespace, ref.SectionName = shared(ref.Namespace), shared(ref.SectionName)
}

// maxCommon is how many values are remembered, before the gateway starts afresh.
const maxCommon = 1024

// common maps values of any type to pointers to them.
var common = struct {
	sync.Mutex
	values map[any]any
}{values: map[any]any{}}

func shared[T comparable](value *T) *T {
	if value == nil {
		return nil
	}
	known, found := common.values[*value].(*T)
	if !found {
		if len(common.values) == maxCommon {
			clear(common.values)
		}
		known = new(*value)
		common.values[*value] = known
	}
	return known
}
