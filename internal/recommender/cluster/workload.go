package cluster

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// A Ref names an object within a namespace. The zero value names nothing.
type Ref struct {
	// Group is empty for Kubernetes' own workloads.
	Group, Kind, Name string
}

// newRef treats any group without a dot as built in, since no CRD can have one. The stock
// recommender ignores the group, so some VPAs give a Deployment the apiVersion "v1".
func newRef(apiVersion, kind, name string) Ref {
	group, _, _ := strings.Cut(apiVersion, "/")
	if !strings.Contains(group, ".") {
		group = ""
	}
	return Ref{group, kind, name}
}

func controllerOf(obj metav1.Object) Ref {
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
		return newRef(owner.APIVersion, owner.Kind, owner.Name)
	}
	return Ref{}
}

func (r Ref) String() string {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}.String() + "/" + r.Name
}

// watched reports whether the view has all objects of this kind.
func (r Ref) watched() bool {
	_, ok := workloadKinds[r.Kind]
	return ok && r.Group == ""
}

var workloadKinds = map[string]struct {
	resource schema.GroupVersionResource
	example  object
}{
	"Deployment":            {appsv1.SchemeGroupVersion.WithResource("deployments"), new(appsv1.Deployment)},
	"ReplicaSet":            {appsv1.SchemeGroupVersion.WithResource("replicasets"), new(appsv1.ReplicaSet)},
	"StatefulSet":           {appsv1.SchemeGroupVersion.WithResource("statefulsets"), new(appsv1.StatefulSet)},
	"DaemonSet":             {appsv1.SchemeGroupVersion.WithResource("daemonsets"), new(appsv1.DaemonSet)},
	"Job":                   {batchv1.SchemeGroupVersion.WithResource("jobs"), new(batchv1.Job)},
	"CronJob":               {batchv1.SchemeGroupVersion.WithResource("cronjobs"), new(batchv1.CronJob)},
	"ReplicationController": {corev1.SchemeGroupVersion.WithResource("replicationcontrollers"), new(corev1.ReplicationController)},
}

type object interface {
	metav1.Object
	runtime.Object
}

// A workload is a trimmed object of one of the workloadKinds.
type workload struct {
	metav1.ObjectMeta
	controller Ref
	// selector is nil for one that is part of another, and so cannot be a target.
	selector labels.Selector
	level    *podLevel
	held     bool
	// heldSince is zero unless the hold is holdfast's own.
	heldSince time.Time
}

func trimWorkload(full object) *workload {
	w := &workload{ObjectMeta: minimalMeta(full), controller: controllerOf(full)}
	// A Deployment copies its annotations to its ReplicaSet, and never removes one there.
	if w.controller.watched() {
		return w
	}
	_, w.held = full.GetAnnotations()[hold.ActiveAnnotation]
	w.heldSince, _ = time.Parse(time.RFC3339, full.GetAnnotations()[hold.SinceAnnotation])

	var selector *metav1.LabelSelector
	switch full := full.(type) {
	case *appsv1.Deployment:
		selector, w.level = full.Spec.Selector, podLevelOf(&full.Spec.Template.Spec)
	case *appsv1.ReplicaSet:
		selector, w.level = full.Spec.Selector, podLevelOf(&full.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		selector, w.level = full.Spec.Selector, podLevelOf(&full.Spec.Template.Spec)
	case *appsv1.DaemonSet:
		selector, w.level = full.Spec.Selector, podLevelOf(&full.Spec.Template.Spec)
	case *batchv1.Job:
		selector, w.level = full.Spec.Selector, podLevelOf(&full.Spec.Template.Spec)
	case *batchv1.CronJob:
		selector = &metav1.LabelSelector{MatchLabels: full.Spec.JobTemplate.Spec.Template.Labels}
		w.level = podLevelOf(&full.Spec.JobTemplate.Spec.Template.Spec)
	case *corev1.ReplicationController:
		selector = &metav1.LabelSelector{MatchLabels: full.Spec.Selector}
		if full.Spec.Template != nil {
			w.level = podLevelOf(&full.Spec.Template.Spec)
		}
	}
	var err error
	if w.selector, err = metav1.LabelSelectorAsSelector(selector); err != nil {
		w.selector = labels.Nothing() // Its own controller finds no pods with it either.
	}
	return w
}

// minimalMeta is what an informer needs of an object.
func minimalMeta(obj metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), ResourceVersion: obj.GetResourceVersion()}
}
