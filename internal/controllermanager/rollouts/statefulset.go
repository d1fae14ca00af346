package rollouts

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
)

// StatefulSetInformers returns the factory for the StatefulSet controller.
func (r *Rollouts) StatefulSetInformers() informers.SharedInformerFactory {
	return addGate(r, kindStatefulSet, r.factory.Apps().V1().StatefulSets().Informer(), statefulSets{r.hold, r.pods()})
}

// statefulSets wait as OnDelete.
type statefulSets struct {
	hold Hold
	pods pods
}

func (r statefulSets) mustWait(set *appsv1.StatefulSet) *cause {
	switch {
	case set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return nil
	// Until the controller has seen this spec, nobody knows its revision.
	case set.Status.ObservedGeneration >= set.Generation && !r.delayed(set):
		return nil
	default:
		return r.pods.onHeldNode(r.pods.of(kindStatefulSet, &set.ObjectMeta))
	}
}

func (statefulSets) stopped(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	shown := *set
	if set.Spec.UpdateStrategy.Type == appsv1.RecreateStatefulSetStrategyType {
		// Under OnDelete a missing pod would get the new revision, beside the old ones.
		shown.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{
			Type:          appsv1.RollingUpdateStatefulSetStrategyType,
			RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: set.Spec.Replicas},
		}
	} else {
		// The partition stays, and still decides which revision a missing pod gets.
		shown.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	}
	return &shown
}

func (r statefulSets) delayed(set *appsv1.StatefulSet) bool {
	if set.Status.ObservedGeneration < set.Generation || set.Status.UpdatedReplicas == set.Status.Replicas {
		return false
	}
	return slices.ContainsFunc(r.pods.of(kindStatefulSet, &set.ObjectMeta), func(pod *corev1.Pod) bool {
		outdated := pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision
		return outdated && pod.DeletionTimestamp == nil && !belowPartition(set, pod)
	})
}

// belowPartition reports whether the update is not meant to reach the pod.
func belowPartition(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	rolling := set.Spec.UpdateStrategy.RollingUpdate
	if rolling == nil || rolling.Partition == nil {
		return false
	}
	index, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	if set.Spec.Ordinals != nil {
		index -= int(set.Spec.Ordinals.Start)
	}
	return err == nil && index < int(*rolling.Partition)
}
