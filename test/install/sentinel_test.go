package install

import (
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// The lab applies the plain file, so it must be what users get.
func TestSentinelPolicyIsThePlainFile(t *testing.T) {
	chart, plain := render(t, enable("sentinel")), parse(t, labtest.ReadFile(t, chartDir+"/files/sentinel-policy.yaml"))
	for _, key := range []string{"ValidatingAdmissionPolicy/" + policyName, "ValidatingAdmissionPolicyBinding/" + policyName} {
		if got, want := chart[key].Object["spec"], plain[key].Object["spec"]; !equality.Semantic.DeepEqual(got, want) {
			t.Errorf("the chart has %v, and the file has %v", got, want)
		}
	}
}

func TestSentinelUnderAnotherName(t *testing.T) {
	m := parse(t, newHelm(t, "").run(t, "template", "mine", chartDir, "--namespace=other", enable("sentinel"), "--set=image.repository=a,image.tag=b"))
	binding := pick[admissionv1.ValidatingAdmissionPolicyBinding](t, m, "ValidatingAdmissionPolicyBinding/"+policyName).Spec
	if binding.ParamRef.Namespace != "other" || m["ValidatingAdmissionPolicy/"+binding.PolicyName] == nil {
		t.Errorf("the binding is %v", binding)
	}
	agent := pick[appsv1.DaemonSet](t, m, "other/DaemonSet/mine-holdfast-sentinel-agent").Spec.Template.Spec
	writer := pick[appsv1.Deployment](t, m, "other/Deployment/mine-holdfast-sentinel").Spec.Template.Spec.Containers[0]
	if !slices.Contains(writer.Args, "--agent-service-account="+agent.ServiceAccountName) || !slices.Contains(agent.Containers[0].Args, "--namespace=other") {
		t.Errorf("a writer has %q, and an agent is %v", writer.Args, agent)
	}
}

func TestSentinelRefusesAClusterWithoutPolicies(t *testing.T) {
	const kinds = "--api-versions=v1/Pod"
	if _, err := newHelm(t, "").try(t.Context(), on("template", enable("sentinel"), kinds)...); err == nil || !strings.Contains(err.Error(), "needs ValidatingAdmissionPolicy") {
		t.Errorf("got %v", err)
	}
	render(t, enable("sentinel"), kinds+",admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy")
}

func TestSentinelTolerations(t *testing.T) {
	pods := podsOf(t, render(t, everyPart()))
	for _, part := range []string{"sentinel", "sentinel-uninstall"} {
		pod := pods[part]
		if tolerates(pod, hold.HeldTaint, corev1.TaintEffectNoSchedule) || !tolerates(pod, "node-role.kubernetes.io/control-plane", corev1.TaintEffectNoSchedule) {
			t.Errorf("%s must keep off held nodes, but not off the control plane, and has %v", part, pod.Tolerations)
		}
		if !slices.ContainsFunc(pod.Tolerations, func(o corev1.Toleration) bool {
			return o.Key == corev1.TaintNodeUnreachable && *o.TolerationSeconds <= 10
		}) {
			t.Errorf("%s would stay on a dead node for minutes", part)
		}
	}
	if agent := pods["sentinel-agent"]; !tolerates(agent, hold.HeldTaint, corev1.TaintEffectNoSchedule) || !tolerates(agent, "any", corev1.TaintEffectNoExecute) {
		t.Errorf("an agent has only %v", agent.Tolerations)
	}
}

func TestSentinelKeepsOutOfMeshesAndItsAgentsPreemptNothing(t *testing.T) {
	m := render(t, enable("sentinel"), "--set=sentinel.podLabels.team=a")
	writer := pick[appsv1.Deployment](t, m, "Deployment/holdfast-sentinel").Spec.Template
	agent := pick[appsv1.DaemonSet](t, m, "DaemonSet/holdfast-sentinel-agent").Spec.Template
	for _, pod := range []corev1.PodTemplateSpec{writer, agent} {
		if pod.Labels["sidecar.istio.io/inject"] != "false" || pod.Labels["istio.io/dataplane-mode"] != "none" || pod.Annotations["linkerd.io/inject"] != "disabled" {
			t.Errorf("a pod has %v and %v", pod.Labels, pod.Annotations)
		}
	}
	class := pick[schedulingv1.PriorityClass](t, m, "PriorityClass/"+agent.Spec.PriorityClassName)
	if writer.Labels["team"] != "a" || ptr.Deref(class.PreemptionPolicy, "") != corev1.PreemptNever {
		t.Errorf("a writer has %v, and the agents' class is %v", writer.Labels, class)
	}
}

func TestSentinelValuesReachThePods(t *testing.T) {
	m := render(t, "--values="+labtest.WriteFile(t, `
sentinel:
  enabled: true
  maxHold: 2h
  nodeMonitorGracePeriod: 40s
  fastFailover: false
  observeOnly: true
  priorityClassName: mine
  nodeSelector: {pool: system}
  env: [{name: GOGC, value: "300"}]
  networkPolicy: {enabled: true}
  uninstallServiceAccount: {name: cleaner}
  agent:
    hostNetwork: true
    serviceAccount: {name: renamed}
    args: [--v=2]
    env: [{name: GOGC, value: "50"}]
    volumes: [{name: scratch, emptyDir: {}}]
    volumeMounts: [{name: scratch, mountPath: /tmp}]
`))
	writer := pick[appsv1.Deployment](t, m, "Deployment/holdfast-sentinel").Spec.Template.Spec
	agent := pick[appsv1.DaemonSet](t, m, "DaemonSet/holdfast-sentinel-agent").Spec.Template.Spec
	w, a := writer.Containers[0], agent.Containers[0]
	for what, ok := range map[string]bool{
		"flags": strings.HasSuffix(strings.Join(w.Args, " "),
			"--agent-service-account=renamed --node-monitor-grace-period=40s --max-hold=2h --fast-failover=false --observe-only=true"),
		"variables":     w.Env[0].Name == "POD_NAME" && w.Env[1].Value == "300" && a.Env[0].Name == "NODE_NAME" && a.Env[1].Value == "50",
		"placement":     writer.NodeSelector["pool"] == "system" && agent.NodeSelector["pool"] == "",
		"priority":      agent.PriorityClassName == "mine" && m["PriorityClass/holdfast"] == nil,
		"network":       agent.HostNetwork && !writer.HostNetwork && m["NetworkPolicy/holdfast-sentinel-agent"] != nil,
		"agent's flags": a.Args[len(a.Args)-1] == "--v=2",
		"volumes":       agent.Volumes[1].Name == "scratch" && a.VolumeMounts[1].MountPath == "/tmp",
		"Job":           pick[batchv1.Job](t, m, "Job/holdfast-sentinel-uninstall").Spec.Template.Spec.ServiceAccountName == "cleaner",
	} {
		if !ok {
			t.Errorf("the values for the %s had no effect on %v and %v", what, writer, agent)
		}
	}
}
