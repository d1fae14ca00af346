package recommender

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
)

// wipe clears the status, so that what comes back can only be from the model.
func (r *rig) wipe() { r.patch(vpas, "web", `{"status": null}`, "status") }

func (r *rig) awaitCheckpoint(what string, ok func(owner metav1.OwnerReference) bool) {
	r.Helper()
	r.Eventually(what, func(context.Context) error {
		if c := r.checkpoints()["app"]; c == nil || !ok(c.GetOwnerReferences()[0]) {
			return errors.New("there is none")
		}
		return nil
	})
}

func testWithoutCRD(r *rig) {
	r.use(300, gi)
	r.web(app)
	r.startAnywhere("--ignored-vpa-object-namespaces=kube-system,default", "--leader-elect=false")
	st := r.awaitApp("web")
	r.awaitEvent("CheckpointNotSaved", "holdfast crds")

	r.Must(vpa.InstallCheckpointCRD(r.Context(), r.Cluster))
	r.awaitCheckpoint("a checkpoint that the VPA owns", func(owner metav1.OwnerReference) bool { return owner.UID == st.UID })
}

func testFailover(r *rig) {
	r.freeze(1500, 2*gi)
	r.web(app)
	elect := []string{"--leader-elect=true", "--leader-elect-resource-name=failover", "--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=500ms"}
	leader := r.start(elect...)
	r.awaitApp("web")
	standby := r.start(elect...)
	// The standby must not go by what there was when it started.
	r.usage.Set(podmetrics.Match{Namespace: r.Namespace}, podmetrics.Usage{Millicores: 1500, Bytes: 4 * gi, At: time.Now().Add(time.Second)})
	before := r.await("web", "the peak", func(st status) bool { return st.memory("app") >= 4*gi })
	r.awaitSaved(leader)
	if r.metric(standby, "leader") != 0 || r.metric(standby, "samples_total") != 0 {
		r.Error("the standby has worked")
	}

	leader.Kill()
	r.wipe()
	after := r.awaitApp("web")
	r.awaitPasses(standby)
	// A published target may be 2% above the model's.
	if after.memory("app") < before.memory("app")*98/100 || after.cpu("app") < before.cpu("app")*98/100 {
		r.Errorf("over a kill, %s became %s", before, after)
	}
	if n := r.metric(standby, "samples_total"); n != 0 {
		r.Errorf("the new leader counted %v samples again", n)
	}
}

func testBadCheckpoints(r *rig) {
	r.freeze(1000, 2*gi)
	r.web("containers: [{name: app, image: app}, {name: damaged, image: app}, {name: newer, image: app}]")
	replica := r.start()
	r.awaitApp("web")
	r.awaitSaved(replica)
	replica.Kill()

	stored := r.checkpoints()
	r.patch(checkpoints, stored["damaged"].GetName(), `{"spec": {"model": "AAAA"}}`)
	newer := r.patch(checkpoints, stored["newer"].GetName(), `{"spec": {"version": 99}}`)
	r.usage.Set(podmetrics.Match{Namespace: r.Namespace}, podmetrics.Usage{Millicores: 100, Bytes: 200 * mi, At: time.Now().Add(time.Second)})
	replica = r.start()
	r.awaitSaved(replica)
	if st := r.status("web"); st.memory("damaged") < 2*gi || st.memory("newer") < 2*gi {
		r.Errorf("one sample has reduced what rested on a longer history: %s", st)
	}
	r.wipe()
	st := r.await("web", "two containers to start anew", func(st status) bool {
		return st.has("app") && st.memory("damaged") < gi && st.memory("newer") < gi
	})
	if st.memory("app") < 2*gi {
		r.Errorf("a good checkpoint was lost with the bad: %s", st)
	}
	r.awaitEvent("CheckpointDamaged", "Container damaged")
	r.awaitEvent("CheckpointTooNew", "Container newer")
	r.awaitSaved(replica)
	if r.checkpoints()["newer"].GetResourceVersion() != newer.GetResourceVersion() {
		r.Error("the checkpoint of a newer version was overwritten")
	}

	// One can also appear under a running recommender.
	newer = r.patch(checkpoints, stored["app"].GetName(), `{"spec": {"version": 99}}`)
	r.use(100, 200*mi)
	r.awaitEvent("CheckpointTooNew", "Container app")
	replica.Kill()
	replica = r.start()
	r.awaitMetric(replica, `warnings_total{reason="CheckpointTooNew"}`, 2)
	if r.metric(replica, `warnings_total{reason="CheckpointDamaged"}`) != 0 || r.checkpoints()["app"].GetResourceVersion() != newer.GetResourceVersion() {
		r.Error("the damaged checkpoint should have been replaced, and the newer one not")
	}
}

const stockCheckpoint = `
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscalerCheckpoint
metadata: {namespace: NAMESPACE, name: web-%[1]s}
spec: {vpaObjectName: web, containerName: %[1]s}
status:
  version: v3
  firstSampleStart: %[2]q
  lastSampleStart: %[3]q
  lastUpdateTime: %[3]q
  totalSamplesCount: 11520
  cpuHistogram: {referenceTimestamp: %[3]q, totalWeight: 500, bucketWeights: {"36": %[4]s}}
  memoryHistogram: {referenceTimestamp: %[3]q, totalWeight: 8, bucketWeights: {"49": 10000}}
`

func testStockCheckpoint(r *rig) {
	r.use(10, 50*mi)
	r.web("containers: [{name: app, image: app}, {name: damaged, image: app}]")
	now := time.Now()
	for container, weight := range map[string]string{"app": "10000", "damaged": "heavy"} {
		r.apply(stockCheckpoint, container, now.AddDate(0, 0, -8).Format(time.RFC3339), now.Add(-time.Minute).Format(time.RFC3339), weight)
	}
	stock := r.dynamic.Resource(stockCheckpoints).Namespace(r.Namespace)
	replica := r.start()

	// The buckets end at 1016m and 2.09 GB.
	check := func() {
		st := r.awaitApp("web")
		if cpu, memory := st.cpu("app"), st.memory("app"); cpu < 950 || cpu > 1600 || memory < 2e9 || memory > 3.2e9 {
			r.Errorf("the stock history was not taken over: %s", st)
		}
	}
	check()
	r.awaitEvent("CheckpointDamaged", "VerticalPodAutoscalerCheckpoint web-damaged")
	r.awaitCheckpoint("a checkpoint of its own", func(metav1.OwnerReference) bool { return true })

	// As if it had been killed between the first checkpoints of the two containers.
	r.freeze(10, 50*mi)
	r.awaitSaved(replica)
	replica.Kill()
	r.Must(r.dynamic.Resource(checkpoints).Namespace(r.Namespace).Delete(r.Context(), r.checkpoints()["app"].GetName(), metav1.DeleteOptions{}))
	replica = r.start()
	r.awaitCheckpoint("the takeover to be finished", func(metav1.OwnerReference) bool { return true })
	r.awaitPasses(replica)
	check()

	replica.Kill()
	r.Must(stock.DeleteCollection(r.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	r.wipe()
	r.start()
	check()
}

// The stock recommender has had the VPA for a month, and the usage has grown.
func testStockWasBack(r *rig) {
	now := time.Now()
	r.usage.Set(podmetrics.Match{Namespace: r.Namespace}, podmetrics.Usage{Millicores: 10, Bytes: 50 * mi, At: now.AddDate(0, -1, 0)})
	r.web(app)
	replica := r.start()
	r.awaitApp("web")
	r.awaitSaved(replica)
	replica.Kill()

	r.apply(stockCheckpoint, "app", now.AddDate(0, 0, -8).Format(time.RFC3339), now.Add(-time.Minute).Format(time.RFC3339), "10000")
	r.use(10, 50*mi)
	r.start()
	r.await("web", "the newer history to be taken", func(st status) bool { return st.memory("app") >= 2e9 })
}

func testRecreatedVPA(r *rig) {
	r.freeze(1000, 2*gi)
	r.web(app)
	replica := r.start()
	r.awaitApp("web")
	r.awaitSaved(replica)
	r.usage.Omit(podmetrics.Match{Namespace: r.Namespace})
	r.awaitPasses(replica)

	r.Must(r.dynamic.Resource(vpas).Namespace(r.Namespace).Delete(r.Context(), "web", metav1.DeleteOptions{}))
	// As the garbage collector would.
	r.Must(r.dynamic.Resource(checkpoints).Namespace(r.Namespace).DeleteCollection(r.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	r.web(app)
	st := r.await("web", "the history to be kept", func(st status) bool { return st.memory("app") >= 2*gi })
	r.awaitCheckpoint("a checkpoint of the new VPA", func(owner metav1.OwnerReference) bool { return owner.UID == st.UID })

	r.use(100, 300*mi)
	r.deploy("other", app)
	r.autoscale("web", "apps/v1", "Deployment", "other", forHoldfast)
	r.await("web", "another target to start anew", func(st status) bool {
		return st.has("app") && st.memory("app") < gi && !st.is(vpav1.NoPodsMatched)
	})
}
