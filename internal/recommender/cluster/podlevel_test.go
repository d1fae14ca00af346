package cluster

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestBudget(t *testing.T) {
	vpa := &VPA{Target: Ref{Kind: "Deployment", Name: "web"}}
	for resources, want := range map[string]struct{ before137, since137 int64 }{
		"null":                    {0, 0},
		"{limits: {cpu: 4}}":      {0, 0},
		"{limits: {memory: 400}}": {100, 400},
		"{limits: {memory: 400}, requests: {memory: 200}}": {200, 200},
	} {
		deployment := kubetest.Parse[appsv1.Deployment]("spec: {template: {spec: {containers: [{resources: {requests: {memory: 100}}}], resources: " + resources + "}}}")
		for late, want := range map[bool]int64{false: want.before137, true: want.since137} {
			v := &View{defaultsAfterAdmission: late, workloads: map[namespacedRef]*workload{{"", vpa.Target}: trimWorkload(deployment)}}
			if got := v.Budget(vpa, nil).Requests.Memory; got != want {
				t.Errorf("with %s, and defaults after admission %v: got %d, want %d", resources, late, got, want)
			}
		}
	}
}
