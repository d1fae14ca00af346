package controllermanager

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
)

const autoscaler = `
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: autoscaled}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: autoscaled}
  maxReplicas: 6
  metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 100Mi}}}]
`

func TestManagerDeletesNothingThatCannotBeReplaced(t *testing.T) {
	const deadline = labtest.Renewal
	r := newRig(t, "", 3)
	usage, err := podmetrics.Start(t.Context(), r.Cluster)
	r.Must(err)
	useMemory := func(mebibytes int64) { usage.Set(podmetrics.Match{}, podmetrics.Usage{Bytes: mebibytes << 20}) }
	useMemory(100)
	m := r.startManager("--horizontal-pod-autoscaler-sync-period=1s", "--horizontal-pod-autoscaler-downscale-stabilization=1s")
	roll := func(version string, replicas int) {
		r.applyWorkload("Deployment", "rolling", version, "replicas: %d, progressDeadlineSeconds: %.0f, strategy: {rollingUpdate: {maxUnavailable: 1}}", replicas, deadline.Seconds())
		r.applyWorkload("Deployment", "recreate", version, "replicas: %d, strategy: {type: Recreate}", replicas)
		r.applyWorkload("StatefulSet", "stateful", version, "replicas: %d", replicas)
		r.applyWorkload("DaemonSet", "daemon", version, "minReadySeconds: 0")
	}
	roll("old", 3)
	r.applyWorkload("Deployment", "autoscaled", "old", "replicas: 3")
	r.Apply(autoscaler)
	before := map[string]int{"rolling old": 3, "recreate old": 3, "stateful old": 3, "daemon old": 3, "autoscaled old": 3}
	r.Eventually("the workloads to serve", r.podsAre(before))

	r.CutAll()
	r.Eventually("a hold", m.Reports(`holdfast_hold_nodes{kind="held"} 3`))
	roll("new", 3)
	useMemory(10)
	r.Eventually("each to say that it waits",
		r.toldOnce("rolling", "RolloutWaiting"), r.toldOnce("recreate", "RolloutWaiting"), r.toldOnce("stateful", "RolloutWaiting"),
		r.toldOnce("daemon", "RolloutWaiting"), r.toldOnce("autoscaled", "ScaleDownWaiting"), m.Reports(`holdfast_hold_waiting_workloads{kind="Deployment"} 2`))
	r.Throughout(2*deadline, "all pods to be kept", r.podsAre(before), r.progressing("rolling", "DeploymentPaused"))

	roll("new", 2)
	r.applyWorkload("Deployment", "created", "new", "replicas: 1")
	useMemory(200)
	r.Eventually("a person's scaling, a new Deployment and a scale-up to work", r.podsAre(map[string]int{
		"rolling old": 2, "recreate old": 2, "stateful old": 2, "daemon old": 3, "autoscaled old": 3, "autoscaled old unready": 3, "created new unready": 1,
	}))

	useMemory(10)
	r.HealAll()
	r.Eventually("all to go on",
		r.podsAre(map[string]int{"rolling new": 2, "recreate new": 2, "stateful new": 2, "daemon new": 3, "autoscaled old": 1, "created new": 1}),
		r.progressing("rolling", "NewReplicaSetAvailable"), r.progressing("recreate", "NewReplicaSetAvailable"),
		r.toldOnce("rolling", "RolloutWaiting"), m.Reports(`holdfast_hold_waiting_workloads{kind="Deployment"} 0`))
	for _, path := range []string{"apps/v1/deployments", "apps/v1/statefulsets", "apps/v1/daemonsets", "apps/v1/controllerrevisions", "autoscaling/v2/horizontalpodautoscalers"} {
		stored, err := r.Get(t.Context(), "/apis/"+path)
		r.Must(err)
		for _, shown := range []string{`paused"`, "OnDelete", `behavior"`} {
			if strings.Contains(stored, shown) {
				t.Errorf("%s was stored in %s", shown, stored)
			}
		}
	}
}

func (r *rig) applyWorkload(kind, name, version, spec string, args ...any) {
	r.Helper()
	r.Apply(`
apiVersion: apps/v1
kind: %s
metadata: {name: %s}
spec: {%s, selector: {matchLabels: {app: %[2]s}}, template: {
  metadata: {labels: {app: %[2]s, version: %[4]s}}, spec: {containers: [{name: app, image: holdfast.invalid/app}]}}}
`, kind, name, fmt.Sprintf(spec, args...), version)
}

// podsAre checks how many pods that are not being deleted there are of each app and version.
func (r *rig) podsAre(want map[string]int) labtest.Check {
	return func(ctx context.Context) error {
		pods, err := r.Tenant.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		got := map[string]int{}
		for _, pod := range pods.Items {
			key := pod.Labels["app"] + " " + pod.Labels["version"]
			if !lab.PodReady(&pod) {
				key += " unready"
			}
			if pod.DeletionTimestamp == nil {
				got[key]++
			}
		}
		return labtest.Expect(err, maps.Equal(got, want), "the pods are %v, want %v", got, want)
	}
}

func (r *rig) toldOnce(name, reason string) labtest.Check {
	return func(ctx context.Context) error {
		events, err := r.Tenant.Client.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + name + ",reason=" + reason})
		return labtest.Expect(err, len(events.Items) == 1 && events.Items[0].Count == 1, "%s has the Events %v, want one %s", name, events.Items, reason)
	}
}

func (r *rig) progressing(name, reason string) labtest.Check {
	return func(ctx context.Context) error {
		d, err := r.Tenant.Client.AppsV1().Deployments(metav1.NamespaceDefault).Get(ctx, name, metav1.GetOptions{})
		ok := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Reason == reason })
		return labtest.Expect(err, ok, "%s has the conditions %v, want %s", name, d.Status.Conditions, reason)
	}
}
