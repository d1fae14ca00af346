package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RecommenderLabel has the name of the recommender that a checkpoint belongs to.
const RecommenderLabel = "holdfast.dev/recommender"

// RecommenderCheckpoint is what one recommender has learned about one container of a
// VerticalPodAutoscaler, which owns it. Only holdfast writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=VPA,type=string,JSONPath=`.spec.vpa`
// +kubebuilder:printcolumn:name=Container,type=string,JSONPath=`.spec.container`
// +kubebuilder:printcolumn:name=Recommender,type=string,JSONPath=`.metadata.labels.holdfast\.dev/recommender`
// +kubebuilder:printcolumn:name=Last sample,type=date,JSONPath=`.spec.lastSample`
type RecommenderCheckpoint struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec RecommenderCheckpointSpec `json:"spec"`
}

// RecommenderCheckpointSpec is the content of a checkpoint.
type RecommenderCheckpointSpec struct {
	// Version is that of the other fields. A recommender that does not know it leaves
	// the checkpoint alone.
	Version int32 `json:"version"`
	// VPA names the VerticalPodAutoscaler.
	VPA string `json:"vpa"`
	// Container names the container.
	Container string `json:"container"`
	// Target is the workload that was measured, as Kind/name or Kind.group/name.
	// +optional
	Target string `json:"target,omitempty"`
	// Model is the state of the sizing model, in base64.
	// +optional
	Model string `json:"model,omitempty"`
	// FirstSample is when the history begins.
	// +optional
	FirstSample metav1.Time `json:"firstSample,omitzero"`
	// LastSample is the time of the newest sample that the model has counted.
	// +optional
	LastSample metav1.Time `json:"lastSample,omitzero"`
	// LastKill is the time of the newest OOM kill that the model has counted.
	// +optional
	LastKill metav1.Time `json:"lastKill,omitzero"`
	// AbsentSince is set while the workload's pods have no such container.
	// +optional
	AbsentSince metav1.Time `json:"absentSince,omitzero"`
	// KeepUntil is set if the VPA had figures that this model could not account for.
	// They are not lowered before the model has a sample of that time, and a day of history.
	// +optional
	KeepUntil metav1.Time `json:"keepUntil,omitzero"`
}
