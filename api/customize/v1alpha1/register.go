// Package v1alpha1 has ControllerReconciler, with the group, version and fields
// that Config Connector gave it.
//
// +kubebuilder:object:generate=true
// +groupName=customize.core.cnrm.cloud.google.com
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of the types in this package.
var GroupVersion = schema.GroupVersion{Group: "customize.core.cnrm.cloud.google.com", Version: "v1alpha1"}

// Resource is where ControllerReconcilers are served.
var Resource = GroupVersion.WithResource("controllerreconcilers")

// AddToScheme registers the types in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ControllerReconciler{}, &ControllerReconcilerList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
