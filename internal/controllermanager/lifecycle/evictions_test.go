package lifecycle

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
)

func TestEvictionsWaitWhilePodsCouldRunNowhere(t *testing.T) {
	factory := informers.NewSharedInformerFactory(nil, 0) // never started
	unreachable := kubetest.Parse[corev1.Node](`{metadata: {name: a}, spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}}`)
	if err := factory.Core().V1().Nodes().Informer().GetStore().Add(unreachable); err != nil {
		t.Fatal(err)
	}
	h := &Hold{factory: factory, evictions: newEvictions(factory.Core().V1().Nodes().Lister())}

	// As the taint eviction controller does, read a node again on each event.
	nodes, evicting := h.EvictionInformers().Core().V1().Nodes(), true
	kubetest.Must(nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) {
		evicting = slices.ContainsFunc(kubetest.Must(nodes.Lister().Get("a")).Spec.Taints, evictsUnreachable)
	}}))

	for i, step := range []struct {
		verdict                hold.Verdict
		nowhereToRun, evicting bool
	}{
		{hold.Verdict{Phase: hold.Total}, true, false},
		{hold.Verdict{Phase: hold.Partial}, false, true},
		{hold.Verdict{Phase: hold.Recovering}, false, false},
		{hold.Verdict{Phase: hold.Total}, false, true},
		{hold.Verdict{Phase: hold.Total, Released: true}, true, true},
		{hold.Verdict{Phase: hold.Steady}, false, true},
	} {
		h.evictions.follow(hold.Plan{Verdict: step.verdict, NowhereToRun: step.nowhereToRun}, nodehold.Leader)
		if evicting != step.evicting {
			t.Errorf("step %d: evicting is %v while %s", i, evicting, step.verdict.State())
		}
	}
}
