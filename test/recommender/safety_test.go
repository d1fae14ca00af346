package recommender

import (
	"fmt"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
)

func testOOMKill(s *scene) {
	s.use(100, 200*mi)
	s.web(`
  containers: [{name: app, image: app, resources: {requests: {memory: 256Mi}, limits: {memory: 8Gi}}}],
  initContainers: [{name: sidecar, image: app, restartPolicy: Always, resources: {limits: {memory: 512Mi}}}]`)
	s.autoscale("web", "apps/v1", "Deployment", "web", forHoldfast+`, resourcePolicy: {containerPolicies: [{containerName: sidecar, oomBumpUpRatio: "3"}]}`)
	pod := s.pod("web")
	// There is no second pass, so whatever happens is the answer to the kill itself.
	r := s.start("--recommender-interval=1h")
	s.awaitApp("web")

	s.must(s.nodes.OOMKill(pod, "sidecar"))
	st := s.await("web", "the sidecar's raise", func(st status) bool { return st.memory("sidecar") >= 3*512*mi })
	if lower := st.of("sidecar").LowerBound; lower.Memory().Value() <= 512*mi || st.memory("app") > 512*mi {
		s.Errorf("the updater should act, and on the sidecar alone: %s", st)
	}

	const atLimit = 8 * gi * 12 / 10
	for n, want := range []int64{500 * mi, 960 * mi, 1920 * mi, 3840 * mi, 7680 * mi, atLimit, atLimit, atLimit} {
		s.must(s.nodes.OOMKill(pod, "app"))
		s.awaitMetric(r, "oom_kills_total", float64(n+2))
		st = s.await("web", fmt.Sprint("the raise after kill ", n+1), func(st status) bool { return st.memory("app") >= want })
		if st.memory("app") > want*3/2 {
			s.Fatalf("kill %d compounds: %s", n+1, st)
		}
	}

	s.awaitMetric(r, `writes_total{kind="checkpoint"}`, 2)
	s.must(r.Signal(syscall.SIGTERM))
	s.must(r.Wait(s.Context()))
	s.patch(vpas, "web", `{"status": null}`, "status")
	r = s.start()
	s.await("web", "the raise to survive", func(st status) bool { return st.memory("app") >= atLimit })
	s.awaitPasses(r)
	if n := s.metric(r, "oom_kills_total"); n != 0 {
		s.Errorf("%v kills were counted again after a restart", n)
	}
}

// replay has each answer of the metrics API be a step later than the last.
func (s *scene) replay(at time.Time, step time.Duration, millicores, bytes int64) {
	s.usage.Vary(podmetrics.Match{Namespace: s.namespace}, func() podmetrics.Usage {
		at = at.Add(step)
		return podmetrics.Usage{Millicores: millicores, Bytes: bytes, At: at}
	})
}

// testHold plays the same idle weeks to two workloads. Only the one outside the hold
// may be lowered.
func testHold(s *scene) {
	free := &scene{T: s.T, rig: s.rig, namespace: s.namespace + "-free"}
	s.must(s.cluster.EnsureNamespace(s.Context(), free.namespace))
	began := time.Now().AddDate(-5, 0, 0)
	replicas := map[*scene]*vpa.Replica{}
	for _, s := range []*scene{s, free} {
		s.usage.Set(podmetrics.Match{Namespace: s.namespace}, podmetrics.Usage{Millicores: 2000, Bytes: 2 * gi, At: began})
		s.web(app)
		replicas[s] = s.start("--recommender-interval=50ms")
		s.awaitApp("web")
	}
	r := replicas[s]

	const mark = `{"metadata": {"annotations": {%q: %s}}}`
	s.deploy("kube-controller-manager", app)
	s.patch(deployments, "kube-controller-manager", fmt.Sprintf(mark, hold.ActiveAnnotation, `""`))
	held := func(st status) bool { return st.condition(vpav1.RecommendationProvided).Reason == "MeltdownHold" }
	before := s.await("web", "the hold to be seen", held)

	s.replay(began, 12*time.Hour, 10, 100*mi)
	free.replay(began, 12*time.Hour, 10, 100*mi)
	free.await("web", "idleness to lower the target", func(st status) bool { return st.cpu("app") < 1000 && st.memory("app") < gi })
	s.awaitMetric(r, "samples_total", free.metric(replicas[free], "samples_total"))
	// A restart is no reason to fall either.
	s.usage.Omit(podmetrics.Match{Namespace: s.namespace})
	s.awaitSaved(r)
	r.Kill()
	r = s.start()
	s.awaitPasses(r)
	if during := s.status("web"); !equality.Semantic.DeepEqual(during.of("app"), before.of("app")) {
		s.Errorf("in the hold, %s became %s", before, during)
	}

	s.patch(deployments, "kube-controller-manager", fmt.Sprintf(mark, hold.ActiveAnnotation, "null"))
	after := s.await("web", "the release to be seen", func(st status) bool { return !held(st) })
	if after.cpu("app") < before.cpu("app") || after.memory("app") < before.memory("app") {
		s.Errorf("the hold was learned as low usage: %s became %s", before, after)
	}
}
