package recommender

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/checkpoint"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// remember gives the VPA web a checkpoint of these samples.
func (r *rig) remember(samples []sizing.Sample) {
	r.Helper()
	state := &checkpoint.State{FirstSample: samples[0].At, LastSample: samples[len(samples)-1].At}
	for _, s := range samples {
		state.Model.Add(s)
	}
	client, err := cluster.NewClient(r.Cluster.Config())
	r.Must(err)
	owner := &cluster.VPA{ObjectMeta: r.status("web").ObjectMeta, Target: cluster.Ref{Kind: "Deployment", Name: "web"}}
	_, _, err = checkpoint.Store{Client: client, Recommender: "holdfast"}.Save(r.Context(), owner, "app", state, "")
	r.Must(err)
}

// calm returns samples of half a core and a GiB, one a minute, that end an hour ago.
func calm(d time.Duration) (samples []sizing.Sample) {
	end := time.Now().Add(-time.Hour).Truncate(time.Second)
	for at := end.Add(-d); at.Before(end); at = at.Add(time.Minute) {
		samples = append(samples, sizing.Sample{At: at, CPU: 500, Memory: gi})
	}
	return samples
}

// awaitInForce lets the updater work until the kubelet reports these requests, and returns the pod's UID.
func (s stockParts) awaitInForce(want sizing.Resources) (uid types.UID) {
	s.r.Helper()
	has := func(requests corev1.ResourceList) bool { return advice.Resources(requests) == want }
	inForce := func(pod *corev1.Pod) bool {
		uid = pod.UID
		resources := pod.Status.ContainerStatuses[0].Resources
		return pod.DeletionTimestamp == nil && resources != nil && has(resources.Requests)
	}
	if pod := s.r.pod("web"); inForce(pod) {
		// A round must leave it so.
		if s.RunOnce(s.r.Context()); s.r.pod("web").Generation != pod.Generation || !inForce(s.r.pod("web")) {
			s.r.Fatalf("the updater took %+v from the pod: %s", want, s.r.status("web"))
		}
		return uid
	}
	s.awaitAdmission(fmt.Sprintf("the target to be %+v", want), has)
	s.r.Eventually(fmt.Sprintf("a pod with %+v", want), func(ctx context.Context) error {
		pod := s.r.pod("web")
		if inForce(pod) {
			return nil
		}
		s.RunOnce(ctx)
		return fmt.Errorf("it asks for %v", pod.Spec.Containers[0].Resources.Requests)
	})
	return uid
}

// testPodsGetWhatTheBacktestPredicts plays the last minutes of a history through the metrics API.
// The rest is in a checkpoint, and so long that the backtest's pod is 12 hours old.
func testPodsGetWhatTheBacktestPredicts(mode backtest.Mode) func(*rig) {
	return func(r *rig) {
		samples := calm(61 * time.Hour)
		past, live := samples[:len(samples)-10], samples[len(samples)-10:]
		for i := range live {
			if 1 <= i && i < 5 {
				live[i].CPU = 1000 * int64(min(i, 2))
			}
			if i >= 7 {
				live[i].Memory = 2 * gi
			}
		}
		result, err := backtest.Run(samples, mode, backtest.DefaultStock)
		r.Must(err)
		predicted := result.Holdfast

		r.usage.Omit(podmetrics.Match{Namespace: r.Namespace})
		r.deploy("web", "containers: [{name: app, image: app, resources: {requests: {cpu: 100m, memory: 100Mi}}}]")
		r.autoscale("web", "apps/v1", "Deployment", "web", fmt.Sprintf("%s, updatePolicy: {updateMode: %s}", forHoldfast, mode))
		r.remember(past)
		r.pod("web")
		replica, stock := r.start("--recommender-interval=100ms"), r.startStock()

		pods := sets.New(stock.awaitInForce(predicted.RequestAt(live[0].At)))
		for i, s := range live[:len(live)-1] {
			// A pod that replaces this one must not report the sample again.
			r.usage.Set(podmetrics.Match{Namespace: r.Namespace, Pod: r.pod("web").Name}, podmetrics.Usage{Millicores: s.CPU, Bytes: s.Memory, At: s.At})
			r.awaitMetric(replica, "samples_total", float64(i+1))
			pods.Insert(stock.awaitInForce(predicted.RequestAt(live[i+1].At)))
		}

		// Under Recreate the burst is sat out, and only memory replaces the pod.
		updates := len(predicted.Requests) - 1
		if mode == backtest.Recreate && (updates != 1 || len(pods) != 2) || mode == backtest.InPlace && (updates < 3 || len(pods) != 1) {
			r.Errorf("%d pods had the requests %v", len(pods), predicted.Requests)
		}
	}
}

func testNewVPAOnAnOldPod(r *rig) {
	r.use(10, 600*mi)
	r.web("containers: [{name: app, image: app, resources: {requests: {memory: 8Gi}}}]")
	before := r.pod("web")
	r.start()
	if st := r.awaitApp("web"); st.cpu("app") != 0 || st.memory("app") != 8*gi || !st.is(vpav1.LowConfidence) {
		r.Errorf("the present requests should stand: %s", st)
	}
	if r.startStock().awaitInForce(sizing.Resources{Memory: 8 * gi}) != before.UID {
		r.Error("the pod was evicted")
	}
}

func testPodLevelLimit(r *rig) {
	r.use(100, 3*gi)
	r.usage.Set(podmetrics.Match{Namespace: r.Namespace, Container: "proxy"}, podmetrics.Usage{Millicores: 10, Bytes: 200 * mi})
	r.web("resources: {limits: {memory: 4Gi}}, containers: [{name: app, image: app}, {name: proxy, image: app}]")
	pod := r.pod("web")
	r.start()
	r.awaitApp("web")
	stock := r.startStock()

	r.Must(r.Fleet.OOMKill(pod, "app"))
	st := r.await("web", "the raise", func(st status) bool {
		uncapped := st.of("app").UncappedTarget
		return uncapped.Memory().Value() > 4*gi
	})
	if st.memory("app")+st.memory("proxy") != 4*gi || st.memory("proxy") < 200*mi {
		r.Errorf("the containers should share 4Gi: %s", st)
	}
	stock.awaitAdmission("a pod with the raise", func(requests corev1.ResourceList) bool { return requests.Memory().Value() == st.memory("app") })
}

func testHPA(r *rig) {
	r.use(500, gi)
	r.web("containers: [{name: app, image: app, resources: {requests: {cpu: 1, memory: 4Gi}}}]")
	r.remember(calm(72 * time.Hour))
	r.pod("web")
	r.start()
	r.await("web", "the usage to decide", func(st status) bool { return st.has("app") && st.cpu("app") < 600 })

	r.apply(`
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {namespace: NAMESPACE, name: web}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 200}`)
	r.await("web", "CPU to be left to the HPA", func(st status) bool {
		return st.cpu("app") == 1000 && st.memory("app") < 2*gi && st.condition(vpav1.RecommendationProvided).Reason == "HorizontalPodAutoscaler"
	})
}
