package rollouts

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	appslisters "k8s.io/client-go/listers/apps/v1"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
)

// DaemonSetInformers returns the factory for the DaemonSet controller.
func (r *Rollouts) DaemonSetInformers() informers.SharedInformerFactory {
	apps := r.factory.Apps().V1()
	revisions := appslisters.NewControllerRevisionLister(r.watch(apps.ControllerRevisions().Informer()))
	return addGate(r, kindDaemonSet, apps.DaemonSets().Informer(), daemonSets{r.hold, r.pods(), revisions})
}

// daemonSets wait as OnDelete. Those with a maxSurge too, which would delete the old pods
// on tainted nodes without a replacement. Where one has two pods on a node, it keeps the old.
type daemonSets struct {
	hold      Hold
	pods      pods
	revisions appslisters.ControllerRevisionLister
}

func (r daemonSets) mustWait(ds *appsv1.DaemonSet) *cause {
	// The pods on tainted nodes count only as misscheduled, but are updated all the same.
	upToDate := ds.Status.ObservedGeneration >= ds.Generation &&
		ds.Status.UpdatedNumberScheduled == ds.Status.CurrentNumberScheduled && ds.Status.NumberMisscheduled == 0
	switch {
	case upToDate || ds.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		return nil
	default:
		// No hash: the cache of revisions may lag, and pass an old pod for an updated one.
		return r.pods.onHeldNode(r.outdatedPods(ds, ""))
	}
}

func (daemonSets) stopped(ds *appsv1.DaemonSet) *appsv1.DaemonSet {
	shown := *ds
	shown.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
	return &shown
}

func (r daemonSets) delayed(ds *appsv1.DaemonSet) bool {
	return ds.Status.ObservedGeneration >= ds.Generation && len(r.outdatedPods(ds, r.latestHash(ds))) > 0
}

// outdatedPods returns those that an update has yet to delete. Without the hash of the
// template, it includes those that a rollback has made up to date again.
func (r daemonSets) outdatedPods(ds *appsv1.DaemonSet, hash string) []*corev1.Pod {
	generation, _ := daemonutil.GetTemplateGeneration(ds) // if malformed it is nil, which no pod matches
	return slices.DeleteFunc(r.pods.of(kindDaemonSet, &ds.ObjectMeta), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || daemonutil.IsPodUpdated(pod, hash, generation)
	})
}

func (r daemonSets) latestHash(ds *appsv1.DaemonSet) (hash string) {
	revisions, _ := r.revisions.ControllerRevisions(ds.Namespace).List(labels.Everything()) // a cache does not fail
	var latest int64
	for _, revision := range revisions {
		if metav1.IsControlledBy(revision, ds) && revision.Revision > latest {
			latest, hash = revision.Revision, revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
		}
	}
	return hash
}
