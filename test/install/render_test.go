package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestEachPartRendersAlone(t *testing.T) {
	for part, key := range parts {
		m := render(t, enable(key))
		for _, kind := range []string{"ServiceAccount", "ClusterRole", "Role", "PodDisruptionBudget", "Deployment"} {
			// A budget for the sentinel would block the draining of all nodes.
			if has := m[kind+"/holdfast-"+part] != nil; has == (part == "sentinel" && kind == "PodDisruptionBudget") {
				t.Errorf("%s has a %s: %t", part, kind, has)
			}
		}
		for name, object := range m {
			if owner := object.GetLabels()["app.kubernetes.io/component"]; !strings.HasPrefix(owner, part) && object.GetKind() != "PriorityClass" && (owner != "release" || part != "prober") {
				t.Errorf("%s brings %s", part, name)
			}
		}
	}
	newHelm(t, "").run(t, "lint", "--strict", chartDir, "--values=testdata/values.yaml", everyPart())
}

func TestRefusedValues(t *testing.T) {
	for args, want := range map[string]string{
		"prober.enabled=false":                            "nothing is enabled",
		"image.repository=":                               "set image.repository",
		"image.repository=holdfast.invalid/holdfast:v1":   "/image/repository",
		"image.tag=":                                      "set image.tag",
		"prober.replica=3":                                "replica",
		"probers.enabled=true":                            "probers",
		"prober.replicas=two":                             "/prober/replicas",
		"prober.config=":                                  "--set-file prober.config=FILE",
		"prober.config.dependentResourceInfos=null":       "prober.config.dependentResourceInfos must be a list",
		"prober.config.dependentResourceInfos[0].ref=":    "dependentResourceInfos[0].ref must be a mapping",
		"prober.config.probeInterval=10":                  "prober.config.probeInterval must be a positive duration",
		"prober.tenantNamespaces=null":                    "set prober.tenantNamespaces to",
		"prober.tenantNamespaces={Blue}":                  "/prober/tenantNamespaces/0",
		"prober.args={--tenant-namespaces=*}":             "set prober.tenantNamespaces in place",
		"prober.serviceAccount.create=false":              "needs the name of one that exists",
		"prober.networkPolicy.enable=true":                "/prober/networkPolicy",
		"prober.args={--observe-only}":                    "set prober.observeOnly",
		"gateway.enabled=true,gateway.service.ports={0}":  "/gateway/service/ports/0",
		"recommender.enabled=true,recommender.name=Upper": "/recommender/name",

		"prober.config.dependentResourceInfos[0].ref.kind=null":  "dependentResourceInfos[0] needs ref.apiVersion",
		"gateway.enabled=true,gateway.args={--drain-timeout=1m}": "set gateway.drainSeconds",

		"sentinel.maxHold=30":                  "/sentinel/maxHold",
		"sentinel.nodeMonitorGracePeriod=long": "/sentinel/nodeMonitorGracePeriod",
		"sentinel.controllers=null":            "controllers",
		"sentinel.controllers={system:node:a}": "/sentinel/controllers/0",
		"sentinel.agent.replicas=2":            "replicas",
		"sentinel.agent.tolerations=all":       "/sentinel/agent/tolerations",
	} {
		if _, err := newHelm(t, "").try(t.Context(), on("template", enable("prober"), "--set="+args)...); err == nil || !strings.Contains(strings.SplitN(err.Error(), "\n", 2)[1], want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestControllerManagerRefusesAnOldCluster(t *testing.T) {
	_, err := newHelm(t, "").try(t.Context(), on("template", enable("controllerManager"), "--kube-version=1.33.9")...)
	if err == nil || !strings.Contains(err.Error(), "needs Kubernetes 1.34") {
		t.Errorf("got %v", err)
	}
	render(t, enable("controllerManager"), "--kube-version=1.34.0-gke.1")
}

func tolerates(pod corev1.PodSpec, key string, effect corev1.TaintEffect) bool {
	return slices.ContainsFunc(pod.Tolerations, func(o corev1.Toleration) bool {
		return o.ToleratesTaint(logr.Discard(), &corev1.Taint{Key: key, Effect: effect}, false)
	})
}

// If these kept its pods off the nodes, they would stay for ever.
func TestControllerManagerToleratesTheTaintsThatItRemoves(t *testing.T) {
	pod := pick[appsv1.Deployment](t, render(t, enable("controllerManager")), "Deployment/holdfast-controller-manager").Spec.Template.Spec
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure} {
		if !tolerates(pod, key, corev1.TaintEffectNoSchedule) {
			t.Errorf("%s keeps it out", key)
		}
	}
	if tolerates(pod, corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute) {
		t.Error("a pod on a dead node would never be replaced")
	}
}

func TestValuesReachThePod(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0", 64)
	m := render(t, "--values="+labtest.WriteFile(t, `
image: {digest: "`+digest+`", pullSecrets: [pull]}
gateway:
  enabled: true
  hostNetwork: true
  priorityClassName: mine
  args: [--max-connections=9]
  env: [{name: GOGC, value: "300"}]
  podLabels: {team: edge, app.kubernetes.io/name: other}
  podAnnotations: {note: "yes"}
  nodeSelector: {pool: edge}
  tolerations: [{key: edge, operator: Exists}]
  affinity: {nodeAffinity: {}}
  topologySpreadConstraints: [{topologyKey: rack}]
  service: {ports: []}
  drainSeconds: 120
  addresses: [192.0.2.1]
prober:
  enabled: true
  priorityClassName: mine
  volumes: [{name: token, secret: {secretName: mine}}]
  volumeMounts: [{name: token, mountPath: /token}]
`))
	d := pick[appsv1.Deployment](t, m, "Deployment/holdfast-gateway").Spec
	pod, c := d.Template.Spec, d.Template.Spec.Containers[0]
	prober := pick[appsv1.Deployment](t, m, "Deployment/holdfast-prober").Spec.Template.Spec
	if pod.Volumes[0].EmptyDir.Medium != "Memory" {
		t.Error("the gateway's keys would reach the node's disk")
	}
	for what, ok := range map[string]bool{
		"drain":       slices.Contains(c.Args, "--drain-timeout=120s") && *pod.TerminationGracePeriodSeconds > 120+c.Lifecycle.PreStop.Sleep.Seconds,
		"volumes":     prober.Volumes[1].Secret.SecretName == "mine" && prober.Containers[0].VolumeMounts[1].MountPath == "/token",
		"addresses":   slices.Contains(c.Args, "--advertise-address=192.0.2.1"),
		"Job":         pick[batchv1.Job](t, m, "Job/holdfast-release").Spec.Template.Spec.PriorityClassName == "mine",
		"image":       c.Image == "holdfast.invalid/holdfast@"+digest && pod.ImagePullSecrets[0].Name == "pull",
		"hostNetwork": pod.HostNetwork && len(pod.SecurityContext.Sysctls) == 0 && d.Strategy.RollingUpdate.MaxSurge.IntValue() == 0,
		"priority":    pod.PriorityClassName == "mine" && m["PriorityClass/holdfast"] == nil,
		"command":     c.Args[len(c.Args)-1] == "--max-connections=9" && c.Env[0].Value == "300",
		"metadata":    d.Template.Labels["team"] == "edge" && d.Template.Labels["app.kubernetes.io/name"] == "holdfast" && d.Template.Annotations["note"] == "yes",
		"placement":   pod.NodeSelector["pool"] == "edge" && pod.Tolerations[0].Key == "edge" && pod.Affinity != nil && pod.TopologySpreadConstraints[0].TopologyKey == "rack",
		"service":     m["Service/holdfast-gateway"] == nil,
	} {
		if !ok {
			t.Errorf("the values for the %s had no effect on %v", what, m)
		}
	}
}

func TestProberRBACFollowItsConfig(t *testing.T) {
	onDependents := func(args ...string) (rules []string) {
		for _, r := range pick[rbacv1.ClusterRole](t, render(t, append(args, enable("prober"), "--set=prober.tenantNamespaces={blue,cluster-*}")...), "ClusterRole/holdfast-prober").Rules {
			if r.APIGroups[0] == "apps" || r.APIGroups[0] == "example.com" || r.Resources[0] == "pods" {
				rules = append(rules, fmt.Sprint(r.Resources, r.ResourceNames, r.Verbs))
			}
		}
		return rules
	}
	stopPods := []string{"[replicasets] [] [list]", "[replicasets/scale] [] [patch]", "[pods] [] [list delete]"}
	want := []string{
		"[deployments] [kube-controller-manager] [get list watch patch]",
		"[deployments] [machine-controller-manager] [get list watch patch]",
		"[deployments] [cluster-autoscaler] [get list watch patch]",
		"[workerpools] [] [get list watch patch]",
		"[workerpools/scale] [] [get patch]",
		"[repairpolicies] [] [get list watch patch]",
	}
	if got := onDependents(); !slices.Equal(got, slices.Concat(stopPods, want)) {
		t.Errorf("got %q, want %q and %q", got, stopPods, want)
	}
	if got := onDependents("--set=prober.stopPods=false"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	pausesOnly := `--set-json=prober.config.dependentResourceInfos=[{"ref":{"apiVersion":"apps/v1","kind":"Deployment","name":"a"},` +
		`"pause":{"annotation":"a","value":"b"},"scaleUp":{"level":0},"scaleDown":{"level":0}}]`
	if got := onDependents(pausesOnly); len(got) != 1 {
		t.Errorf("a prober that only pauses gets %q", got)
	}
	if got := onDependents("--set=prober.plurals.RepairPolicy=repairs"); got[len(got)-1] != "[repairs] [] [get list watch patch]" {
		t.Errorf("with an irregular plural, got %q", got)
	}
	if got := fmt.Sprint(onDependents("--set=prober.observeOnly=true")); strings.Contains(got, "patch") || strings.Contains(got, "delete") {
		t.Errorf("an observer may write: %s", got)
	}
}

func TestAnObserverTouchesNoOtherProbersHolds(t *testing.T) {
	for name, object := range render(t, enable("prober"), "--set=prober.observeOnly=true") {
		switch kind := object.GetKind(); {
		case kind == "Job", kind == "Lease", kind == "Role" && object.GetNamespace() == namespace:
			t.Errorf("it has %s", name)
		case kind == "Role" && strings.Contains(fmt.Sprint(object.Object["rules"]), "patch"):
			t.Errorf("it may write by %s", name)
		}
	}
}

func TestConfigFileArrivesAsItIs(t *testing.T) {
	const config = "\ufeff# {{ .Release.Name }}\r\nkubeConfigSecretName: a\r\ndependentResourceInfos:\r\n- ref: {apiVersion: apps/v1, kind: StatefulSet, name: b}\r\n  scaleUp: {}\r\n  scaleDown: {}\r\n"
	checksums := map[string]bool{}
	for _, text := range []string{config, config + "probeInterval: 5s\r\n"} {
		m := parse(t, newHelm(t, "").run(t, "template", "holdfast", chartDir, enable("prober"), "--set=image.repository=a,image.tag=b,prober.tenantNamespaces={*}", "--set-file=prober.config="+labtest.WriteFile(t, text)))
		if got := pick[corev1.ConfigMap](t, m, "ConfigMap/holdfast-prober").Data["config.yaml"]; got != text {
			t.Errorf("got %q, want %q", got, text)
		}
		if rules := fmt.Sprint(pick[rbacv1.ClusterRole](t, m, "ClusterRole/holdfast-prober").Rules); !strings.Contains(rules, "statefulsets") {
			t.Errorf("no permission on the dependent among %s", rules)
		}
		checksums[fmt.Sprint(pick[appsv1.Deployment](t, m, "Deployment/holdfast-prober").Spec.Template.Annotations)] = true
	}
	if len(checksums) != 2 {
		t.Errorf("another config does not restart the pods: %v", checksums)
	}
}

// Without a cluster to ask, the chart cannot know whose CRDs it would overwrite.
func TestTemplateHasNoCRDs(t *testing.T) {
	for name := range render(t, "--include-crds", enable("gateway", "recommender")) {
		if strings.HasPrefix(name, "CustomResourceDefinition/") {
			t.Errorf("it has %s", name)
		}
	}
}

func TestGatewayRBACAgreeWithThePlainManifest(t *testing.T) {
	permissions := func(m manifest) (all []string) {
		for _, r := range pick[rbacv1.ClusterRole](t, m, "ClusterRole/holdfast-gateway").Rules {
			if len(r.ResourceNames) == 0 { // The others are for tuning.
				all = append(all, r.String())
			}
		}
		return slices.Sorted(slices.Values(all))
	}
	chart, plain := permissions(render(t, enable("gateway"))), permissions(parse(t, labtest.ReadFile(t, checkout+"/deploy/gateway/gateway.yaml")))
	if !slices.Equal(chart, plain) {
		t.Errorf("the chart has %q, and deploy/gateway has %q", chart, plain)
	}
}
