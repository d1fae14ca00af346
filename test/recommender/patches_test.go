package recommender

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/prometheus"
)

const webPod = "web-7c9d8b6f54-x2k4q"

// startPastOfWorkloads returns a Prometheus with three days of the workloads in testdata.
func startPastOfWorkloads(r *rig, until time.Time) string {
	past := func(pod, container string, cores float64, bytes int64) prometheus.Container {
		return prometheus.Container{
			Namespace: r.Namespace, Pod: pod, Name: container,
			From: until.Add(-72 * time.Hour), To: until, Every: 5 * time.Minute, Usage: prometheus.Steady(cores, bytes),
		}
	}
	return prometheus.StartWith(r, slices.Concat(prometheus.Usage(
		past(webPod, "app", 0.5, 2*gi), past(webPod, "proxy", 0.18, 240*mi), past(webPod, "log", 0.1, 370*mi), past(webPod, "istio-proxy", 0.5, gi),
		past("api-7c9d8b6f54-x2k4q", "app", 0.5, 600*mi), past("db-0", "app", 1, 2*gi), past("agent-x2k4q", "app", 0.1, gi),
		past("nightly-29456789-x2k4q", "app", 2, 370*mi), past("nightly-29456789-x2k4q", "added", 0.1, 100*mi),
		past("owned-0", "app", 1, gi), past("vertical-0", "app", 1, gi),
	), prometheus.State(r, r.Namespace, until, fmt.Sprintf(`
kube_pod_container_resource_requests pod=%[1]s container=app resource=cpu 4
kube_pod_container_resource_limits pod=%[1]s container=app resource=memory %[2]d
kube_pod_container_info pod=%[1]s container=istio-proxy 1
kube_pod_container_info pod=db-0 container=app 1`, webPod, gi))))
}

func (r *rig) kubectl(args ...string) string {
	r.Helper()
	common := []string{"--kubeconfig", r.Cluster.KubeconfigPath(), "--cache-dir", r.TempDir()}
	return labtest.Run(r, "", labtest.Program(r, "kubectl"), append(common, args...)...)
}

// podSpecs returns the templates of a namespace's workloads, by name.
func (r *rig) podSpecs(namespace string) map[string]corev1.PodSpec {
	r.Helper()
	type spec struct{ Template corev1.PodTemplateSpec }
	var list struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Spec     struct {
				spec
				JobTemplate *struct{ Spec spec }
			}
		}
	}
	r.Must(json.Unmarshal([]byte(r.kubectl("get", "-n", namespace, "deployments,statefulsets,daemonsets,cronjobs", "-o", "json")), &list))
	specs := map[string]corev1.PodSpec{}
	for _, item := range list.Items {
		if specs[item.Metadata.Name] = item.Spec.Template.Spec; item.Spec.JobTemplate != nil {
			specs[item.Metadata.Name] = item.Spec.JobTemplate.Spec.Template.Spec
		}
	}
	return specs
}

func testPatches(r *rig) {
	until, dir := time.Now().Truncate(time.Second), r.TempDir()
	cli := labtest.CLI{Test: r, Kubeconfig: r.Cluster.KubeconfigPath()}
	recommend := fmt.Sprintf("recommend --prometheus %s --prometheus-step 5m --until %s -n %s ", startPastOfWorkloads(r, until), until.Format(time.RFC3339), r.Namespace)
	r.kubectl("create", "-n", r.Namespace, "-f", "testdata/workloads.yaml")
	r.kubectl("create", "-n", r.Namespace, "-f", "testdata/unpatchable.yaml")
	r.Must(r.Fleet.OOMKill(r.pod("api"), "app"))
	r.Eventually("the kill to come first", cli.Says(recommend+"--present cluster", 0, `NOTES\npatches/api/app .* 1000Mi -> 1200Mi .*oom-killed,under-sized,hpa$`))

	// From kube-state-metrics alone, the container that a webhook adds is left out.
	r.Now(cli.Says(recommend+"--workload web --present kube-state-metrics --patches "+dir+"/from-series", 0, `web/istio-proxy .*no-patch`, `: 1$`))
	patch := dir + "/from-series/patches/deployment-web.yaml"
	r.kubectl("patch", "--dry-run=server", "-f", patch, "--patch-file", patch)

	r.Now(cli.Says(recommend+"--patches "+dir+"/sized", 0, `^patches/web/app +2 +4000m -> \d+m +8000m `, `: 5$`,
		`^patches/nightly/added .*no-patch$`, `^patches/owned/app .*no-patch$`, `^patches/vertical/app +0 +3000m -> .*no-patch$`))
	patches, err := filepath.Glob(dir + "/sized/patches/*-*.yaml")
	r.Must(err)
	for _, patch := range patches {
		r.kubectl("patch", "-f", patch, "--patch-file", patch)
	}
	r.kubectl("delete", "-n", r.Namespace, "statefulset", "owned", "vertical")
	patched := r.podSpecs(r.Namespace)
	checkPatchedPods(r, patched)
	r.Eventually("a pod of web with the new requests", func(ctx context.Context) error {
		pods, err := r.Cluster.Client.CoreV1().Pods(r.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=web", FieldSelector: "status.phase=Running"})
		return labtest.Expect(err, err == nil && slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return pod.Spec.Containers[1].Resources.Requests.Memory().Value() > 2*gi
		}), "there is none")
	})
	// The cluster forgets the kill of api with its pod.
	r.Now(cli.Says(recommend+"--workload web --workload db --workload agent --workload nightly --patches "+dir+"/again", 0, `: 0$`))

	// Kustomize makes the same of the manifests.
	const other = "kustomized"
	r.Must(r.Cluster.EnsureNamespace(r.Context(), other))
	r.Must(os.WriteFile(dir+"/workloads.yaml", []byte(labtest.ReadFile(r, "testdata/workloads.yaml")), 0o600))
	r.Must(os.WriteFile(dir+"/kustomization.yaml", []byte("{namespace: "+other+", resources: [workloads.yaml], components: [sized/patches]}"), 0o600))
	r.kubectl("create", "-k", dir)
	if kustomized := r.podSpecs(other); !reflect.DeepEqual(kustomized, patched) {
		r.Errorf("Kustomize gives\n%v\nand kubectl patch\n%v", kustomized, patched)
	}
}

// checkPatchedPods has the API server admit a pod of each template, which it checks more strictly than the template.
func checkPatchedPods(r *rig, specs map[string]corev1.PodSpec) {
	pods := map[string]*corev1.Pod{}
	for name, spec := range specs {
		var err error
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
		pods[name], err = r.Cluster.Client.CoreV1().Pods(r.Namespace).Create(r.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		r.Must(err)
	}
	cpu := func(c corev1.Container) int64 { return c.Resources.Requests.Cpu().MilliValue() }
	memory := func(c corev1.Container) int64 { return c.Resources.Requests.Memory().Value() }
	web, app := pods["web"].Spec, func(name string) corev1.Container { return pods[name].Spec.Containers[0] }
	for what, ok := range map[string]bool{
		"less CPU and more memory":      cpu(web.Containers[1]) >= 500 && cpu(web.Containers[1]) < 1000 && memory(web.Containers[1]) > 2*gi,
		"the init container as it was":  web.InitContainers[0].Name == "migrate" && cpu(web.InitContainers[0]) == 1000,
		"a smaller sidecar":             cpu(web.InitContainers[1]) < 200,
		"the HPA's request as it was":   cpu(app("api")) == 2000,
		"more memory after the kill":    memory(app("api")) == 1200*mi,
		"a smaller Guaranteed pod":      pods["db"].Status.QOSClass == corev1.PodQOSGuaranteed && cpu(app("db")) == 2000 && memory(app("db")) < 3*gi,
		"more than the LimitRange gave": memory(app("agent")) > gi,
		"more than the pod's limit was": cpu(app("nightly")) >= 2000,
	} {
		if !ok {
			r.Errorf("want %s", what)
		}
	}
}
