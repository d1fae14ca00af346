package cluster

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestKills(t *testing.T) {
	const (
		spec   = `spec: {containers: [{name: app, resources: {requests: {memory: 1Ki}, limits: {memory: 2Ki}}}]}`
		killed = `{terminated: {reason: OOMKilled, finishedAt: "2001-09-09T01:46:40Z"}}`
		evict  = `, status: {reason: Evicted, conditions: [{type: DisruptionTarget, lastTransitionTime: "2001-09-09T01:46:40Z"}], message: "The node was low. `
	)
	for name, test := range map[string]struct {
		pod  string
		want *Kill
	}{
		"restarted":   {spec + `, status: {containerStatuses: [{name: app, lastState: ` + killed + `}]}`, &Kill{Request: 1024, Limit: 2048}},
		"for good":    {spec + `, status: {containerStatuses: [{name: app, state: ` + killed + `}]}`, &Kill{Request: 1024, Limit: 2048}},
		"mid-resize":  {spec + `, status: {containerStatuses: [{name: app, resources: {limits: {memory: 512}}, state: ` + killed + `}]}`, &Kill{Limit: 512}},
		"pod's limit": {`spec: {resources: {limits: {memory: 4Ki}}, containers: [{name: app}]}, status: {containerStatuses: [{name: app, state: ` + killed + `}]}`, &Kill{Limit: 4096}},
		"crashed":     {spec + `, status: {containerStatuses: [{name: app, state: {terminated: {reason: Error, exitCode: 137}}}]}`, nil},
		"evicted": {spec + evict + `Container other was using 9Ki, request is 0, has larger consumption of memory. ` +
			`Container app was using 3Ki, request is 1Ki, has larger consumption of memory. "}`, &Kill{Used: 3072}},
		"evicted for disk": {spec + evict + `Container app was using 3Ki, request is 0, has larger consumption of ephemeral-storage. "}`, nil},
	} {
		pod := trimPod(kubetest.Parse[corev1.Pod]("{" + test.pod + "}"))
		got := pod.Containers[0].Kill
		if test.want != nil {
			test.want.At = time.Unix(1e9, 0)
		}
		if (got == nil) != (test.want == nil) || got != nil && *got != *test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
		if pod.killedSince(pod) || pod.killedSince(nil) != (got != nil) {
			t.Errorf("%s: a kill should be news once", name)
		}
	}
}
