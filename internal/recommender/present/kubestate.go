package present

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
)

var (
	podMetrics = append(ofContainers("info", "resource_requests", "resource_limits", "status_last_terminated_timestamp"),
		"kube_pod_created", "kube_pod_owner", "kube_pod_status_phase")
	killMetrics  = ofContainers("status_last_terminated_reason", "status_terminated_reason")
	otherMetrics = []string{"kube_replicaset_owner", "kube_cronjob_info", "kube_horizontalpodautoscaler_info", "kube_horizontalpodautoscaler_spec_target_metric"}

	// injected are containers that well-known webhooks add. Nothing in the series tells them from a template's own.
	injected = []string{"istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane", "envoy-sidecar", "vault-agent", "daprd", "otc-container"}
)

const (
	containerPrefix = "kube_pod_container_"
	initPrefix      = "kube_pod_init_container_"
	podsPerQuery    = 500
)

func ofContainers(suffixes ...string) (metrics []string) {
	for _, suffix := range suffixes {
		metrics = append(metrics, containerPrefix+suffix, initPrefix+suffix)
	}
	return metrics
}

// FromKubeStateMetrics reads the workloads of a source as they were at to, and their kills after from.
func FromKubeStateMetrics(ctx context.Context, prometheus *history.Prometheus, source history.Source, from, to time.Time) (Workloads, error) {
	r := stateReader{prometheus: prometheus, source: source, from: from, to: to}
	for _, namespace := range Namespaces(source) {
		if err := r.read(ctx, namespace); err != nil {
			return Workloads{}, err
		}
	}
	return r.Workloads, nil
}

type stateReader struct {
	Workloads
	prometheus *history.Prometheus
	source     history.Source
	from, to   time.Time
}

// query asks for the series that exist at the end or, with past, for all of the period. It may name pods.
func (r *stateReader) query(ctx context.Context, namespace string, metrics []string, past bool, pods []string) (model.Vector, error) {
	q := history.StateQuery{Namespace: namespace, Metrics: metrics, At: r.to, Where: map[string][]string{
		"resource": {"", "cpu", "memory"}, "phase": {"", "Running"}, "reason": {"", "OOMKilled"},
	}}
	if past {
		q.Period = r.to.Sub(r.from)
	}
	if pods != nil {
		q.Where["pod"] = pods
	}
	return r.prometheus.State(ctx, q)
}

func (r *stateReader) read(ctx context.Context, namespace string) error {
	now, err := r.query(ctx, namespace, slices.Concat(podMetrics, otherMetrics), false, nil)
	if err != nil || len(now) == 0 {
		return err
	}
	kills, err := r.query(ctx, namespace, killMetrics, true, nil)
	if err != nil {
		return err
	}
	kills = slices.DeleteFunc(kills, func(s *model.Sample) bool { return s.Value != 1 })
	pods := statePods{}
	pods.add(now, false)

	// Pods that are gone count if they were killed, or were the last of a CronJob that is between runs.
	var gone []string
	for _, kill := range kills {
		if pods[podOf(kill)] == nil {
			gone = append(gone, label(kill, "pod"))
		}
	}
	cronJobs := index(now, "kube_cronjob_info", "cronjob")
	lastRuns := map[string]bool{}
	for _, entry := range r.source {
		if entry.Namespace == namespace && entry.Kind == "CronJob" && cronJobs[entry.Workload] != nil {
			gone, lastRuns[entry.LastPod] = append(gone, entry.LastPod), true
		}
	}
	for names := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(gone))), podsPerQuery) {
		past, err := r.query(ctx, namespace, podMetrics, true, names)
		if err != nil {
			return err
		}
		pods.add(past, true)
	}

	for _, kill := range kills {
		pods[podOf(kill)].addKill(label(kill, "container"), r.from)
	}
	replicaSets := index(now, "kube_replicaset_owner", "replicaset")
	var all []*pod
	for _, p := range pods {
		p.Namespace, p.gone = namespace, p.gone && !lastRuns[p.name]
		all = append(all, p.finish(replicaSets))
	}
	r.addPods(all)
	r.addAutoscalers(namespace, now)
	return nil
}

func (r *stateReader) addAutoscalers(namespace string, now model.Vector) {
	autoscalers := index(now, "kube_horizontalpodautoscaler_info", "horizontalpodautoscaler")
	for _, s := range now {
		if metric(s) != "kube_horizontalpodautoscaler_spec_target_metric" || label(s, "metric_target_type") != "utilization" {
			continue
		}
		// Old versions do not name the target, but an HPA is usually named after it.
		kind, name := "", label(s, "horizontalpodautoscaler")
		if info := autoscalers[name]; info != nil {
			kind, name = label(info, "scaletargetref_kind"), label(info, "scaletargetref_name")
		}
		r.addAutoscaler(namespace, kind, name, corev1.ResourceName(label(s, "metric_name")), label(s, "container"))
	}
}

func label(s *model.Sample, name model.LabelName) string { return string(s.Metric[name]) }

func metric(s *model.Sample) string { return label(s, model.MetricNameLabel) }

// index returns the series of a metric by a label.
func index(series model.Vector, name string, by model.LabelName) map[string]*model.Sample {
	found := map[string]*model.Sample{}
	for _, s := range series {
		if metric(s) == name {
			found[label(s, by)] = s
		}
	}
	return found
}

// A podID has a UID because a StatefulSet gives a new pod the name of the old.
type podID struct{ name, uid string }

func podOf(s *model.Sample) podID { return podID{label(s, "pod"), label(s, "uid")} }

// A statePod is a pod while its series are collected.
type statePod struct {
	pod
	owner *model.Sample
	// ended has the time at which each container last did.
	ended map[string]time.Time
}

type statePods map[podID]*statePod

// add ignores the past of a pod that still exists.
func (pods statePods) add(series model.Vector, gone bool) {
	for _, s := range series {
		id := podOf(s)
		if !strings.HasPrefix(metric(s), "kube_pod_") || !(s.Value >= 0 && s.Value <= advice.MaxAmount) {
			continue
		}
		if pods[id] == nil {
			pods[id] = &statePod{pod: pod{Workload: Workload{Replicas: 1}, name: id.name, gone: gone}, ended: map[string]time.Time{}}
		}
		if pods[id].gone == gone {
			pods[id].add(s)
		}
	}
}

func (p *statePod) add(s *model.Sample) {
	switch name := metric(s); name {
	case "kube_pod_created":
		p.created = time.Unix(int64(s.Value), 0)
	case "kube_pod_status_phase":
		p.Replicas = int(s.Value)
	case "kube_pod_owner":
		if label(s, "owner_is_controller") != "false" {
			p.owner = s
		}
	default:
		p.addContainer(s)
	}
}

func (p *statePod) addContainer(s *model.Sample) {
	name := label(s, "container")
	if name == "" {
		return
	}
	if p.Container(name) == nil {
		p.Containers = append(p.Containers, Container{Name: name})
	}
	c := p.Container(name)
	suffix, isInit := strings.CutPrefix(metric(s), initPrefix)
	if label(s, "restart_policy") == string(corev1.ContainerRestartPolicyAlways) && isInit {
		c.Role = Sidecar
	} else if isInit && c.Role == Regular {
		c.Role = Init
	}
	r, amount := Memory, int64(math.Round(float64(s.Value)))
	if label(s, "resource") == "cpu" {
		r, amount = CPU, int64(math.Round(1000*float64(s.Value)))
	}
	switch strings.TrimPrefix(suffix, containerPrefix) {
	case "resource_requests":
		c.Sizes[r].Request = amount
	case "resource_limits":
		c.Sizes[r].Limit = amount
	case "status_last_terminated_timestamp":
		p.ended[name] = time.Unix(int64(s.Value), 0)
	}
}

// addKill leaves out a kill that is known to be old: a pod shows its last one for as long as it lives.
func (p *statePod) addKill(container string, since time.Time) {
	if p == nil {
		return
	}
	if c, ended := p.Container(container), p.ended[container]; c != nil && (ended.IsZero() || !ended.Before(since)) {
		c.KilledAt = []int64{c.Sizes[Memory].Limit}
	}
}

func (p *statePod) finish(replicaSets map[string]*model.Sample) *pod {
	byName := history.WorkloadOf(p.name).Kind
	switch {
	case p.owner != nil && label(p.owner, "owner_kind") == "ReplicaSet" && replicaSets[label(p.owner, "owner_name")] != nil:
		p.Kind = kindOf(p.name, label(replicaSets[label(p.owner, "owner_name")], "owner_kind"))
	case p.owner != nil:
		p.Kind = kindOf(p.name, label(p.owner, "owner_kind"))
	case byName != "DaemonSet": // A Job names its pods alike.
		p.Kind = byName
	}
	p.Patchable, p.AllKillsKnown = p.Kind == byName && byName != "Pod", true
	for i, c := range p.Containers {
		// The series do not have the order of init containers, which a patch of only some would change.
		p.Containers[i].Patchable = c.Role == Regular && !slices.Contains(injected, c.Name)
	}
	slices.SortFunc(p.Containers, func(a, b Container) int { return cmp.Or(cmp.Compare(b.Role, a.Role), cmp.Compare(a.Name, b.Name)) })
	return &p.pod
}
