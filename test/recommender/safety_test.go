package recommender

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
)

func testOOMKill(r *rig) {
	r.use(100, 200*mi)
	r.web(`
  containers: [{name: app, image: app, resources: {requests: {memory: 256Mi}, limits: {memory: 8Gi}}}],
  initContainers: [{name: sidecar, image: app, restartPolicy: Always, resources: {limits: {memory: 512Mi}}}]`)
	r.autoscale("web", "apps/v1", "Deployment", "web", forHoldfast+`, resourcePolicy: {containerPolicies: [{containerName: sidecar, oomBumpUpRatio: "3"}]}`)
	pod := r.pod("web")
	// There is no second pass, so whatever happens is the answer to the kill itself.
	replica := r.start("--recommender-interval=1h")
	r.awaitApp("web")

	r.Must(r.Fleet.OOMKill(pod, "sidecar"))
	st := r.await("web", "the sidecar's raise", func(st status) bool { return st.memory("sidecar") >= 3*512*mi })
	if lower := st.of("sidecar").LowerBound; lower.Memory().Value() <= 512*mi || st.memory("app") > 512*mi {
		r.Errorf("the updater should act, and on the sidecar alone: %s", st)
	}

	const atLimit = 8 * gi * 12 / 10
	for n, want := range []int64{500 * mi, 960 * mi, 1920 * mi, 3840 * mi, 7680 * mi, atLimit, atLimit, atLimit} {
		r.Must(r.Fleet.OOMKill(pod, "app"))
		r.awaitMetric(replica, "oom_kills_total", float64(n+2))
		st = r.await("web", fmt.Sprint("the raise after kill ", n+1), func(st status) bool { return st.memory("app") >= want })
		if st.memory("app") > want*3/2 {
			r.Fatalf("kill %d compounds: %s", n+1, st)
		}
	}

	r.awaitMetric(replica, `writes_total{kind="checkpoint"}`, 2)
	r.Stop(replica.Process)
	r.patch(vpas, "web", `{"status": null}`, "status")
	replica = r.start()
	r.await("web", "the raise to survive", func(st status) bool { return st.memory("app") >= atLimit })
	r.awaitPasses(replica)
	if n := r.metric(replica, "oom_kills_total"); n != 0 {
		r.Errorf("%v kills were counted again after a restart", n)
	}
}

// replay has each answer of the metrics API be a step later than the last.
func (r *rig) replay(at time.Time, step time.Duration, millicores, bytes int64) {
	r.usage.Vary(podmetrics.Match{Namespace: r.Namespace}, func() podmetrics.Usage {
		at = at.Add(step)
		return podmetrics.Usage{Millicores: millicores, Bytes: bytes, At: at}
	})
}

// testHold plays the same idle weeks to two workloads. Only the one outside the hold
// may be reduced.
func testHold(r *rig) {
	free := &rig{r.For(r.T), r.dynamic, r.usage}
	free.Namespace += "-free"
	r.Must(r.Cluster.EnsureNamespace(r.Context(), free.Namespace))
	began := time.Now().AddDate(-5, 0, 0)
	replicas := map[*rig]*lab.Replica{}
	for _, r := range []*rig{r, free} {
		r.usage.Set(podmetrics.Match{Namespace: r.Namespace}, podmetrics.Usage{Millicores: 2000, Bytes: 2 * gi, At: began})
		r.web(app)
		replicas[r] = r.start("--recommender-interval=50ms")
		r.awaitApp("web")
	}
	replica := replicas[r]

	const mark = `{"metadata": {"annotations": {%q: %s}}}`
	r.deploy("kube-controller-manager", app)
	r.patch(deployments, "kube-controller-manager", fmt.Sprintf(mark, hold.ActiveAnnotation, `""`))
	held := func(st status) bool { return st.condition(vpav1.RecommendationProvided).Reason == "MeltdownHold" }
	before := r.await("web", "the hold to be seen", held)

	r.replay(began, 12*time.Hour, 10, 100*mi)
	free.replay(began, 12*time.Hour, 10, 100*mi)
	free.await("web", "idleness to reduce the target", func(st status) bool { return st.cpu("app") < 1000 && st.memory("app") < gi })
	r.awaitMetric(replica, "samples_total", free.metric(replicas[free], "samples_total"))
	// A restart is no reason to fall either.
	r.usage.Omit(podmetrics.Match{Namespace: r.Namespace})
	r.awaitSaved(replica)
	replica.Kill()
	replica = r.start()
	r.awaitPasses(replica)
	if during := r.status("web"); !equality.Semantic.DeepEqual(during.of("app"), before.of("app")) {
		r.Errorf("in the hold, %s became %s", before, during)
	}

	r.patch(deployments, "kube-controller-manager", fmt.Sprintf(mark, hold.ActiveAnnotation, "null"))
	after := r.await("web", "the release to be seen", func(st status) bool { return !held(st) })
	if after.cpu("app") < before.cpu("app") || after.memory("app") < before.memory("app") {
		r.Errorf("the hold was learned as low usage: %s became %s", before, after)
	}
}
