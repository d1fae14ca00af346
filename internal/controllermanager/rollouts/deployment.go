package rollouts

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	appslisters "k8s.io/client-go/listers/apps/v1"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
)

// DeploymentInformers returns the factory for the Deployment controller.
func (r *Rollouts) DeploymentInformers() informers.SharedInformerFactory {
	apps := r.factory.Apps().V1()
	replicaSets := appslisters.NewReplicaSetLister(r.watch(apps.ReplicaSets().Informer()))
	return addGate(r, kindDeployment, apps.Deployments().Informer(), deployments{r.hold, r.pods(), replicaSets})
}

// deployments wait as paused. That shows in their Progressing condition, and stops the
// progress deadline, which starts anew when they go on.
type deployments struct {
	hold        Hold
	pods        pods
	replicaSets appslisters.ReplicaSetLister
}

func (r deployments) mustWait(d *appsv1.Deployment) *cause {
	upToDate := d.Status.ObservedGeneration >= d.Generation && d.Status.UpdatedReplicas == d.Status.Replicas
	if upToDate || d.Spec.Paused || !r.hold.NowhereToRun() && d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType {
		return nil
	}
	// With no old ReplicaSet left to scale down, a pause does harm. It would keep a new
	// Deployment from its first one, and have a Recreate rollout start pods beside
	// those that still terminate.
	replicaSets := r.replicaSetsOf(d)
	current := deploymentutil.FindNewReplicaSet(d, replicaSets)
	if !slices.ContainsFunc(replicaSets, func(rs *appsv1.ReplicaSet) bool { return rs != current && *rs.Spec.Replicas > 0 }) {
		return nil
	}
	// One with no pod on a held node goes on: it may run in a tainted pool that is connected.
	for _, rs := range replicaSets {
		if cause := r.pods.onHeldNode(r.pods.of("ReplicaSet", &rs.ObjectMeta)); cause != nil {
			return cause
		}
	}
	return nil
}

// replicaSetsOf includes the orphans that the controller is about to adopt.
func (r deployments) replicaSetsOf(d *appsv1.Deployment) []*appsv1.ReplicaSet {
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil {
		return nil // nor does the controller sync it
	}
	selected, _ := r.replicaSets.ReplicaSets(d.Namespace).List(selector) // a cache does not fail
	return slices.DeleteFunc(selected, func(rs *appsv1.ReplicaSet) bool {
		owner := metav1.GetControllerOfNoCopy(rs)
		return owner != nil && owner.UID != d.UID
	})
}

func (deployments) stopped(d *appsv1.Deployment) *appsv1.Deployment {
	shown := *d
	shown.Spec.Paused = true
	return &shown
}

func (deployments) delayed(*appsv1.Deployment) bool { return true }
