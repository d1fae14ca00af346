package cluster

import (
	"cmp"
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A podLevel has a pod's own resources, beside the sum of its containers' requests. Zero
// amounts mean none.
type podLevel struct{ request, limit, containers sizing.Resources }

// podLevelOf returns nil for a pod that has no such resources.
func podLevelOf(spec *corev1.PodSpec) *podLevel {
	if spec.Resources == nil {
		return nil
	}
	containers := resourcehelper.AggregateContainerRequests(&corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
	return &podLevel{advice.Resources(spec.Resources.Requests), advice.Resources(spec.Resources.Limits), advice.Resources(containers)}
}

// A Budget is what the API server allows in a pod that has pod-level resources. Zero amounts mean none.
type Budget struct {
	// Requests bounds the sum of the containers' requests, and Limit each of their limits.
	Requests, Limit sizing.Resources
}

// Budget returns that of a VPA's next pod. It goes by the target's template where it can, since
// a pod that is refused is never seen.
func (v *View) Budget(vpa *VPA, pods []*Pod) Budget {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var level *podLevel
	if w := v.workloads[namespacedRef{vpa.Namespace, vpa.Target}]; w != nil {
		level = w.level
	}
	for _, pod := range pods {
		if !vpa.Target.watched() && !pod.Finished {
			level = cmp.Or(level, pod.level)
		}
	}
	if level == nil {
		return Budget{}
	}
	allowed := func(request, limit, containers int64) int64 {
		if limit > 0 && !v.defaultsAfterAdmission {
			request = cmp.Or(request, containers)
		}
		return cmp.Or(request, limit)
	}
	return Budget{Limit: level.limit, Requests: sizing.Resources{
		CPU:    allowed(level.request.CPU, level.limit.CPU, level.containers.CPU),
		Memory: allowed(level.request.Memory, level.limit.Memory, level.containers.Memory),
	}}
}

// readVersion finds out when the API server fills in a missing pod-level request. Before
// 1.37 it takes the sum of the containers' requests ahead of any webhook, which then cannot
// raise them. That is also the safe guess if the version cannot be read.
func (v *View) readVersion(ctx context.Context) {
	info, _ := Fetch[version.Info](ctx, v.client.rest.Verb(http.MethodGet).AbsPath("/version"))
	parsed, err := utilversion.ParseGeneric(info.GitVersion)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.defaultsAfterAdmission = err == nil && parsed.AtLeast(utilversion.MajorMinor(1, 37))
}
