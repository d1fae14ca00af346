package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
)

// ReasonNotEnforceable is a reason of the condition Attached: the policy guards access
// in a way that only Google Cloud can, so its Service is not served.
const ReasonNotEnforceable = "NotEnforceable"

// GCPBackendPolicy says how the gateway sends traffic to one Service.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=gcpbackendpolicies,categories=gateway-api
// +kubebuilder:metadata:labels="gateway.networking.k8s.io/policy=Direct"
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.targetRef.name`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Attached")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type GCPBackendPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the policy asks for.
	Spec GCPBackendPolicySpec `json:"spec"`
	// Status says whether the policy is in effect.
	// +optional
	Status PolicyStatus `json:"status,omitzero"`
}

// GCPBackendPolicyList is a list of GCPBackendPolicies.
//
// +kubebuilder:object:root=true
type GCPBackendPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []GCPBackendPolicy `json:"items"`
}

// GCPBackendPolicySpec joins settings to a target.
type GCPBackendPolicySpec struct {
	// TargetRef is the Service that the settings are for.
	TargetRef v1alpha1.TargetReference `json:"targetRef"`
	// Default has the settings. What it leaves out stays as without a policy.
	// +optional
	Default *BackendConfig `json:"default,omitempty"`
}

// BackendConfig has the settings of a GCPBackendPolicy.
type BackendConfig struct {
	// TimeoutSec limits a whole HTTP response, and the idle time of a WebSocket or
	// a TCP stream. Without it there is no limit.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	TimeoutSec *int64 `json:"timeoutSec,omitempty"`
	// ConnectionDraining limits the work that a removed endpoint may finish.
	// +optional
	ConnectionDraining *ConnectionDraining `json:"connectionDraining,omitempty"`
	// SessionAffinity keeps a client with one endpoint.
	// +optional
	SessionAffinity *SessionAffinity `json:"sessionAffinity,omitempty"`
	// Logging turns on the access log.
	// +optional
	Logging *Logging `json:"logging,omitempty"`
	// SecurityPolicy names a policy of Cloud Armor. Unless it is empty, the Service is not served.
	// +optional
	SecurityPolicy *string `json:"securityPolicy,omitempty"`
	// IAP asks for Google's Identity-Aware Proxy. If it is enabled, the Service is not served.
	// +optional
	IAP *IAP `json:"iap,omitempty"`
	// MaxRatePerEndpoint has no effect, and the status says so.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000000
	MaxRatePerEndpoint *int64 `json:"maxRatePerEndpoint,omitempty"`
	// BackendPreference has no effect, and the status says so.
	// +optional
	// +kubebuilder:validation:Enum=DEFAULT;PREFERRED
	BackendPreference *string `json:"backendPreference,omitempty"`
}

// ConnectionDraining limits the work that a removed endpoint may finish.
type ConnectionDraining struct {
	// DrainingTimeoutSec is how long it may go on. Zero ends it at once. Without it the work finishes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=3600
	DrainingTimeoutSec *int64 `json:"drainingTimeoutSec,omitempty"`
}

// SessionAffinity describes how a client is kept with one endpoint.
type SessionAffinity struct {
	// Type is NONE by default. HEADER_FIELD needs the annotation
	// holdfast.dev/affinity-header, and HTTP_COOKIE holdfast.dev/affinity-cookie.
	// +optional
	Type *v1alpha1.AffinityType `json:"type,omitempty"`
	// CookieTTLSec is the life of a cookie that the gateway sets. Zero, the default,
	// means until the browser closes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1209600
	CookieTTLSec *int64 `json:"cookieTtlSec,omitempty"`
}

// Logging says which requests reach the access log.
type Logging struct {
	// Enabled turns the log on.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
	// SampleRate is how many requests in a million are logged, by default all.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	SampleRate *int32 `json:"sampleRate,omitempty"`
}

// IAP has the settings of Google's Identity-Aware Proxy.
type IAP struct {
	// Enabled keeps the Service from being served.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
	// ClientID is not read.
	// +optional
	ClientID *string `json:"clientID,omitempty"`
	// OAuth2ClientSecret is not read.
	// +optional
	OAuth2ClientSecret *SecretName `json:"oauth2ClientSecret,omitempty"`
}

// SecretName names a Secret in the policy's namespace.
type SecretName struct {
	// Name is the Secret's.
	// +optional
	Name *string `json:"name,omitempty"`
}

// PolicyStatus is what the gateway made of a policy.
type PolicyStatus struct {
	// Conditions has Attached, with the reason Attached, Conflicted, Invalid, NotEnforceable or TargetNotFound.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Ancestors are written by GKE's controller. The gateway leaves them as they are.
	// +optional
	// +kubebuilder:validation:MaxItems=16
	Ancestors []runtime.RawExtension `json:"ancestors,omitempty"`
}
