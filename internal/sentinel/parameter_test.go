package sentinel

import (
	"errors"
	"fmt"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

func TestWhichNodesAreLetGo(t *testing.T) {
	const (
		keep     = "annotations: {holdfast.dev/override: keep}"
		release  = "annotations: {holdfast.dev/override: release}"
		cordoned = "unschedulable: true"
	)
	held, unseen := hold.NodeVerdict{State: hold.NodeCutOff, Held: true}, hold.NodeVerdict{State: hold.NodeUnseen}
	for name, c := range map[string]struct {
		metadata, spec              string
		notReady, noLease, wasLetGo bool
		verdict                     hold.NodeVerdict
		want                        bool
	}{
		"it renews":                     {},
		"it renews again":               {wasLetGo: true},
		"it is cut off":                 {verdict: held},
		"it is dead":                    {verdict: hold.NodeVerdict{State: hold.NodeDead}, want: true},
		"a new leader has not seen it":  {verdict: unseen},
		"and the last had let it go":    {verdict: unseen, wasLetGo: true, want: true},
		"its kubelet says not Ready":    {notReady: true, want: true},
		"it has no lease":               {noLease: true, want: true},
		"it has no lease, and is kept":  {noLease: true, metadata: keep},
		"it is released":                {metadata: release, want: true},
		"it is drained":                 {spec: cordoned, want: true},
		"it is drained, and kept":       {spec: cordoned, metadata: keep},
		"it is out of service and kept": {spec: "taints: [{key: node.kubernetes.io/out-of-service}]", metadata: keep, want: true},
	} {
		w, _ := serve(t)
		node := kubetest.Parse[corev1.Node](fmt.Sprintf(`{metadata: {name: a, %s}, spec: {%s}, status: {conditions: [{type: Ready, status: "True"}]}}`, c.metadata, c.spec))
		if c.notReady {
			node.Status.Conditions[0].Status = corev1.ConditionFalse
		}
		lease := kubetest.Parse[coordinationv1.Lease](`metadata: {namespace: kube-node-lease, name: a}`)
		if c.noLease {
			lease.Name = "another"
		}
		if err := errors.Join(w.caches.nodes.Indexer().Add(node), w.caches.leases.Indexer().Add(lease)); err != nil {
			t.Fatal(err)
		}
		plan, current := hold.Plan{}, wire.Parameter{}
		if c.verdict.State != "" {
			plan.Nodes = map[string]hold.NodeVerdict{"a": c.verdict}
		}
		if c.wasLetGo {
			current.LetGo = sets.New("a")
		}
		if got := w.parameter.letGo(plan, current).Has("a"); got != c.want {
			t.Errorf("when %s, let go is %v", name, got)
		}
	}
}
