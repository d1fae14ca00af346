package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// What an omitted field stands for.
const (
	DefaultQPS       = 20
	DefaultBurst     = 30
	DefaultPprofPort = 6060
)

// PprofSupport says whether profiles are served.
type PprofSupport string

// The values of PprofSupport.
const (
	PprofNone PprofSupport = "none"
	PprofAll  PprofSupport = "all"
)

// Phase sums up a status.
type Phase string

// The values of Phase.
const (
	PhaseApplied Phase = "Applied"
	PhaseFailed  Phase = "Failed"
)

// Server-side apply turns an object whose last field it removes into a null, which a
// schema would refuse. So the spec may be null, and its two settings are atomic.

// ControllerReconciler tunes every replica of the running part that it is named
// after: holdfast-prober, holdfast-weeder, holdfast-gateway, holdfast-recommender
// or holdfast-controller-manager. A bad value is reported in the status.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="QPS",type=number,JSONPath=`.spec.rateLimit.qps`
// +kubebuilder:printcolumn:name="Burst",type=integer,JSONPath=`.spec.rateLimit.burst`
// +kubebuilder:printcolumn:name="Pprof",type=string,JSONPath=`.spec.pprof.support`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ControllerReconciler struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec has the settings. What it leaves out stays as the part's flags say.
	// +nullable
	Spec ControllerReconcilerSpec `json:"spec"`
	// Status says whether the settings are in effect.
	// +optional
	Status ControllerReconcilerStatus `json:"status,omitzero"`
}

// ControllerReconcilerList is a list of ControllerReconcilers.
//
// +kubebuilder:object:root=true
type ControllerReconcilerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ControllerReconciler `json:"items"`
}

// ControllerReconcilerSpec has two settings, of which each applies or fails alone.
type ControllerReconcilerSpec struct {
	// RateLimit takes the place of --kube-api-qps and --kube-api-burst.
	// +optional
	RateLimit *RateLimit `json:"rateLimit,omitempty"`
	// Pprof serves profiles on the loopback address of each replica.
	// +optional
	Pprof *Pprof `json:"pprof,omitempty"`
}

// RateLimit is one token bucket in each replica, for all requests to the part's
// own cluster except those of leader election and of lowering.
//
// +structType=atomic
type RateLimit struct {
	// QPS is how many requests a second the bucket gains. It is at least 0.01, and
	// 20 if omitted.
	// +optional
	QPS *float64 `json:"qps,omitempty"`
	// Burst is how many requests the bucket holds. It must be at least 1, and is
	// 30 if omitted.
	// +optional
	Burst *int64 `json:"burst,omitempty"`
}

// Pprof is the endpoint /debug/pprof.
//
// +structType=atomic
type Pprof struct {
	// Support is "all" to open the endpoint. It is "none" if omitted.
	// +optional
	Support PprofSupport `json:"support,omitempty"`
	// Port is from 1 to 65535, and 6060 if omitted.
	// +optional
	Port *int64 `json:"port,omitempty"`
}

// ControllerReconcilerStatus is written by all replicas together.
type ControllerReconcilerStatus struct {
	// Healthy is true if there are no errors.
	Healthy bool `json:"healthy"`
	// Errors name each bad value, and each replica that cannot apply a good one.
	// In both cases the last good setting stays.
	// +optional
	// +listType=atomic
	Errors []string `json:"errors,omitempty"`
	// Phase is Applied or Failed.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// ObservedGeneration is the generation that this status is about.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}
