package table

import (
	"crypto/x509"
	"net/netip"
	"time"
)

// BackendRef gives a backend its share of a rule's or a stream route's traffic.
type BackendRef struct {
	// Backend is zero for a reference that could not be resolved: its share of requests gets 500, and its share of
	// connections is closed.
	Backend BackendID
	// Weight is relative to the other references. Zero gets no traffic.
	Weight int32
	// Filters apply after the rule's. Only Request and Response have an effect here.
	Filters Filters
}

// BackendID identifies a backend from one table to the next, so that its connections and its health outlive a change.
type BackendID struct {
	// Name labels metrics and logs, such as "namespace/service:port".
	Name string
	// Scope tells apart uses of one backend that can have different policies: it is the namespace of the route.
	Scope string
}

// Backend is one port of a Service, as the routes of one namespace see it.
type Backend struct {
	ID       BackendID
	Protocol BackendProtocol
	// TLS, if set, encrypts requests to the backend. It has no effect on stream routes.
	TLS *BackendTLS
	// ProxyProtocol is the version of the PROXY protocol's header that begins each connection: 1, 2, or 0 for none.
	ProxyProtocol byte
	// Endpoints take new traffic, in any order. With none, requests get 503. One that was in the previous table and
	// is not in this one drains.
	Endpoints []Endpoint
	Policy    Policy
}

// Endpoint is one address of a backend.
type Endpoint struct {
	Address netip.AddrPort
	// CheckPort, unless it is zero, takes the place of HealthCheck.Port. A named port can differ between pods.
	CheckPort uint16
	// NodeUnknown marks an endpoint that was ready when its node went silent. It gets traffic for as long as it passes
	// the policy's health check or, without one, accepts connections.
	NodeUnknown bool
}

// BackendProtocol is the version of HTTP that a backend speaks.
type BackendProtocol int

const (
	// HTTP1 is HTTP/1.1.
	HTTP1 BackendProtocol = iota
	// HTTP2 is HTTP/2, with prior knowledge unless TLS is set. Upgrades, such as to WebSocket, still use HTTP/1.1.
	HTTP2
)

// BackendTLS says how to verify a backend.
type BackendTLS struct {
	// ServerName is sent to the backend. Its certificate must be for that name, unless AltNames are given.
	ServerName string
	// AltNames are DNS names or URIs, of which the certificate must have one.
	AltNames []string
	// Roots are the system's if nil.
	Roots *x509.CertPool
}

// Policy is what a Service's policies ask for, with the defaults filled in. The zero value is a backend without a policy.
type Policy struct {
	// Timeout bounds a whole response, or the silence on an upgraded connection or a stream. Zero means no limit.
	Timeout time.Duration
	// DrainTimeout is how long a removed endpoint keeps its open requests and connections. Nil lets them finish, and
	// zero cuts them at once.
	DrainTimeout *time.Duration
	// HealthCheck, if nil, leaves every endpoint healthy.
	HealthCheck *HealthCheck
	Affinity    Affinity
	// LogsPerMillion is how many of a million requests or connections reach the access log.
	LogsPerMillion int32
}

// HealthCheckProtocol is how a health check is sent.
type HealthCheckProtocol string

// Those that use TLS accept any certificate.
const (
	// CheckTCP passes if a connection is accepted.
	CheckTCP   HealthCheckProtocol = "TCP"
	CheckHTTP  HealthCheckProtocol = "HTTP"
	CheckHTTPS HealthCheckProtocol = "HTTPS"
	// CheckHTTP2 is HTTP/2 over TLS, and CheckH2C is HTTP/2 in the clear.
	CheckHTTP2 HealthCheckProtocol = "HTTP2"
	CheckH2C   HealthCheckProtocol = "H2C"
	// CheckGRPC is gRPC's health checking protocol in the clear, and CheckGRPCS is that over TLS.
	CheckGRPC  HealthCheckProtocol = "GRPC"
	CheckGRPCS HealthCheckProtocol = "GRPCS"
)

// HealthCheck asks each endpoint whether it is healthy. Over HTTP, only 200 says so. The times and the thresholds must
// be set.
type HealthCheck struct {
	Protocol HealthCheckProtocol
	// Port is the endpoint's own if zero.
	Port uint16
	Path string
	// Host is the Host header, and ServerName is for TLS. Each is optional.
	Host, ServerName string
	// Request is what a TCP check sends. Response must begin its answer, or be in the first KiB of an HTTP body.
	Request, Response string
	GRPCService       string
	// ProxyHeader begins each check with a header of the PROXY protocol, version 1.
	ProxyHeader bool

	// OrGRPC and OrPorts are for an endpoint that accepts a connection but does not understand the check. It is asked in
	// gRPC, and then on each of those ports up to the first zero. The first way that passes is used from then on.
	OrGRPC  bool
	OrPorts [4]uint16

	Interval           time.Duration
	Timeout            time.Duration
	HealthyThreshold   int
	UnhealthyThreshold int
}

// AffinityType is what ties a client to an endpoint.
type AffinityType string

// The values are LBPolicy's. The empty type is AffinityNone. On a stream route, so are those that need HTTP.
const (
	AffinityNone              AffinityType = "NONE"
	AffinityClientIP          AffinityType = "CLIENT_IP"
	AffinityClientIPProto     AffinityType = "CLIENT_IP_PROTO"
	AffinityClientIPPortProto AffinityType = "CLIENT_IP_PORT_PROTO"
	AffinityGeneratedCookie   AffinityType = "GENERATED_COOKIE"
	AffinityHeaderField       AffinityType = "HEADER_FIELD"
	AffinityHTTPCookie        AffinityType = "HTTP_COOKIE"
)

// GeneratedCookieName is the cookie of AffinityGeneratedCookie.
const GeneratedCookieName = "GCLB"

// Affinity keeps a client on one endpoint.
type Affinity struct {
	Type AffinityType
	// Name is the header of AffinityHeaderField or the cookie of AffinityHTTPCookie.
	Name string
	// CookieTTL is the life of a cookie that the gateway sets. Zero means until the browser closes.
	CookieTTL time.Duration
}
