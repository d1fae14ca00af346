package proxy

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
)

// Options configure a Proxy. The zero value is safe for production.
type Options struct {
	Limits Limits
	// TrustedProxies are the clients whose Forwarded and X-Forwarded-* headers are believed and passed on.
	TrustedProxies []netip.Prefix
	// ProxyProtocolFrom are the senders whose connections begin with a PROXY protocol header, which is believed.
	ProxyProtocolFrom []netip.Prefix
	// Dial opens every connection to an endpoint, those of health checks included. Nil means a net.Dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Registerer receives the metrics, unless it is nil.
	Registerer prometheus.Registerer
	// AccessLog receives a line of JSON for each request or connection that a policy samples, unless it is nil.
	AccessLog io.Writer
	// LogAll gives AccessLog all of them, whatever the policies say, and also those that reach no backend.
	LogAll bool
	Logger logr.Logger
}

// Limits bound what clients and endpoints can make the proxy wait for or hold. A zero field takes its value from
// DefaultLimits. None of them cuts a response or a relayed connection that is merely quiet, such as a watch.
type Limits struct {
	// MaxConnections is the most client connections open at once. Further ones are closed as they arrive.
	// HTTP/2 requests in flight have the same limits, counted apart.
	MaxConnections int
	// MaxConnectionsPerClient is the same for one IPv4 address or IPv6 /64, other than a trusted proxy.
	MaxConnectionsPerClient int
	// MaxHeaderBytes bounds the request line and headers. More gets 431.
	MaxHeaderBytes int
	// HeaderTimeout is how long a client has for its TLS handshake, and then for each request's headers.
	HeaderTimeout time.Duration
	// StallTimeout is how long an HTTP client may take none of a response that is ready, or send none of its request's
	// body. A body of unknown length between HTTP/2 peers, such as a gRPC stream, may pause for as long as it likes.
	// It is also how long the client of a relayed connection may take nothing that waits for it, or be silent once
	// the endpoint has hung up.
	StallTimeout time.Duration
	// IdleTimeout is how long an HTTP connection stays open without a request.
	IdleTimeout time.Duration
	// ConnectTimeout is how long an endpoint has to accept a connection before another is tried.
	ConnectTimeout time.Duration
	// DrainTimeout is how long open requests and connections have to finish once Run's context has ended.
	DrainTimeout time.Duration
}

// DefaultLimits returns the limits that apply where none are given.
func DefaultLimits() Limits {
	return Limits{
		MaxConnections:          50_000,
		MaxConnectionsPerClient: 10_000,
		MaxHeaderBytes:          64 << 10,
		HeaderTimeout:           10 * time.Second,
		StallTimeout:            time.Minute,
		IdleTimeout:             2 * time.Minute,
		ConnectTimeout:          2 * time.Second,
		DrainTimeout:            25 * time.Second,
	}
}

func (l Limits) withDefaults() Limits {
	d := DefaultLimits()
	return Limits{
		MaxConnections:          cmp.Or(l.MaxConnections, d.MaxConnections),
		MaxConnectionsPerClient: cmp.Or(l.MaxConnectionsPerClient, d.MaxConnectionsPerClient),
		MaxHeaderBytes:          cmp.Or(l.MaxHeaderBytes, d.MaxHeaderBytes),
		HeaderTimeout:           cmp.Or(l.HeaderTimeout, d.HeaderTimeout),
		StallTimeout:            cmp.Or(l.StallTimeout, d.StallTimeout),
		IdleTimeout:             cmp.Or(l.IdleTimeout, d.IdleTimeout),
		ConnectTimeout:          cmp.Or(l.ConnectTimeout, d.ConnectTimeout),
		DrainTimeout:            cmp.Or(l.DrainTimeout, d.DrainTimeout),
	}
}

func (l Limits) validate() error {
	if min(l.MaxConnections, l.MaxConnectionsPerClient, l.MaxHeaderBytes) < 0 ||
		min(l.HeaderTimeout, l.StallTimeout, l.IdleTimeout, l.ConnectTimeout, l.DrainTimeout) < 0 {
		return fmt.Errorf("no limit may be negative: %+v", l)
	}
	return nil
}
