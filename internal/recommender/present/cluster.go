package present

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	autoscalingv2client "k8s.io/client-go/kubernetes/typed/autoscaling/v2"
	batchv1client "k8s.io/client-go/kubernetes/typed/batch/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
)

// vpaAnnotation is on a pod whose requests the VPA's admission controller has set.
const vpaAnnotation = "vpaUpdates"

// FromCluster reads the workloads of some namespaces, where "" is all. Kills before since are left out.
func FromCluster(ctx context.Context, config *rest.Config, namespaces []string, since time.Time) (Workloads, error) {
	core, coreErr := corev1client.NewForConfig(config)
	apps, appsErr := appsv1client.NewForConfig(config)
	batch, batchErr := batchv1client.NewForConfig(config)
	autoscaling, autoscalingErr := autoscalingv2client.NewForConfig(config)
	if err := cmp.Or(coreErr, appsErr, batchErr, autoscalingErr); err != nil {
		return Workloads{}, err
	}
	r := clusterReader{core: core, apps: apps, batch: batch, autoscaling: autoscaling, since: since}
	r.limits, r.setByVPA = map[string][]corev1.LimitRangeItem{}, map[*Workload]bool{}
	for _, namespace := range namespaces {
		for _, read := range []func(context.Context, string) error{r.readLimitRanges, r.readPods, r.readTemplates, r.readAutoscalers} {
			if err := read(ctx, namespace); err != nil {
				return Workloads{}, err
			}
		}
	}
	return r.Workloads, nil
}

type clusterReader struct {
	Workloads
	core        corev1client.CoreV1Interface
	apps        appsv1client.AppsV1Interface
	batch       batchv1client.BatchV1Interface
	autoscaling autoscalingv2client.AutoscalingV2Interface

	since time.Time
	// limits are those for containers, by namespace.
	limits   map[string][]corev1.LimitRangeItem
	setByVPA map[*Workload]bool
}

// each lists objects a page at a time.
func each[T, List runtime.Object](ctx context.Context, what string, list func(context.Context, metav1.ListOptions) (List, error), do func(T)) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return list(ctx, o) })
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		do(object.(T))
		return nil
	})
	if err != nil {
		return fmt.Errorf("list %s: %w", what, err)
	}
	return nil
}

func (r *clusterReader) readLimitRanges(ctx context.Context, namespace string) error {
	return each(ctx, "LimitRanges", r.core.LimitRanges(namespace).List, func(l *corev1.LimitRange) {
		for _, item := range l.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				r.limits[l.Namespace] = append(r.limits[l.Namespace], item)
			}
		}
	})
}

func (r *clusterReader) readPods(ctx context.Context, namespace string) error {
	var pods []*pod
	err := each(ctx, "pods", r.core.Pods(namespace).List, func(full *corev1.Pod) {
		p := &pod{Workload: r.describe(full.Namespace, &full.Spec), name: full.Name, created: full.CreationTimestamp.Time}
		p.Kind = kindOf(full.Name, ptr.Deref(metav1.GetControllerOf(full), metav1.OwnerReference{}).Kind)
		if full.Status.Phase == corev1.PodRunning {
			p.Replicas = 1
		}
		for _, c := range cluster.ContainersOf(full) {
			if c.Kill != nil && !c.Kill.At.Before(r.since) {
				p.Container(c.Name).KilledAt = []int64{c.Kill.Limit}
			}
		}
		if _, ok := full.Annotations[vpaAnnotation]; ok {
			r.setByVPA[&p.Workload] = true
		}
		pods = append(pods, p)
	})
	r.addPods(pods)
	return err
}

func (r *clusterReader) readTemplates(ctx context.Context, namespace string) error {
	return cmp.Or(
		each(ctx, "Deployments", r.apps.Deployments(namespace).List, func(d *appsv1.Deployment) {
			r.addTemplate("Deployment", d, &d.Spec.Template.Spec, ptr.Deref(d.Spec.Replicas, 1))
		}),
		each(ctx, "StatefulSets", r.apps.StatefulSets(namespace).List, func(s *appsv1.StatefulSet) {
			r.addTemplate("StatefulSet", s, &s.Spec.Template.Spec, ptr.Deref(s.Spec.Replicas, 1))
		}),
		each(ctx, "DaemonSets", r.apps.DaemonSets(namespace).List, func(d *appsv1.DaemonSet) {
			r.addTemplate("DaemonSet", d, &d.Spec.Template.Spec, d.Status.DesiredNumberScheduled)
		}),
		each(ctx, "CronJobs", r.batch.CronJobs(namespace).List, func(c *batchv1.CronJob) {
			r.addTemplate("CronJob", c, &c.Spec.JobTemplate.Spec.Template.Spec, 0)
		}),
	)
}

// addTemplate replaces what a workload's pods show, but for their kills and what a webhook has added.
func (r *clusterReader) addTemplate(kind string, object metav1.Object, spec *corev1.PodSpec, replicas int32) {
	id := history.Workload{Kind: kind, Name: object.GetName()}
	seen := r.get(object.GetNamespace(), id)
	if r.setByVPA[seen] {
		return
	}
	w := r.describe(object.GetNamespace(), spec)
	w.Kind, w.Name, w.Replicas, w.Patchable = kind, id.Name, int(replicas), metav1.GetControllerOf(object) == nil
	for i := range w.Containers {
		w.Containers[i].Patchable = true
	}
	if seen != nil {
		w.addKills(seen.Containers)
		for _, c := range seen.Containers {
			if w.Container(c.Name) == nil {
				w.Containers = append(w.Containers, c)
			}
		}
	}
	r.put(id, &w)
}

func (r *clusterReader) readAutoscalers(ctx context.Context, namespace string) error {
	list := r.autoscaling.HorizontalPodAutoscalers(namespace).List
	return each(ctx, "HorizontalPodAutoscalers", list, func(hpa *autoscalingv2.HorizontalPodAutoscaler) {
		target := hpa.Spec.ScaleTargetRef
		for _, m := range hpa.Spec.Metrics {
			if all := m.Resource; all != nil && all.Target.AverageUtilization != nil {
				r.addAutoscaler(hpa.Namespace, target.Kind, target.Name, all.Name, "")
			}
			if one := m.ContainerResource; one != nil && one.Target.AverageUtilization != nil {
				r.addAutoscaler(hpa.Namespace, target.Kind, target.Name, one.Name, one.Container)
			}
		}
	})
}

// describe returns what a pod of the spec has, once the API server has filled in the defaults.
func (r *clusterReader) describe(namespace string, spec *corev1.PodSpec) Workload {
	w, limits := Workload{Namespace: namespace}, r.limits[namespace]
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		described := Container{Name: c.Name, Role: Init}
		if i >= len(spec.InitContainers) {
			described.Role = Regular
		} else if ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			described.Role = Sidecar
		}
		for _, resource := range Resources {
			size := resource.size(c.Resources)
			if _, set := c.Resources.Requests[resource.Name()]; !set {
				size.Request = size.Limit
			}
			for _, l := range limits {
				size = Size{cmp.Or(size.Request, resource.in(l.DefaultRequest)), cmp.Or(size.Limit, resource.in(l.Default))}
			}
			described.Sizes[resource] = size
		}
		w.Containers = append(w.Containers, described)
	}
	for _, resource := range Resources {
		w.Pod[resource] = resource.size(ptr.Deref(spec.Resources, corev1.ResourceRequirements{}))
		for _, l := range limits {
			allowed, ratio := w.Allowed[resource], l.MaxLimitRequestRatio[resource.Name()]
			w.Allowed[resource] = Range{
				Min:   max(allowed.Min, resource.in(l.Min)),
				Max:   tighter(allowed.Max, resource.in(l.Max)),
				Ratio: tighter(allowed.Ratio, ratio.AsApproximateFloat64()),
			}
		}
	}
	return w
}

// tighter returns the lower of two upper bounds, where zero is none.
func tighter[T int64 | float64](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func (r Resource) in(list corev1.ResourceList) int64 { return advice.Amount(r.Name(), list[r.Name()]) }

func (r Resource) size(of corev1.ResourceRequirements) Size {
	return Size{r.in(of.Requests), r.in(of.Limits)}
}
