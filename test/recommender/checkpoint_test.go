package recommender

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
)

// wipe clears the status, so that what comes back can only be from the model.
func (s *scene) wipe() { s.patch(vpas, "web", `{"status": null}`, "status") }

func (s *scene) awaitCheckpoint(what string, ok func(owner metav1.OwnerReference) bool) {
	s.Helper()
	labtest.Eventually(s, what, func(context.Context) error {
		if c := s.checkpoints()["app"]; c == nil || !ok(c.GetOwnerReferences()[0]) {
			return errors.New("there is none")
		}
		return nil
	})
}

func testWithoutCRD(s *scene) {
	s.use(300, gi)
	s.web(app)
	s.startAnywhere("--ignored-vpa-object-namespaces=kube-system,default", "--leader-elect=false")
	st := s.awaitApp("web")
	s.awaitEvent("CheckpointNotSaved", "holdfast crds")

	s.must(vpa.InstallCheckpointCRD(s.Context(), s.cluster))
	s.awaitCheckpoint("a checkpoint that the VPA owns", func(owner metav1.OwnerReference) bool { return owner.UID == st.UID })
}

func testFailover(s *scene) {
	s.freeze(1500, 2*gi)
	s.web(app)
	elect := []string{"--leader-elect=true", "--leader-elect-resource-name=failover", "--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=500ms"}
	leader := s.start(elect...)
	s.awaitApp("web")
	standby := s.start(elect...)
	// The standby must not go by what there was when it started.
	s.usage.Set(podmetrics.Match{Namespace: s.namespace}, podmetrics.Usage{Millicores: 1500, Bytes: 4 * gi, At: time.Now().Add(time.Second)})
	before := s.await("web", "the peak", func(st status) bool { return st.memory("app") >= 4*gi })
	s.awaitSaved(leader)
	if s.metric(standby, "leader") != 0 || s.metric(standby, "samples_total") != 0 {
		s.Error("the standby has worked")
	}

	leader.Kill()
	s.wipe()
	after := s.awaitApp("web")
	s.awaitPasses(standby)
	// A published target may be 2% above the model's.
	if after.memory("app") < before.memory("app")*98/100 || after.cpu("app") < before.cpu("app")*98/100 {
		s.Errorf("over a kill, %s became %s", before, after)
	}
	if n := s.metric(standby, "samples_total"); n != 0 {
		s.Errorf("the new leader counted %v samples again", n)
	}
}

func testBadCheckpoints(s *scene) {
	s.freeze(1000, 2*gi)
	s.web("containers: [{name: app, image: app}, {name: damaged, image: app}, {name: newer, image: app}]")
	r := s.start()
	s.awaitApp("web")
	s.awaitSaved(r)
	r.Kill()

	stored := s.checkpoints()
	s.patch(checkpoints, stored["damaged"].GetName(), `{"spec": {"model": "AAAA"}}`)
	newer := s.patch(checkpoints, stored["newer"].GetName(), `{"spec": {"version": 99}}`)
	s.usage.Set(podmetrics.Match{Namespace: s.namespace}, podmetrics.Usage{Millicores: 100, Bytes: 200 * mi, At: time.Now().Add(time.Second)})
	r = s.start()
	s.awaitSaved(r)
	if st := s.status("web"); st.memory("damaged") < 2*gi || st.memory("newer") < 2*gi {
		s.Errorf("one sample has lowered what rested on a longer history: %s", st)
	}
	s.wipe()
	st := s.await("web", "two containers to start anew", func(st status) bool {
		return st.has("app") && st.memory("damaged") < gi && st.memory("newer") < gi
	})
	if st.memory("app") < 2*gi {
		s.Errorf("a good checkpoint was lost with the bad: %s", st)
	}
	s.awaitEvent("CheckpointDamaged", "Container damaged")
	s.awaitEvent("CheckpointTooNew", "Container newer")
	s.awaitSaved(r)
	if s.checkpoints()["newer"].GetResourceVersion() != newer.GetResourceVersion() {
		s.Error("the checkpoint of a newer version was overwritten")
	}

	// One can also appear under a running recommender.
	newer = s.patch(checkpoints, stored["app"].GetName(), `{"spec": {"version": 99}}`)
	s.use(100, 200*mi)
	s.awaitEvent("CheckpointTooNew", "Container app")
	r.Kill()
	r = s.start()
	s.awaitMetric(r, `warnings_total{reason="CheckpointTooNew"}`, 2)
	if s.metric(r, `warnings_total{reason="CheckpointDamaged"}`) != 0 || s.checkpoints()["app"].GetResourceVersion() != newer.GetResourceVersion() {
		s.Error("the damaged checkpoint should have been replaced, and the newer one not")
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

func testStockCheckpoint(s *scene) {
	s.use(10, 50*mi)
	s.web("containers: [{name: app, image: app}, {name: damaged, image: app}]")
	now := time.Now()
	for container, weight := range map[string]string{"app": "10000", "damaged": "heavy"} {
		s.apply(stockCheckpoint, container, now.AddDate(0, 0, -8).Format(time.RFC3339), now.Add(-time.Minute).Format(time.RFC3339), weight)
	}
	stock := s.dynamic.Resource(stockCheckpoints).Namespace(s.namespace)
	r := s.start()

	// The buckets end at 1016m and 2.09 GB.
	check := func() {
		st := s.awaitApp("web")
		if cpu, memory := st.cpu("app"), st.memory("app"); cpu < 950 || cpu > 1600 || memory < 2e9 || memory > 3.2e9 {
			s.Errorf("the stock history was not taken over: %s", st)
		}
	}
	check()
	s.awaitEvent("CheckpointDamaged", "VerticalPodAutoscalerCheckpoint web-damaged")
	s.awaitCheckpoint("a checkpoint of its own", func(metav1.OwnerReference) bool { return true })

	// As if it had been killed between the first checkpoints of the two containers.
	s.freeze(10, 50*mi)
	s.awaitSaved(r)
	r.Kill()
	s.must(s.dynamic.Resource(checkpoints).Namespace(s.namespace).Delete(s.Context(), s.checkpoints()["app"].GetName(), metav1.DeleteOptions{}))
	r = s.start()
	s.awaitCheckpoint("the takeover to be finished", func(metav1.OwnerReference) bool { return true })
	s.awaitPasses(r)
	check()

	r.Kill()
	s.must(stock.DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	s.wipe()
	s.start()
	check()
}

// The stock recommender has had the VPA for a month, and the usage has grown.
func testStockWasBack(s *scene) {
	now := time.Now()
	s.usage.Set(podmetrics.Match{Namespace: s.namespace}, podmetrics.Usage{Millicores: 10, Bytes: 50 * mi, At: now.AddDate(0, -1, 0)})
	s.web(app)
	r := s.start()
	s.awaitApp("web")
	s.awaitSaved(r)
	r.Kill()

	s.apply(stockCheckpoint, "app", now.AddDate(0, 0, -8).Format(time.RFC3339), now.Add(-time.Minute).Format(time.RFC3339), "10000")
	s.use(10, 50*mi)
	s.start()
	s.await("web", "the newer history to be taken", func(st status) bool { return st.memory("app") >= 2e9 })
}

func testRecreatedVPA(s *scene) {
	s.freeze(1000, 2*gi)
	s.web(app)
	r := s.start()
	s.awaitApp("web")
	s.awaitSaved(r)
	s.usage.Omit(podmetrics.Match{Namespace: s.namespace})
	s.awaitPasses(r)

	s.must(s.dynamic.Resource(vpas).Namespace(s.namespace).Delete(s.Context(), "web", metav1.DeleteOptions{}))
	// As the garbage collector would.
	s.must(s.dynamic.Resource(checkpoints).Namespace(s.namespace).DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	s.web(app)
	st := s.await("web", "the history to be kept", func(st status) bool { return st.memory("app") >= 2*gi })
	s.awaitCheckpoint("a checkpoint of the new VPA", func(owner metav1.OwnerReference) bool { return owner.UID == st.UID })

	s.use(100, 300*mi)
	s.deploy("other", app)
	s.autoscale("web", "apps/v1", "Deployment", "other", forHoldfast)
	s.await("web", "another target to start anew", func(st status) bool {
		return st.has("app") && st.memory("app") < gi && !st.is(vpav1.NoPodsMatched)
	})
}
