package rollouts

import (
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/client-go/informers"
	autoscalingdefaults "k8s.io/kubernetes/pkg/apis/autoscaling/v2"
)

var scaleDownWaits = &cause{"ScaleDownWaiting",
	"holdfast makes the scale-down wait: nodes are cut off from the API server, and no connected node can take a pod. It goes on by itself when one can."}

// AutoscalerInformers returns the factory for the HorizontalPodAutoscaler controller.
func (r *Rollouts) AutoscalerInformers() informers.SharedInformerFactory {
	return addGate(r, kindAutoscaler, r.factory.Autoscaling().V2().HorizontalPodAutoscalers().Informer(), autoscalers{r.hold})
}

// autoscalers wait with their scale-down disabled.
type autoscalers struct{ hold Hold }

func (r autoscalers) mustWait(hpa *autoscalingv2.HorizontalPodAutoscaler) *cause {
	if !r.hold.NowhereToRun() || neverScalesDown(hpa.Spec.Behavior) {
		return nil
	}
	return scaleDownWaits
}

func neverScalesDown(b *autoscalingv2.HorizontalPodAutoscalerBehavior) bool {
	return b != nil && b.ScaleDown != nil && b.ScaleDown.SelectPolicy != nil && *b.ScaleDown.SelectPolicy == autoscalingv2.DisabledPolicySelect
}

func (autoscalers) stopped(hpa *autoscalingv2.HorizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscaler {
	shown := hpa.DeepCopy()
	if shown.Spec.Behavior == nil {
		shown.Spec.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{}
	}
	// The controller relies on the API server to have filled in a behavior.
	autoscalingdefaults.SetDefaults_HorizontalPodAutoscalerBehavior(shown)
	shown.Spec.Behavior.ScaleDown.SelectPolicy = new(autoscalingv2.DisabledPolicySelect)
	return shown
}

func (autoscalers) delayed(hpa *autoscalingv2.HorizontalPodAutoscaler) bool {
	return slices.ContainsFunc(hpa.Status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool {
		return c.Type == autoscalingv2.ScalingLimited && c.Reason == "ScaleDownLimit"
	})
}
