package recommender

import (
	"fmt"
	"net/url"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/prometheus"
)

func testObserveOnly(r *rig) {
	r.use(500, gi)
	r.deploy("web", app)
	r.autoscale("web", "apps/v1", "Deployment", "web", "")
	figures := `{"cpu": "100m", "memory": "8Gi"}`
	stock := r.patch(vpas, "web", fmt.Sprintf(`{"status": {"recommendation": {"containerRecommendations": [
		{"containerName": "app", "lowerBound": %[1]s, "target": %[1]s, "upperBound": %[1]s}]}}}`, figures), "status")

	// It has no permission to write, or for a Lease: it would fail, or wait for ever.
	replica := r.start("--observe-only", "--leader-elect=true")
	figure := func(source string) string {
		return fmt.Sprintf(`cpu_cores{container="app",figure="target",namespace=%q,source=%q,vpa="web"}`, r.Namespace, source)
	}
	overruns := func(resource, source string) string {
		return fmt.Sprintf(`overruns_total{container="app",namespace=%q,resource=%q,source=%q,vpa="web"}`, r.Namespace, resource, source)
	}
	r.awaitMetric(replica, figure("holdfast"), 0.5)
	r.awaitMetric(replica, overruns("cpu", "status"), 2)
	for series, want := range map[string]float64{
		figure("status"):                            0.1,
		overruns("cpu", "holdfast"):                 0,
		overruns("memory", "status"):                0,
		`errors_total{operation="write_status"}`:    0,
		`errors_total{operation="save_checkpoint"}`: 0,
	} {
		if got := r.metric(replica, series); got != want {
			r.Errorf("%s is %v, want %v", series, got, want)
		}
	}
	if r.status("web").ResourceVersion != stock.GetResourceVersion() || len(r.checkpoints()) > 0 {
		r.Error("it has written")
	}
}

func testPrometheus(r *rig) {
	now := time.Now()
	past := func(pod string, cores float64, bytes int64) prometheus.Container {
		return prometheus.Container{
			Namespace: r.Namespace, Pod: pod, Name: "app",
			From: now.Add(-48 * time.Hour), To: now.Add(-10 * time.Minute), Every: time.Minute, Usage: prometheus.Steady(cores, bytes),
		}
	}
	address, err := url.Parse(prometheus.Start(r, past("web-7c9d8b6f54-x2k4q", 1.5, 3*gi), past("web-api-7c9d8b6f54-x2k4q", 30, 60*gi)))
	r.Must(err)
	way, err := r.Cluster.Lab().Relay(address.Host)
	r.Must(err)
	way.Cut()

	r.use(10, 50*mi)
	r.web(app)
	r.start("--prometheus=http://" + way.Addr())
	r.awaitEvent("HistoryNotRead", "Prometheus")
	r.await("web", "a recommendation from live usage", func(st status) bool { return st.has("app") && !st.is(vpav1.FetchingHistory) })

	r.Must(way.Heal())
	st := r.await("web", "the history of a pod that is gone", func(st status) bool { return st.cpu("app") >= 1500 && st.memory("app") >= 3*gi })
	if st.cpu("app") > 3000 || st.is(vpav1.LowConfidence) {
		r.Errorf("want two days of its own history: %s", st)
	}

	r.deploy("web-api", app)
	r.pod("web-api")
	r.autoscale("web", "apps/v1", "Deployment", "web-api", forHoldfast)
	r.await("web", "the history of another target", func(st status) bool { return st.cpu("app") >= 30_000 })
}
