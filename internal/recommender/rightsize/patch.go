package rightsize

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	appsv1apply "k8s.io/client-go/applyconfigurations/apps/v1"
	batchv1apply "k8s.io/client-go/applyconfigurations/batch/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
)

// A patch is a strategic merge patch for one workload. Apply configurations have the same form.
type patch struct {
	namespace, kind, name string
	spec                  *corev1apply.PodSpecApplyConfiguration
}

func newPatch(w *present.Workload, rows []row) (patch, bool) {
	// Names from a Prometheus become paths, so they must be names that Kubernetes allows.
	if w == nil || !w.Patchable || validation.IsDNS1123Label(w.Namespace) != nil || validation.IsDNS1123Subdomain(w.Name) != nil {
		return patch{}, false
	}
	resources := func(container string) *corev1apply.ResourceRequirementsApplyConfiguration {
		if i := slices.IndexFunc(rows, func(r row) bool { return r.workload != nil && r.container == container }); i >= 0 {
			return requirements(rows[i].changes)
		}
		return nil
	}
	// Kustomize moves the containers that a patch names to the front. So a list that changes is named whole.
	list := func(init bool) (all []corev1apply.ContainerApplyConfiguration) {
		changed := false
		for _, c := range w.Containers {
			if c.Patchable && init == (c.Role != present.Regular) {
				all = append(all, *corev1apply.Container().WithName(c.Name).WithResources(resources(c.Name)))
				changed = changed || all[len(all)-1].Resources != nil
			}
		}
		if !changed {
			return nil
		}
		return all
	}
	spec := &corev1apply.PodSpecApplyConfiguration{InitContainers: list(true), Containers: list(false), Resources: resources("")}
	return patch{w.Namespace, w.Kind, w.Name, spec}, spec.InitContainers != nil || spec.Containers != nil || spec.Resources != nil
}

// requirements returns nil if nothing changes. A request comes with its limit even if
// that stays, since the manifest that is patched may have a lower one than the cluster.
func requirements(changes present.Each[change]) *corev1apply.ResourceRequirementsApplyConfiguration {
	if !slices.ContainsFunc(changes[:], change.changed) {
		return nil
	}
	list := func(amount func(present.Size) int64) *corev1.ResourceList {
		amounts := corev1.ResourceList{}
		for _, r := range present.Resources {
			if n := amount(changes[r].then); n > 0 && changes[r].changed() {
				amounts[r.Name()] = quantity(r, n)
			}
		}
		if len(amounts) == 0 {
			return nil
		}
		return &amounts
	}
	return &corev1apply.ResourceRequirementsApplyConfiguration{
		Requests: list(func(s present.Size) int64 { return s.Request }),
		Limits:   list(func(s present.Size) int64 { return s.Limit }),
	}
}

func quantity(r present.Resource, amount int64) resource.Quantity {
	switch {
	case r == present.CPU:
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	case amount%(1<<20) == 0:
		return *resource.NewQuantity(amount, resource.BinarySI)
	}
	return *resource.NewQuantity(amount, resource.DecimalSI)
}

func (p patch) file() string { return strings.ToLower(p.kind) + "-" + p.name + ".yaml" }

func (p patch) marshal() ([]byte, error) {
	template := corev1apply.PodTemplateSpec().WithSpec(p.spec)
	switch p.kind {
	case "Deployment":
		return yaml.Marshal(appsv1apply.Deployment(p.name, p.namespace).WithSpec(appsv1apply.DeploymentSpec().WithTemplate(template)))
	case "StatefulSet":
		return yaml.Marshal(appsv1apply.StatefulSet(p.name, p.namespace).WithSpec(appsv1apply.StatefulSetSpec().WithTemplate(template)))
	case "DaemonSet":
		return yaml.Marshal(appsv1apply.DaemonSet(p.name, p.namespace).WithSpec(appsv1apply.DaemonSetSpec().WithTemplate(template)))
	case "CronJob":
		job := batchv1apply.JobTemplateSpec().WithSpec(batchv1apply.JobSpec().WithTemplate(template))
		return yaml.Marshal(batchv1apply.CronJob(p.name, p.namespace).WithSpec(batchv1apply.CronJobSpec().WithJobTemplate(job)))
	}
	return nil, fmt.Errorf("a %s has no pod template", p.kind)
}

const (
	patchHeader = "# A patch, not for kubectl apply. Use: kubectl patch -f %[1]s --patch-file %[1]s\n"
	component   = "# Name this directory under components: in the kustomization that has these workloads.\n" +
		"apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches:\n"
	// To Kustomize, a manifest that gets its namespace later is in "default". Names are regular expressions.
	componentEntry = "- path: %s\n  target: {kind: %s, name: '%s', namespace: '%s|default'}\n"
)

// Patches returns files by their paths, and how many are patches. Each namespace has a
// directory, with a patch for each workload that changes and a Kustomize component that lists them.
func (p *Plan) Patches() (files map[string][]byte, patches int, err error) {
	files = map[string][]byte{}
	for _, patch := range p.patches {
		content, err := patch.marshal()
		if err != nil {
			return nil, 0, err
		}
		name, index := path.Join(patch.namespace, patch.file()), path.Join(patch.namespace, "kustomization.yaml")
		files[name] = append(fmt.Appendf(nil, patchHeader, patch.file()), content...)
		if files[index] == nil {
			files[index] = []byte(component)
		}
		files[index] = fmt.Appendf(files[index], componentEntry, patch.file(), patch.kind, regexp.QuoteMeta(patch.name), patch.namespace)
	}
	return files, len(p.patches), nil
}
