// Package v1 has GCPBackendPolicy and HealthCheckPolicy, with the group, version and
// fields that GKE gives them, so that a manifest written for GKE applies unchanged.
//
// +kubebuilder:object:generate=true
// +groupName=networking.gke.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of the types in this package.
var GroupVersion = schema.GroupVersion{Group: "networking.gke.io", Version: "v1"}

// AddToScheme registers the types in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &GCPBackendPolicy{}, &GCPBackendPolicyList{}, &HealthCheckPolicy{}, &HealthCheckPolicyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
