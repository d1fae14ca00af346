package enrol

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdfast-k8s/holdfast/internal/cli/doctor"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// A workload is something that may run the tenant's controller manager.
type workload struct {
	name string
	pod  corev1.PodSpec
}

// chooseGrace goes by the first place that has a controller manager. Of several there, the
// shortest grace is the safe one.
func (e *Enrolment) chooseGrace(ctx context.Context, earlier *corev1.Secret) {
	if e.Grace > 0 {
		return
	}
	for _, find := range []func(context.Context) []workload{e.dependents, e.staticPods, e.namesakes} {
		var from string
		for _, w := range find(ctx) {
			if grace, ok := doctor.Grace(w.pod); ok && (from == "" || grace < e.Grace) {
				e.Grace, from = grace, w.name
			}
		}
		if from != "" {
			e.note("The grace is %v, as in %s.", e.Grace, from)
			return
		}
	}
	if e.Grace, _ = time.ParseDuration(earlier.Annotations[tenant.GraceAnnotation]); e.Grace > 0 {
		e.note("No controller manager is found, so the grace stays at %v.", e.Grace)
	} else {
		e.note("Warning: no controller manager is found, so the prober's config sets the grace. If the tenant's is another, pass --grace.")
	}
}

// dependents are those in the prober's config, if that is known.
func (e *Enrolment) dependents(ctx context.Context) (found []workload) {
	for _, d := range e.host.Dependents.Describe(ctx, e.Tenant, e.host.Config(e.host.Leader(ctx)).Dependents()) {
		for _, o := range d.Objects {
			var like appsv1.Deployment // Any kind with a pod template has it in this place.
			if runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &like) == nil {
				found = append(found, workload{o.GetKind() + "/" + o.GetName(), like.Spec.Template.Spec})
			}
		}
	}
	return found
}

// staticPods are kubeadm's, in the tenant itself.
func (e *Enrolment) staticPods(ctx context.Context) (found []workload) {
	pods, err := e.tenantCore.Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "component=kube-controller-manager"})
	if err != nil {
		e.note("Warning: cannot look for a controller manager in the tenant: %v", err)
		return nil
	}
	for _, pod := range pods.Items {
		found = append(found, workload{"the tenant's Pod/" + pod.Name, pod.Spec})
	}
	return found
}

// namesakes are the Deployments of the tenant's namespace, if they or it are named after the
// tenant. Others may be another tenant's.
func (e *Enrolment) namesakes(ctx context.Context) (found []workload) {
	deployments, err := e.hostApps.Deployments(e.Tenant.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		e.note("Warning: cannot look for a controller manager in the host: %v", err)
		return nil
	}
	named := func(name string) bool {
		return strings.Contains("-"+name+"-", "-"+strings.ReplaceAll(e.Tenant.Name, ".", "-")+"-")
	}
	for _, d := range deployments.Items {
		if slices.ContainsFunc([]string{d.Name, d.Namespace}, named) {
			found = append(found, workload{"Deployment/" + d.Name, d.Spec.Template.Spec})
		}
	}
	return found
}
