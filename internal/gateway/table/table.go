// Package table is the contract between the gateway's two halves: the graph makes a Table from Kubernetes objects,
// and the proxy serves it. It knows nothing of Kubernetes.
//
// A Table, and all that it points to, must not change once it has been handed to the proxy. Successive tables
// should share the routes and backends that have not changed: the proxy tells them by their pointers, and works only on
// the others.
//
// The maker of a table resolves references, intersects hostnames, and lists routes in the order that breaks ties:
// the oldest first, then by name. The proxy applies the rest of the Gateway API's precedence: the most specific
// listener, then the most specific route hostname, then the most specific match.
package table

import (
	"crypto/tls"
	"crypto/x509"
	"net/netip"
)

// Table is everything that the gateway serves.
type Table struct {
	Listeners []Listener
	// Backends has each backend that a route names, once. They stand apart from the routes, so that a change of
	// endpoints changes no route.
	Backends []*Backend
}

// Protocol is what a listener expects of its clients.
type Protocol string

// Listeners on one address share a socket. HTTPS, TLSPassthrough and TLSTerminate can be mixed there, since the
// server name tells them apart. Otherwise the first listener on an address decides, and the proxy reports the others.
const (
	// HTTP is HTTP/1.1 and HTTP/2 with prior knowledge, in the clear.
	HTTP Protocol = "HTTP"
	// HTTPS is HTTP/1.1 and HTTP/2 over TLS.
	HTTPS Protocol = "HTTPS"
	// TLSPassthrough relays a TLS connection untouched, by its server name.
	TLSPassthrough Protocol = "TLSPassthrough"
	// TLSTerminate ends TLS, and relays the bytes inside it by the server name.
	TLSTerminate Protocol = "TLSTerminate"
	// TCP relays every connection.
	TCP Protocol = "TCP"
)

// Listener takes the traffic for one hostname on one address.
//
// Listeners that agree in address, protocol and hostname are served as one: their routes are joined in order, and
// the first one's TLS settings apply.
type Listener struct {
	// Name is unique in the table, such as "namespace/gateway/listener". It appears in logs and in bind errors.
	Name string
	// Address is where to listen. The zero IP, as in netip.AddrPortFrom(netip.Addr{}, 80), means all addresses.
	Address netip.AddrPort
	// Port is the port that clients believe they use, for redirects. Zero means the port of Address.
	Port     uint16
	Protocol Protocol
	// Hostname is a lower-case name, a wildcard such as "*.example.com" that stands for one label or more, or empty
	// for any. A request is matched against the routes of the most specific listener only.
	Hostname string
	// SourceRanges, unless it is nil, has the only clients that a TCP listener admits.
	SourceRanges []netip.Prefix

	// Certificates are for HTTPS and TLSTerminate. The first that suits the client is used, or else the first.
	// Without any, the listener refuses every handshake, and still keeps its hostname from less specific listeners.
	Certificates []tls.Certificate
	// ClientValidation, if set, asks clients for a certificate.
	ClientValidation *ClientValidation

	// Routes are for HTTP and HTTPS. A request that matches none gets 404.
	Routes []*Route
	// Streams are for the other protocols. A connection that matches none is closed.
	Streams []*StreamRoute
}

// ClientValidation says which client certificates a listener accepts.
type ClientValidation struct {
	Roots *x509.CertPool
	// Optional also admits clients with an invalid certificate, or none.
	Optional bool
}

// StreamRoute relays whole connections: a TLSRoute, a TCPRoute or a port of a Service.
type StreamRoute struct {
	// Name labels metrics and logs, such as "TLSRoute/namespace/name".
	Name string
	// Hostnames are server names, written as in Listener. None means any. TCP listeners use their first route.
	Hostnames []string
	// ProxyTargets select the route of a TLSPassthrough listener by the PROXY protocol's header, for a connection
	// whose server name no route has. The first route with a target gets it.
	ProxyTargets []ProxyTarget
	// Backends share the connections by weight. Their filters are ignored.
	Backends []BackendRef
}

// ProxyTarget is the destination in a PROXY protocol header or, if that is the zero address, one of its TLVs.
type ProxyTarget struct {
	Destination netip.Addr
	TLVType     byte
	TLVValue    string
}
