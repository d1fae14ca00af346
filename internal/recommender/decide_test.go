package recommender

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const (
	gib = 1 << 30

	nodeYAML  = `{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {allocatable: {cpu: 8, memory: %s}}}`
	sizedYAML = `{apiVersion: v1, kind: Pod, ` + meta + `, spec: {containers: [{name: app, resources: {requests: {memory: %[1]d}, limits: {memory: %[1]d}}}]}, status: {containerStatuses: [%s]}}`
)

// crashLoop kills the pod again and again, and gives it each raise.
func (r *rig) crashLoop() {
	r.Put(fmt.Sprintf(nodeYAML, "small", "8Gi"))
	r.Put(fmt.Sprintf(nodeYAML, "large", "40Gi"))
	r.setLeading(true)
	r.use(3)
	for range 30 {
		r.Put(fmt.Sprintf(sizedYAML, r.memoryTarget(), fmt.Sprintf(killedYAML, time.Now().Format(time.RFC3339))))
		time.Sleep(time.Minute)
	}
	r.expect("the raises stop short of the largest node", r.memoryTarget() == 36*gib)
}

func TestACrashLoopEndsThoughNoPodRuns(t *testing.T) {
	withRig(t, func(r *rig) {
		r.crashLoop()
		r.Put(fmt.Sprintf(sizedYAML, r.memoryTarget(), ""))
		r.Delete(fmt.Sprintf(nodeYAML, "large", "40Gi"))
		time.Sleep(2 * time.Minute)
		r.expect("the target follows the nodes", r.memoryTarget() < 8*gib)
		time.Sleep(6 * time.Hour)
		r.expect("usage decides again", r.memoryTarget() > gib && r.memoryTarget() < gib*13/10)
	})
}

// A leak fills each replica in turn, so at any time one is near its limit.
func TestACrashLoopIsNotConfirmedByAPodThatNeverGotTheRaise(t *testing.T) {
	s, kills := newVPAState(new(cluster.VPA)), advice.Settings{Bump: advice.DefaultBump}
	at := now
	use := func(limit, usage int64, kill *cluster.Kill) {
		at = at.Add(5 * time.Minute)
		pods := []*cluster.Pod{{Containers: []cluster.Container{{Name: "app", Limit: sizing.Resources{Memory: limit}, Kill: kill}}}}
		s.learnUsage(snapshot{now: at, pods: pods, usage: cluster.Usage{{Container: "app"}: {Sample: sizing.Sample{At: at, Memory: usage}}}})
		s.learnKills(pods, kills, at)
	}
	use(gib, gib/4, nil)
	limit := int64(gib)
	for range 30 {
		use(limit, limit, &cluster.Kill{At: at, Request: limit, Limit: limit})
		limit = min(s.container("app").Model.Needed(), 36*gib)
	}
	use(limit, 35*gib, nil)
	for range 7 * 12 {
		use(limit, gib/4, nil)
	}
	if got, _ := s.container("app").Model.Recommend(); limit != 36*gib || got.Target.Memory > 2*gib {
		t.Errorf("seven hours after the rollback from %d bytes, it recommends %+v", limit, got)
	}
}

func (r *rig) resetAt(text string) {
	vpa := r.List(vpas)["web"]
	vpa.SetAnnotations(map[string]string{cluster.ResetAnnotation: text})
	manifest, err := vpa.MarshalJSON()
	r.expect("the VPA can be written", err == nil)
	r.Put(string(manifest))
}

func TestOneVPACanBeReset(t *testing.T) {
	withRig(t, func(r *rig) {
		r.crashLoop()
		r.resetAt("now")
		r.use(2)
		r.expect("a bad time resets nothing, and one Event says so", r.memoryTarget() == 36*gib && strings.Count(fmt.Sprint(r.List("events")), "ResetInvalid") == 1)

		r.resetAt(time.Now().Format(time.RFC3339))
		r.expect("the recommendation is withdrawn at once", r.memoryTarget() == 0)
		r.use(3)
		fresh := r.memoryTarget()
		r.expect("neither the old kill nor the pod's request counts", fresh > gib && fresh < gib*13/10)

		r.Put(fmt.Sprintf(podYAML, fmt.Sprintf(killedYAML, time.Now().Format(time.RFC3339))))
		r.use(1)
		r.setLeading(false)
		r.use(1)
		r.setLeading(true)
		r.use(2)
		r.expect("the next leader keeps what was learned since", r.memoryTarget() == 4*gib)
	})
}

func TestNodesAndHPAsAreOptional(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setLeading(true)
		r.use(2)
		r.expect("it recommends", r.memoryTarget() >= gib)
	}, func(r *rig) {
		r.Refuse("GET nodes", http.StatusForbidden)
		r.Refuse("GET horizontalpodautoscalers", http.StatusForbidden)
	})
}

func TestCPUFollowsTheLoadOnlyWhereAResizeIsHarmless(t *testing.T) {
	var model sizing.Model
	for at := now.Add(-3 * day); at.Before(now); at = at.Add(5 * time.Minute) {
		cpu := int64(200)
		if at.Hour() == 3 {
			cpu = 3000
		}
		model.Add(sizing.Sample{At: at, CPU: cpu, Memory: gib})
	}
	requestsOnly := []vpav1.ContainerResourcePolicy{{ContainerName: "*", ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly)}}
	for name, test := range map[string]struct {
		vpa      cluster.VPA
		limit    int64
		restarts bool
		follows  bool
	}{
		"the default mode": {},
		"Recreate":         {vpa: cluster.VPA{Mode: vpav1.UpdateModeRecreate}},
		"Initial":          {vpa: cluster.VPA{Mode: vpav1.UpdateModeInitial}},
		"Off":              {vpa: cluster.VPA{Mode: vpav1.UpdateModeOff}},
		"InPlace":          {vpa: cluster.VPA{Mode: vpav1.UpdateModeInPlace}, follows: true},
		"a roomy limit":    {vpa: cluster.VPA{Mode: vpav1.UpdateModeInPlaceOrRecreate}, limit: 2000, follows: true},
		"a tight limit":    {vpa: cluster.VPA{Mode: vpav1.UpdateModeInPlaceOrRecreate}, limit: 1000},
		"a fixed limit":    {vpa: cluster.VPA{Mode: vpav1.UpdateModeInPlaceOrRecreate, Policies: requestsOnly}, limit: 1000, follows: true},
		"a restart":        {vpa: cluster.VPA{Mode: vpav1.UpdateModeInPlaceOrRecreate}, restarts: true},
	} {
		s := newVPAState(&test.vpa)
		s.container("app").Model, s.container("app").FirstSample = model, now.Add(-3*day)
		pod := &cluster.Pod{Restarts: test.restarts, Containers: []cluster.Container{{Name: "app", Request: sizing.Resources{CPU: 1000}, Limit: sizing.Resources{CPU: test.limit}}}}
		got := s.decide(advice.Status{}, snapshot{now: now, pods: []*cluster.Pod{pod}}, advice.Settings{}).Container("app").CPU.Target
		if (got < 300) != test.follows || (got > 3000) == test.follows {
			t.Errorf("with %s, the target is %dm", name, got)
		}
	}
}

func TestTheRequestStandsWhileTheOnlyPodIsBoosted(t *testing.T) {
	s := newVPAState(new(cluster.VPA))
	learn(&s.container("app").State, sizing.Sample{At: now, CPU: 100, Memory: gib}, false)
	var status advice.Status
	for _, pod := range []*cluster.Pod{
		{Containers: []cluster.Container{{Name: "app", Request: sizing.Resources{CPU: 2000}}}},
		{Containers: []cluster.Container{{Name: "app", Request: sizing.Resources{CPU: 6000}}}, Boosted: true},
	} {
		status = s.decide(status, snapshot{now: now, pods: []*cluster.Pod{pod}}, advice.Settings{})
		if got := status.Container("app").CPU.Target; got != 2000 {
			t.Errorf("with %+v, the target is %dm", pod.Containers, got)
		}
	}
}
