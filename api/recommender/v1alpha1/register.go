// Package v1alpha1 has RecommenderCheckpoint, in which the recommender keeps what it
// has learned.
//
// +kubebuilder:object:generate=true
// +groupName=holdfast.dev
package v1alpha1

import "k8s.io/apimachinery/pkg/runtime/schema"

// GroupVersion is that of the types in this package.
var GroupVersion = schema.GroupVersion{Group: "holdfast.dev", Version: "v1alpha1"}
