package recommender

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
)

const (
	vpas, saved = "verticalpodautoscalers", "recommendercheckpoints"

	meta        = `metadata: {namespace: apps, name: web, labels: {app: web}}`
	vpaYAML     = `{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, ` + meta + `, spec: {targetRef: {kind: Deployment, name: web}}}`
	targetYAML  = `{apiVersion: apps/v1, kind: Deployment, ` + meta + `, spec: {selector: {matchLabels: {app: web}}}}`
	podYAML     = `{apiVersion: v1, kind: Pod, ` + meta + `, spec: {containers: [{name: app, resources: {limits: {memory: 1Gi}}}]}, status: {containerStatuses: [%s]}}`
	killedYAML  = `{name: app, lastState: {terminated: {reason: OOMKilled, finishedAt: %q}}}`
	metricsYAML = `{apiVersion: metrics.k8s.io/v1beta1, kind: PodMetrics, ` + meta + `, timestamp: %q, containers: [{name: app, usage: {cpu: 1, memory: 1Gi}}]}`
)

// A rig is a standby on a cluster in memory, with one VPA and one pod.
type rig struct {
	*kubetest.Cluster
	*testing.T
	recommender *Recommender
	setLeading  func(bool)
	stop        func()
}

func withRig(t *testing.T, test func(*rig), beforeStart ...func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, Cluster: kubetest.NewCluster(corev1.AddToScheme, appsv1.AddToScheme, autoscalingv2.AddToScheme, batchv1.AddToScheme, vpav1.AddToScheme)}
		r.Put(vpaYAML)
		r.Put(targetYAML)
		r.Put(fmt.Sprintf(podYAML, ""))
		for _, prepare := range beforeStart {
			prepare(r)
		}
		runtime := daemon.Runtime{Cluster: r.Config(), Registerer: prometheus.NewRegistry()}
		runtime.Elector, r.setLeading = election.Manual()
		var err error
		if r.recommender, err = New(Options{
			Runtime: runtime, Scope: cluster.Scope{Recommender: cluster.DefaultRecommender, Nodes: true}, Settings: advice.Settings{Bump: advice.Bump{Ratio: 4}},
			Interval: time.Minute, StatusWorkers: 1, CheckpointRate: 1,
		}); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		wg.Go(func() { _ = r.recommender.Run(ctx) })
		r.stop = func() { cancel(); wg.Wait() }
		defer r.stop()
		test(r)
	})
}

// use lets minutes pass, each with a new sample.
func (r *rig) use(minutes int) {
	for range minutes {
		r.Put(fmt.Sprintf(metricsYAML, time.Now().Format(time.RFC3339)))
		time.Sleep(time.Minute)
		synctest.Wait()
	}
}

func (r *rig) memoryTarget() int64 {
	synctest.Wait()
	return r.recommender.view.VPA(r.recommender.view.VPAs()[0]).Status.Container("app").Memory.Target
}

func (r *rig) expect(what string, holds bool) {
	r.Helper()
	if !holds {
		r.Fatalf("not true: %s\n%v", what, r.List(vpas))
	}
}

func TestOnlyTheLeaderMakesPasses(t *testing.T) {
	withRig(t, func(r *rig) {
		r.use(3)
		r.expect("a standby is ready, and idle", r.recommender.Ready() && r.Count("GET podmetrics") == 0)
		r.setLeading(true)
		r.use(10)
		r.expect("the leader recommends", r.memoryTarget() >= 1<<30)
		r.setLeading(false)
		r.use(3)
		r.expect("there was a pass at once, and one in each minute as leader", r.Count("GET podmetrics") == 11)
	})
}

func TestKillIsAnsweredAtOnceAndOutlastsTheLeader(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setLeading(true)
		r.use(3)
		r.Put(fmt.Sprintf(podYAML, fmt.Sprintf(killedYAML, time.Now().Format(time.RFC3339))))
		r.expect("memory is raised before the next pass", r.memoryTarget() >= 4<<30)

		r.setLeading(false)
		r.Put(fmt.Sprintf(podYAML, ""))
		r.use(1)
		r.Put(vpaYAML)
		r.Refuse("GET "+saved, http.StatusInternalServerError)
		r.setLeading(true)
		r.use(3)
		r.expect("nothing is recommended before the checkpoints are read", r.memoryTarget() == 0)
		r.Refuse("GET "+saved, 0)
		r.use(6)
		r.expect("the next leader knows of the kill", r.memoryTarget() >= 4<<30)
	})
}

func TestFailedCheckpointIsReportedOnceAndSavedLater(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Refuse("POST "+saved, http.StatusForbidden)
		r.setLeading(true)
		r.use(5)
		r.expect("one Event says so", strings.Count(fmt.Sprint(r.List("events")), "CheckpointNotSaved") == 1)
		r.Refuse("POST "+saved, 0)
		r.use(1)
		r.expect("the next pass saves it", len(r.List(saved)) == 1)

		r.Refuse("PUT "+saved, http.StatusForbidden)
		r.use(1)
		r.Refuse("PUT "+saved, 0)
		before := r.Count("PUT " + saved)
		r.stop()
		r.expect("a leader that stops saves the rest", r.Count("PUT "+saved) == before+1)
	})
}
