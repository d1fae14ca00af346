package present

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/prometheus"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
)

var podNames = strings.NewReplacer("OLD", "web-55bb66cc77-bbbbb", "NEW", "web-7d9f8b6c5d-ccccc", "PENDING", "web-55bb66cc77-ddddd",
	"RUN", "nightly-29456789-x2k4p", "DELETED", "deleted-29456789-x2k4p", "CANARY", "canary-7d9f8b6c5d-x2k4p")

// The series have the labels of kube-state-metrics 2. Those without a container get the scraped one's.
const (
	stateNow = `
kube_pod_created pod=OLD 100
kube_pod_status_phase pod=OLD phase=Running 1
kube_pod_container_resource_requests pod=OLD container=app resource=cpu 9
kube_pod_container_resource_limits pod=OLD container=app resource=memory 500
kube_pod_container_status_last_terminated_reason pod=OLD container=app reason=OOMKilled 1
kube_pod_status_phase pod=PENDING phase=Running 0
kube_pod_status_phase pod=PENDING phase=Pending 1
kube_pod_created pod=NEW container=kube-state-metrics 200
kube_pod_owner pod=NEW container=kube-state-metrics owner_kind=ReplicaSet owner_name=web-7d9f8b6c5d 1
kube_pod_status_phase pod=NEW phase=Running 1
kube_pod_container_resource_requests pod=NEW container=app resource=cpu 0.25
kube_pod_container_resource_requests pod=NEW container=app resource=cpu instance=second 0.25
kube_pod_container_resource_requests pod=NEW container=app resource=ephemeral_storage 7
kube_pod_container_resource_limits pod=NEW container=app resource=memory 1000
kube_pod_container_info pod=NEW container=istio-proxy 1
kube_pod_container_status_last_terminated_reason pod=NEW container=istio-proxy reason=OOMKilled 1
kube_pod_container_status_last_terminated_timestamp pod=NEW container=istio-proxy 300
kube_pod_init_container_info pod=NEW container=migrate 1
kube_pod_init_container_info pod=NEW container=log restart_policy=Always 1
kube_pod_init_container_resource_requests pod=NEW container=log resource=memory 64
kube_horizontalpodautoscaler_info horizontalpodautoscaler=h scaletargetref_kind=Deployment scaletargetref_name=web 1
kube_horizontalpodautoscaler_spec_target_metric horizontalpodautoscaler=h metric_name=cpu metric_target_type=utilization container=app 60
kube_horizontalpodautoscaler_spec_target_metric horizontalpodautoscaler=h metric_name=memory metric_target_type=average 60
kube_pod_owner pod=CANARY owner_kind=ReplicaSet owner_name=canary-7d9f8b6c5d 1
kube_replicaset_owner replicaset=canary-7d9f8b6c5d owner_kind=Rollout 1
kube_pod_container_info pod=CANARY container=app 1
kube_horizontalpodautoscaler_spec_target_metric horizontalpodautoscaler=canary metric_name=cpu metric_target_type=utilization container=kube-state-metrics 60
kube_pod_owner pod=once-x2k4p owner_kind=Job 1
kube_pod_container_info pod=once-x2k4p container=app 1
kube_pod_container_resource_limits pod=db-0 uid=2 container=app resource=memory 2000
kube_cronjob_info cronjob=nightly 1`

	stateYesterday = `
kube_pod_container_resource_limits pod=db-0 uid=1 container=app resource=memory 700
kube_pod_container_status_terminated_reason pod=db-0 uid=1 container=app reason=OOMKilled 1
kube_pod_container_status_last_terminated_reason pod=db-0 uid=2 container=app reason=Error 1
kube_pod_container_resource_requests pod=RUN container=app resource=cpu 2
kube_pod_container_resource_requests pod=DELETED container=app resource=cpu 2`
)

func describe(w *Workload) string {
	if w == nil {
		return "not found"
	}
	text := fmt.Sprintf("%s x%d patchable=%t", w.Kind, w.Replicas, w.Patchable)
	for _, c := range w.Containers {
		text += fmt.Sprintf("; %v", c)
	}
	return text
}

func TestFromKubeStateMetrics(t *testing.T) {
	now := time.Date(2024, 3, 1, 12, 0, 0, 0, time.UTC)
	url := prometheus.StartWith(t, slices.Concat(
		prometheus.State(t, "shop", now, podNames.Replace(stateNow)),
		prometheus.State(t, "shop", now.AddDate(0, 0, -1), podNames.Replace(stateYesterday))))
	// A selector for cAdvisor's job does not hide the other's series.
	server, err := history.NewPrometheus(history.PrometheusOptions{URL: url, Selector: "job=kubelet"})
	labtest.Must(t, err)

	// A container is {name role sizes autoscaled patchable kills}.
	want := map[string]string{
		"NEW": "Deployment x2 patchable=true; {migrate 2 [{0 0} {0 0}] [false false] false []}; {log 1 [{0 0} {64 0}] [false false] false []}; " +
			"{app 0 [{250 0} {0 1000}] [true false] true [500]}; {istio-proxy 0 [{0 0} {0 0}] [false false] false []}",
		"CANARY":     "Rollout x1 patchable=false; {app 0 [{0 0} {0 0}] [true false] true []}",
		"once-x2k4p": "Job x1 patchable=false; {app 0 [{0 0} {0 0}] [false false] true []}",
		"db-0":       "StatefulSet x1 patchable=true; {app 0 [{0 0} {0 2000}] [false false] true [700]}",
		"RUN":        "CronJob x1 patchable=true; {app 0 [{2000 0} {0 0}] [false false] true []}",
		"DELETED":    "not found",
	}
	entries := map[string]history.Entry{}
	for name := range want {
		pod := podNames.Replace(name)
		id := history.WorkloadOf(pod)
		entries[name] = history.Entry{Namespace: "shop", Kind: id.Kind, Workload: id.Name, LastPod: pod}
	}
	workloads, err := FromKubeStateMetrics(t.Context(), server, slices.Collect(maps.Values(entries)), now.AddDate(0, 0, -14), now)
	labtest.Must(t, err)
	for name, entry := range entries {
		if w, _ := workloads.Find(entry, history.Series{}); describe(w) != want[name] {
			t.Errorf("got  %s\nwant %s", describe(w), want[name])
		}
	}

	// A file may name a container in fewer words, or in one cell.
	for name, want := range map[string]int64{"shop/web/app": 250, "nightly": 2000, "shop/nightly": 2000, "web": -1, "other/web/app": -1} {
		if _, c := workloads.Find(history.Entry{Workload: name}, history.Series{}); c.Requests().CPU != want {
			t.Errorf("%s is %v", name, c)
		}
	}
}
