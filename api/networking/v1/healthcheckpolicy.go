package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
)

// HealthCheckPolicy says how the gateway checks the endpoints of one Service.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=healthcheckpolicies,categories=gateway-api
// +kubebuilder:metadata:labels="gateway.networking.k8s.io/policy=Direct"
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.targetRef.name`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Attached")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HealthCheckPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the policy asks for.
	Spec HealthCheckPolicySpec `json:"spec"`
	// Status says whether the policy is in effect.
	// +optional
	Status PolicyStatus `json:"status,omitzero"`
}

// HealthCheckPolicyList is a list of HealthCheckPolicies.
//
// +kubebuilder:object:root=true
type HealthCheckPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HealthCheckPolicy `json:"items"`
}

// HealthCheckPolicySpec joins a check to a target.
type HealthCheckPolicySpec struct {
	// TargetRef is the Service whose endpoints are checked.
	TargetRef v1alpha1.TargetReference `json:"targetRef"`
	// Default describes the check. Without it, every field has its default.
	// +optional
	Default *HealthCheckConfig `json:"default,omitempty"`
}

// HealthCheckConfig has the settings of a HealthCheckPolicy.
type HealthCheckConfig struct {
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
	// Config says what is sent, by default an HTTP request for /.
	// +optional
	Config *HealthCheck `json:"config,omitempty"`
	// LogConfig has no effect, and the status says so. Changes of health are always logged.
	// +optional
	LogConfig *LogConfig `json:"logConfig,omitempty"`
}

// LogConfig asks Google Cloud to log health checks.
type LogConfig struct {
	// Enabled has no effect.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
}

// HealthCheck has a type, and the block of that type.
type HealthCheck struct {
	// Type is the protocol.
	// +optional
	// +kubebuilder:validation:Enum=TCP;HTTP;HTTPS;HTTP2;GRPC
	Type string `json:"type,omitempty"`
	// TCP is for the type TCP.
	// +optional
	TCP *TCPHealthCheck `json:"tcpHealthCheck,omitempty"`
	// HTTP is for the type HTTP.
	// +optional
	HTTP *HTTPHealthCheck `json:"httpHealthCheck,omitempty"`
	// HTTPS is for the type HTTPS.
	// +optional
	HTTPS *HTTPHealthCheck `json:"httpsHealthCheck,omitempty"`
	// HTTP2 is for the type HTTP2.
	// +optional
	HTTP2 *HTTPHealthCheck `json:"http2HealthCheck,omitempty"`
	// GRPC is for the type GRPC.
	// +optional
	GRPC *GRPCHealthCheck `json:"grpcHealthCheck,omitempty"`
}

// The values of CheckedPort.PortSpecification.
const (
	UseFixedPort   = "USE_FIXED_PORT"
	UseNamedPort   = "USE_NAMED_PORT"
	UseServingPort = "USE_SERVING_PORT"
)

// CheckedPort says where a check goes: to Port, or else to PortName, or else to the port that gets the traffic.
type CheckedPort struct {
	// PortSpecification, if set, picks one of the three.
	// +optional
	// +kubebuilder:validation:Enum=USE_FIXED_PORT;USE_NAMED_PORT;USE_SERVING_PORT
	PortSpecification *string `json:"portSpecification,omitempty"`
	// Port is a port of the pod.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port *int64 `json:"port,omitempty"`
	// PortName is the name, or the named targetPort, of one of the Service's ports.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	PortName *string `json:"portName,omitempty"`
}

// Exchange is what checks over TCP and HTTP have in common.
type Exchange struct {
	// ProxyHeader, if it is PROXY_V1, begins the check with a header of the PROXY protocol.
	// +optional
	// +kubebuilder:validation:Enum=NONE;PROXY_V1
	ProxyHeader *string `json:"proxyHeader,omitempty"`
	// Response must begin the answer to a TCP check, or be in the first 1,024 bytes of an HTTP body.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Response *string `json:"response,omitempty"`
}

// TCPHealthCheck opens a connection.
type TCPHealthCheck struct {
	CheckedPort `json:",inline"`
	Exchange    `json:",inline"`
	// Request is sent on it.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Request *string `json:"request,omitempty"`
}

// HTTPHealthCheck sends a GET, and expects 200.
type HTTPHealthCheck struct {
	CheckedPort `json:",inline"`
	Exchange    `json:",inline"`
	// Host is the Host header, by default the endpoint's address.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Host *string `json:"host,omitempty"`
	// RequestPath is what the check asks for, by default /.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	RequestPath *string `json:"requestPath,omitempty"`
}

// GRPCHealthCheck calls grpc.health.v1.Health/Check, and expects SERVING.
type GRPCHealthCheck struct {
	CheckedPort `json:",inline"`
	// GRPCServiceName is the service to ask about, by default the whole server.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	GRPCServiceName *string `json:"grpcServiceName,omitempty"`
}
