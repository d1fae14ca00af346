package rollouts

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/controller"
)

const rolloutWaits = "RolloutWaiting"

var nowhereToRun = &cause{rolloutWaits,
	"holdfast makes the rollout wait: nodes are cut off from the API server, and no connected node can take a pod. It goes on by itself when one can."}

// pods finds a workload's pods, and those of them that are on held nodes.
type pods struct {
	hold    Hold
	indexer cache.Indexer
}

func (r *Rollouts) pods() pods {
	return pods{r.hold, r.watch(r.factory.Core().V1().Pods().Informer())}
}

func (p pods) of(kind string, owner *metav1.ObjectMeta) []*corev1.Pod {
	// It fails only without the index, which the owner's controller has added.
	owned, _ := controller.FilterPodsByOwner(p.indexer, owner, kind, false)
	return owned
}

// onHeldNode returns nil unless one of the pods could not finish terminating, because
// its kubelet would not hear of it.
func (p pods) onHeldNode(pods []*corev1.Pod) *cause {
	for _, pod := range pods {
		if node := pod.Spec.NodeName; node != "" && !podutil.IsPodTerminal(pod) && p.hold.Held(node) {
			if p.hold.NowhereToRun() {
				return nowhereToRun
			}
			return &cause{rolloutWaits, fmt.Sprintf(
				"holdfast makes the rollout wait: pod %s could not terminate, because its node %s is held. It goes on by itself when no such pod is left.", pod.Name, node)}
		}
	}
	return nil
}
