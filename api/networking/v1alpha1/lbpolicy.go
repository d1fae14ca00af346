package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Annotations of an LBPolicy, for the names that this version has no field for.
const (
	// AffinityHeaderAnnotation names the header that HEADER_FIELD hashes.
	AffinityHeaderAnnotation = "holdfast.dev/affinity-header"
	// AffinityCookieAnnotation names the cookie of HTTP_COOKIE.
	AffinityCookieAnnotation = "holdfast.dev/affinity-cookie"
)

// ConditionAttached is true while a policy acts on its target.
const ConditionAttached = "Attached"

// The reasons of ConditionAttached.
const (
	ReasonAttached       = "Attached"
	ReasonConflicted     = "Conflicted"
	ReasonInvalid        = "Invalid"
	ReasonTargetNotFound = "TargetNotFound"
)

// LBPolicy says how the gateway treats the endpoints of one Service.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=lbpolicies,categories=gateway-api
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.targetRef.name`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Attached")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type LBPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the policy asks for.
	Spec LBPolicySpec `json:"spec"`
	// Status says whether the policy is in effect.
	// +optional
	Status LBPolicyStatus `json:"status,omitzero"`
}

// LBPolicyList is a list of LBPolicies.
//
// +kubebuilder:object:root=true
type LBPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []LBPolicy `json:"items"`
}

// LBPolicySpec joins settings to a target.
type LBPolicySpec struct {
	// TargetRef is the Service that the settings are for.
	TargetRef TargetReference `json:"targetRef"`
	// Default has the settings. What it leaves out stays as without a policy.
	// +optional
	Default *LBPolicyConfig `json:"default,omitempty"`
}

// TargetReference names the target of a policy.
type TargetReference struct {
	// Group is empty for a Service.
	// +kubebuilder:validation:MaxLength=253
	Group string `json:"group"`
	// Kind is Service. A policy for any other kind is reported as Invalid.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// Name is the target's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// Namespace is the target's, by default the policy's own. Wherever the target
	// is, the policy affects only routes in the policy's namespace.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Namespace *string `json:"namespace,omitempty"`
}

// LBPolicyConfig has the settings of a policy.
type LBPolicyConfig struct {
	// TimeoutSec limits a whole HTTP response, and the idle time of a WebSocket or
	// a TCP stream. Without it there is no limit.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	TimeoutSec *int64 `json:"timeoutSec,omitempty"`
	// ConnectionDrainingTimeoutSec is how long a removed endpoint may go on with the
	// work that it has. Zero ends that work at once. Without it the work finishes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=3600
	ConnectionDrainingTimeoutSec *int64 `json:"connectionDrainingTimeoutSec,omitempty"`
	// HealthCheck turns on active checks of each endpoint.
	// +optional
	HealthCheck *HealthCheckConfig `json:"healthCheck,omitempty"`
	// SessionAffinity keeps a client with one endpoint.
	// +optional
	SessionAffinity *SessionAffinityConfig `json:"sessionAffinity,omitempty"`
	// Logging turns on the access log.
	// +optional
	Logging *LoggingConfig `json:"logging,omitempty"`
}

// HealthCheckType is the protocol of a health check.
//
// +kubebuilder:validation:Enum=HTTP;HTTPS;HTTP2
type HealthCheckType string

// The protocols of health checks.
const (
	HealthCheckHTTP  HealthCheckType = "HTTP"
	HealthCheckHTTPS HealthCheckType = "HTTPS"
	HealthCheckHTTP2 HealthCheckType = "HTTP2"
)

// HealthCheckConfig describes a request that a healthy endpoint answers with 200.
//
// +kubebuilder:validation:XValidation:rule="!has(self.timeoutSec) || self.timeoutSec <= (has(self.checkIntervalSec) ? self.checkIntervalSec : 5)",message="timeoutSec must not exceed checkIntervalSec, which is 5 by default"
type HealthCheckConfig struct {
	// Type is the protocol, by default HTTP.
	// +optional
	Type *HealthCheckType `json:"type,omitempty"`
	// Port is where the check goes, by default the port that gets the traffic.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port *int64 `json:"port,omitempty"`
	// RequestPath is what the check asks for, by default /.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/[^\s#]*$`
	RequestPath *string `json:"requestPath,omitempty"`
	// CheckIntervalSec is the time from one check to the next, by default 5.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=300
	CheckIntervalSec *int64 `json:"checkIntervalSec,omitempty"`
	// TimeoutSec is how long a check may take, by default the smaller of 5 and the interval.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=300
	TimeoutSec *int64 `json:"timeoutSec,omitempty"`
	// HealthyThreshold is how many passes in a row bring an endpoint back, by default 2.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10
	HealthyThreshold *int64 `json:"healthyThreshold,omitempty"`
	// UnhealthyThreshold is how many failures in a row take an endpoint out, by default 2.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10
	UnhealthyThreshold *int64 `json:"unhealthyThreshold,omitempty"`
}

// AffinityType says what makes two requests one client's.
//
// +kubebuilder:validation:Enum=CLIENT_IP;CLIENT_IP_PORT_PROTO;CLIENT_IP_PROTO;GENERATED_COOKIE;HEADER_FIELD;HTTP_COOKIE;NONE
type AffinityType string

// The types of affinity.
const (
	AffinityNone              AffinityType = "NONE"
	AffinityClientIP          AffinityType = "CLIENT_IP"
	AffinityClientIPProto     AffinityType = "CLIENT_IP_PROTO"
	AffinityClientIPPortProto AffinityType = "CLIENT_IP_PORT_PROTO"
	AffinityGeneratedCookie   AffinityType = "GENERATED_COOKIE"
	AffinityHeaderField       AffinityType = "HEADER_FIELD"
	AffinityHTTPCookie        AffinityType = "HTTP_COOKIE"
)

// SessionAffinityConfig describes how a client is kept with one endpoint.
type SessionAffinityConfig struct {
	// AffinityType is NONE by default. HEADER_FIELD needs the annotation
	// holdfast.dev/affinity-header, and HTTP_COOKIE holdfast.dev/affinity-cookie.
	// +optional
	AffinityType *AffinityType `json:"affinityType,omitempty"`
	// AffinityCookieTTLSec is the life of a cookie that the gateway sets. Zero, the
	// default, means until the browser closes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	AffinityCookieTTLSec *int64 `json:"affinityCookieTtlSec,omitempty"`
}

// LoggingConfig says which requests reach the access log.
//
// +kubebuilder:validation:XValidation:rule="!has(self.sampleRate) || !has(self.disable) || !self.disable",message="sampleRate must not be set while logging is disabled"
type LoggingConfig struct {
	// Disable turns the log off.
	// +optional
	Disable *bool `json:"disable,omitempty"`
	// SampleRate is how many requests in a million are logged, by default all.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	SampleRate *int32 `json:"sampleRate,omitempty"`
}

// LBPolicyStatus is what the gateway made of a policy.
type LBPolicyStatus struct {
	// Conditions has Attached, with the reason Attached, Conflicted, Invalid or TargetNotFound.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
