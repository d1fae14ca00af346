package recommender

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
)

func testFollowsUsage(r *rig) {
	r.use(200, 500*mi)
	r.web(app)
	replica := r.start()
	first := r.awaitApp("web")
	if cpu, memory := first.cpu("app"), first.memory("app"); cpu < 200 || cpu > 600 || memory < 500*mi || memory > 1500*mi {
		r.Errorf("for 200m and 500Mi: %s", first)
	}
	if !first.is(vpav1.RecommendationProvided) || !first.is(vpav1.LowConfidence) || first.is(vpav1.NoPodsMatched) {
		r.Errorf("wrong conditions: %s", first)
	}
	// The updater evicts a pod whose request is outside the bounds.
	if bounds := first.of("app"); bounds.LowerBound.Cpu().MilliValue() > 100 || bounds.UpperBound.Cpu().MilliValue() < 2000 || bounds.UpperBound.Memory().Value() < 5*gi {
		r.Errorf("the bounds are narrow after a few samples: %s", first)
	}

	r.use(2000, 3*gi)
	r.await("web", "the target to follow the usage", func(st status) bool { return st.cpu("app") >= 2000 && st.memory("app") >= 3*gi })

	r.freeze(2000, 3*gi)
	r.awaitSaved(replica)
	counters := []string{"samples_total", `writes_total{kind="status"}`, `writes_total{kind="checkpoint"}`}
	before := map[string]float64{}
	for _, counter := range counters {
		before[counter] = r.metric(replica, counter)
	}
	r.awaitPasses(replica)
	for _, counter := range counters {
		if now := r.metric(replica, counter); now != before[counter] {
			r.Errorf("without a new sample, %s went from %v to %v", counter, before[counter], now)
		}
	}
}

func testFailingMetrics(r *rig) {
	r.use(700, gi)
	r.web(app)
	replica := r.start()
	r.awaitApp("web")
	r.usage.SetFailing(true)
	defer r.usage.SetFailing(false)
	r.awaitMetric(replica, `errors_total{operation="read_usage"}`, 1)
	r.awaitPasses(replica)
	before, samples := r.status("web"), r.metric(replica, "samples_total")

	for _, lose := range []func(){
		func() { r.usage.Omit(podmetrics.Match{Namespace: r.Namespace}) },
		func() { r.use(0, 0) },
	} {
		lose()
		r.usage.SetFailing(false)
		r.awaitPasses(replica)
	}
	if after := r.status("web"); after.ResourceVersion != before.ResourceVersion || r.metric(replica, "samples_total") != samples || after.cpu("app") < 700 {
		r.Errorf("missing metrics were learned from: %s became %s", before, after)
	}
}

func testPolicy(r *rig) {
	r.use(500, gi)
	r.usage.Set(podmetrics.Match{Namespace: r.Namespace, Container: "tiny"}, podmetrics.Usage{Millicores: 1, Bytes: mi})
	r.deploy("web", `
  initContainers: [{name: setup, image: app}, {name: sidecar, image: app, restartPolicy: Always}],
  containers: [{name: app, image: app}, {name: "off", image: app}, {name: crossed, image: app}, {name: tiny, image: app}]`)
	r.autoscale("web", "apps/v1", "Deployment", "web", forHoldfast+`, resourcePolicy: {containerPolicies: [
  {containerName: "*", controlledResources: [cpu]},
  {containerName: app, minAllowed: {cpu: 9}, maxAllowed: {cpu: 10}},
  {containerName: "off", mode: "Off"},
  {containerName: crossed, minAllowed: {memory: 8Gi}, maxAllowed: {memory: 4Gi}},
  {containerName: tiny}]}`)
	r.start("--container-recommendation-max-allowed-cpu=300m", "--container-recommendation-max-allowed-memory=600Mi", "--pod-recommendation-min-cpu-millicores=100")

	st := r.awaitApp("web")
	uncapped := st.of("app").UncappedTarget
	for claim, holds := range map[string]bool{
		"minAllowed and maxAllowed override the flag": st.cpu("app") == 9000,
		"the flag caps what maxAllowed does not":      st.memory("app") == 600*mi,
		"uncappedTarget ignores the caps":             uncapped.Cpu().MilliValue() < 9000 && uncapped.Memory().Value() >= gi,
		"mode Off and init containers get nothing":    !st.has("off") && !st.has("setup"),
		"the * entry applies to a sidecar":            st.cpu("sidecar") == 300 && len(st.of("sidecar").Target) == 1,
		"maxAllowed wins over minAllowed":             st.memory("crossed") == 4*gi,
		"four containers share the floor":             st.cpu("tiny") == 25 && st.memory("tiny") == 250*mi/4,
	} {
		if !holds {
			r.Errorf("want that %s: %s", claim, st)
		}
	}

	r.autoscale("web", "apps/v1", "Deployment", "web", forHoldfast+`, resourcePolicy: {containerPolicies: [{containerName: "*", mode: "Off"}]}`)
	r.await("web", "the recommendations to go", func(st status) bool {
		return st.Status.Recommendation == nil && !st.is(vpav1.RecommendationProvided) && *st.Status.ObservedGeneration == st.Generation
	})
}

func testNames(r *rig) {
	r.deploy("web", app)
	r.autoscale("ours", "apps/v1", "Deployment", "web", forHoldfast)
	r.autoscale("plain", "apps/v1", "Deployment", "web", "")
	r.autoscale("foreign", "apps/v1", "Deployment", "web", "recommenders: [{name: other}]")

	beside := r.start("--leader-elect=true")
	r.awaitApp("ours")
	r.awaitPasses(beside)
	if st := r.status("plain"); len(st.Status.Conditions) > 0 {
		r.Errorf("it took a VPA of the default recommender: %s", st)
	}

	// It has a Lease of its own, or it would be a standby.
	instead := r.start("--leader-elect=true", "--recommender-name=default")
	r.awaitApp("plain")
	r.awaitPasses(instead)
	if st := r.status("foreign"); len(st.Status.Conditions) > 0 || r.metric(instead, "vpas") != 1 {
		r.Errorf("it took a VPA of another recommender: %s", st)
	}
}

func testTargets(r *rig) {
	r.use(100, 300*mi)
	r.Apply(labtest.WidgetCRD)
	workload := func(apiVersion, kind, name, spec string) {
		r.apply("{apiVersion: %s, kind: %s, metadata: {namespace: NAMESPACE, name: %s}, %s}", apiVersion, kind, name, spec)
		r.autoscale(name, apiVersion, kind, name, forHoldfast)
	}
	selecting := func(name string) string {
		return "spec: {selector: {matchLabels: {app: " + name + "}}, template: " + template(name, app) + "}"
	}
	ownedPod := func(name, labels, apiVersion, kind, owner string) {
		r.apply(`
apiVersion: v1
kind: Pod
metadata: {namespace: NAMESPACE, name: %s, labels: %s, ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: "1", controller: true}]}
spec: {nodeName: node-0, %s}`, name, labels, apiVersion, kind, owner, app)
	}
	once := template("job", "restartPolicy: Never, "+app)

	workload("apps/v1", "Deployment", "deployment", selecting("deployment"))
	workload("apps/v1", "StatefulSet", "statefulset", selecting("statefulset"))
	workload("apps/v1", "ReplicaSet", "replicaset", selecting("replicaset"))
	workload("apps/v1", "DaemonSet", "daemonset", strings.Replace(selecting("daemonset"), "nodeName:", "tolerations: [{operator: Exists}], nodeName:", 1))
	workload("v1", "ReplicationController", "controller", "spec: {template: "+template("controller", app)+"}")
	workload("batch/v1", "Job", "job", "spec: {template: "+once+"}")
	// Its template has no labels, so its selector matches every pod.
	workload("batch/v1", "CronJob", "cronjob", `spec: {schedule: "0 0 1 1 *", suspend: true, jobTemplate: {spec: {template: {spec: {restartPolicy: Never, `+app+`}}}}}`)
	r.apply(`
apiVersion: batch/v1
kind: Job
metadata: {namespace: NAMESPACE, name: by-hand, ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: cronjob, uid: "1", controller: true}]}
spec: {template: %s}`, once)
	workload("example.com/v1", "Widget", "widget", "spec: {size: 1}, status: {size: 1, selector: app=widget}")
	ownedPod("widget", "{app: widget}", "example.com/v1", "Widget", "widget")

	// These have the labels of one workload, and belong to another.
	for name, labels := range map[string]string{"stranger-1": "{app: deployment}", "stranger-2": "{app: widget}"} {
		r.usage.Set(podmetrics.Match{Namespace: r.Namespace, Pod: name}, podmetrics.Usage{Millicores: 9000, Bytes: 9 * gi})
		ownedPod(name, labels, "example.com/v1", "Widget", "another")
	}
	r.autoscale("twin", "v1", "Deployment", "deployment", forHoldfast)
	r.autoscale("no-object", "apps/v1", "Deployment", "nothing", forHoldfast)
	r.autoscale("no-widget", "example.com/v1", "Widget", "nothing", forHoldfast)
	r.autoscale("no-kind", "example.org/v1", "Gadget", "gadget", forHoldfast)
	r.autoscale("a-part", "batch/v1", "Job", "by-hand", forHoldfast)

	replica := r.start()
	good := []string{"deployment", "statefulset", "replicaset", "daemonset", "controller", "job", "cronjob", "widget", "twin"}
	for _, name := range good {
		r.awaitApp(name)
	}
	r.awaitPasses(replica)
	for _, name := range good {
		if st := r.status(name); st.memory("app") < 300*mi || st.memory("app") > gi || st.is(vpav1.ConfigUnsupported) {
			r.Errorf("%s uses 300Mi: %s", name, st)
		}
	}
	for name, why := range map[string]string{
		"no-object": "Deployment/nothing does not exist",
		"no-widget": "Widget.example.com/nothing does not exist",
		"no-kind":   "no kind Gadget.example.org",
		"a-part":    "is part of CronJob/cronjob",
	} {
		r.await(name, why, func(st status) bool {
			return strings.Contains(st.condition(vpav1.ConfigUnsupported).Message, why) && st.condition(vpav1.RecommendationProvided).Status == corev1.ConditionFalse
		})
	}
}

func testContainersComeAndGo(r *rig) {
	r.use(100, 300*mi)
	r.web("containers: [{name: app, image: app}, {name: old, image: app}]")
	r.start()
	r.await("web", "two containers", func(st status) bool { return st.has("app") && st.has("old") })

	r.deploy("web", "containers: [{name: app, image: app}, {name: new, image: app}]")
	r.await("web", "the containers of the new template", func(st status) bool { return st.has("new") && !st.has("old") })

	r.Must(r.dynamic.Resource(deployments).Namespace(r.Namespace).Delete(r.Context(), "web", metav1.DeleteOptions{}))
	st := r.await("web", "the target to be missed", func(st status) bool { return st.is(vpav1.ConfigUnsupported) && st.is(vpav1.NoPodsMatched) })
	if !st.has("app") || !st.has("new") || st.has("old") {
		r.Errorf("without pods, the last recommendations should stay: %s", st)
	}
}
