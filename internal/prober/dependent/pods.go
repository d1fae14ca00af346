package dependent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

var (
	// errPodsUnknown means that stopping the pods is left to the host's controllers.
	errPodsUnknown = errors.New("its pods are out of the prober's reach")
	errChanged     = errors.New("its spec has changed since it was read")
)

// stopPods does for a workload at zero what the host's controllers would, whose rate limit lets them
// stop only a few in a second. It returns how many pods still ran, including those it has just deleted.
//
// Every write only anticipates the controllers, so a crash after any of them needs no repair.
func (s *scaleTarget) stopPods(ctx context.Context, p limits) (running int, err error) {
	permission := &s.workload.set.host.podPermission
	selector, ok := s.podSelector()
	if !ok || s.stopsInOrder() || !permission.worthTrying() {
		return 0, errPodsUnknown
	}
	owners := sets.New(s.GetUID())
	if s.GetKind() == "Deployment" {
		// First, or a ReplicaSet would replace each deleted pod.
		owners, err = s.scaleDownReplicaSets(ctx, p, selector)
	}
	if err == nil && len(owners) > 0 {
		running, err = s.deletePods(ctx, p, selector, owners)
	}
	if permission.observe(err); apierrors.IsForbidden(err) || len(owners) == 0 && err == nil {
		return 0, errPodsUnknown
	}
	return running, err
}

// stopsInOrder reports whether its controller would delete one pod after another.
func (s *scaleTarget) stopsInOrder() bool {
	policy, _, _ := unstructured.NestedString(s.Object, "spec", "podManagementPolicy")
	pods, _ := count(s.Unstructured, "status", "replicas")
	return policy == string(appsv1.OrderedReadyPodManagement) && pods > 1
}

// writeUnlessChanged is for a write that rests on s being at zero. It may wait long for its turn.
func (s *scaleTarget) writeUnlessChanged(ctx context.Context, p limits, write func(context.Context) error) error {
	_, err := withLimits(ctx, p, func(ctx context.Context) (struct{}, error) {
		if s.specChanged() {
			return struct{}{}, errChanged
		}
		return struct{}{}, write(ctx)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (s *scaleTarget) podSelector() (_ string, ok bool) {
	stored, found, _ := unstructured.NestedMap(s.Object, "spec", "selector")
	var selector metav1.LabelSelector
	if !found || !s.workload.HasPods() || runtime.DefaultUnstructuredConverter.FromUnstructured(stored, &selector) != nil {
		return "", false
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return "", false
	}
	return parsed.String(), true
}

// scaleDownReplicaSets returns all that the Deployment controls.
func (s *scaleTarget) scaleDownReplicaSets(ctx context.Context, p limits, selector string) (sets.Set[types.UID], error) {
	client := s.workload.set.host.apps.ReplicaSets(s.GetNamespace())
	list, err := withLimits(ctx, p, func(ctx context.Context) (*appsv1.ReplicaSetList, error) {
		return client.List(ctx, metav1.ListOptions{LabelSelector: selector})
	})
	if err != nil {
		return nil, err
	}
	owned := sets.New[types.UID]()
	for _, rs := range list.Items {
		if !metav1.IsControlledBy(&rs, s) {
			continue
		}
		if owned.Insert(rs.UID); rs.Spec.Replicas != nil && *rs.Spec.Replicas == 0 {
			continue
		}
		// The subresource needs no permission to change what the pods run.
		err := s.writeUnlessChanged(ctx, p, func(ctx context.Context) error {
			return s.workload.set.host.apps.RESTClient().Patch(types.MergePatchType).
				Namespace(rs.Namespace).Resource("replicasets").Name(rs.Name).SubResource("scale").
				Param("fieldManager", fieldManager).Body([]byte(`{"spec":{"replicas":0}}`)).Do(ctx).Error()
		})
		if err != nil {
			return nil, fmt.Errorf("ReplicaSet %s: %w", rs.Name, err)
		}
	}
	return owned, nil
}

// deletePods goes by ownership, since selectors can overlap. Each pod gets its usual time to terminate.
func (s *scaleTarget) deletePods(ctx context.Context, p limits, selector string, owners sets.Set[types.UID]) (running int, err error) {
	client := s.workload.set.host.names.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(s.GetNamespace())
	list, err := withLimits(ctx, p, func(ctx context.Context) (*metav1.PartialObjectMetadataList, error) {
		return client.List(ctx, metav1.ListOptions{LabelSelector: selector, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
	})
	if err != nil {
		return 0, err
	}
	for _, pod := range list.Items {
		if owner := metav1.GetControllerOf(&pod); owner == nil || !owners.Has(owner.UID) {
			continue
		}
		if running++; pod.DeletionTimestamp != nil {
			continue
		}
		err := s.writeUnlessChanged(ctx, p, func(ctx context.Context) error {
			return client.Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		})
		if err != nil {
			return running, fmt.Errorf("pod %s: %w", pod.Name, err)
		}
	}
	return running, nil
}

const (
	// maxRefusals tell a prober without the permission from one namespace that lacks it.
	maxRefusals   = 16
	refusalMemory = time.Minute
)

// podPermission keeps a prober that may not stop pods from spending a request on that for every tenant.
type podPermission struct {
	mu        sync.Mutex
	granted   bool // in some namespace
	refusals  int
	refusedAt time.Time
}

func (p *podPermission) worthTrying() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.granted || p.refusals < maxRefusals || time.Since(p.refusedAt) >= refusalMemory
}

func (p *podPermission) observe(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if apierrors.IsForbidden(err) {
		p.refusals, p.refusedAt = p.refusals+1, time.Now()
	} else if err == nil {
		p.granted = true
	}
}
