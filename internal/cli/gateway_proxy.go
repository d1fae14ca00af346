package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/pflag"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
)

// proxyFlags configure the gateway's data plane.
type proxyFlags struct {
	limits                proxy.Limits
	trusted, proxySenders []string
	logAll                bool
}

// A limitFlag is a setting that must be positive: no limit can be turned off.
type limitFlag[T int | time.Duration] struct {
	name  string
	value *T
	usage string
}

func (f *proxyFlags) counts() []limitFlag[int] {
	return []limitFlag[int]{
		{"max-connections", &f.limits.MaxConnections, "client connections open at once, and likewise HTTP/2 requests"},
		{"max-connections-per-client", &f.limits.MaxConnectionsPerClient, "connections of one IPv4 address or IPv6 /64, other than a trusted proxy"},
		{"max-header-bytes", &f.limits.MaxHeaderBytes, "size of a request's line and headers"},
	}
}

func (f *proxyFlags) timeouts() []limitFlag[time.Duration] {
	return []limitFlag[time.Duration]{
		{"header-timeout", &f.limits.HeaderTimeout, "time for a TLS handshake, and for each request's headers"},
		{"stall-timeout", &f.limits.StallTimeout, "how long a client may hold up a body or a relayed stream"},
		{"idle-timeout", &f.limits.IdleTimeout, "how long an HTTP connection stays open without a request"},
		{"connect-timeout", &f.limits.ConnectTimeout, "time for an endpoint to accept a connection, before another is tried"},
		{"drain-timeout", &f.limits.DrainTimeout, "time for open requests and connections to finish after SIGTERM"},
	}
}

func (f *proxyFlags) register(flags *pflag.FlagSet) {
	f.limits = proxy.DefaultLimits()
	for _, l := range f.counts() {
		flags.IntVar(l.value, l.name, *l.value, l.usage)
	}
	for _, l := range f.timeouts() {
		flags.DurationVar(l.value, l.name, *l.value, l.usage)
	}
	flags.StringSliceVar(&f.trusted, "trusted-proxies", nil, "prefixes of the clients whose forwarding headers are believed (default: none)")
	flags.StringSliceVar(&f.proxySenders, "proxy-protocol-from", nil, "prefixes of the load balancers whose connections begin with a PROXY protocol header (default: none)")
	flags.BoolVar(&f.logAll, "access-log", false, "log every request and connection to standard output, with the reason for each failure")
}

func (f *proxyFlags) parse() (proxy.Options, error) {
	trusted, trustedErr := parsePrefixes("trusted-proxies", f.trusted)
	senders, sendersErr := parsePrefixes("proxy-protocol-from", f.proxySenders)
	opts := proxy.Options{Limits: f.limits, TrustedProxies: trusted, ProxyProtocolFrom: senders, LogAll: f.logAll}
	return opts, errors.Join(trustedErr, sendersErr, checkPositive(f.counts()), checkPositive(f.timeouts()))
}

func parsePrefixes(flag string, texts []string) (prefixes []netip.Prefix, err error) {
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}

func checkPositive[T int | time.Duration](limits []limitFlag[T]) error {
	for _, l := range limits {
		if *l.value <= 0 {
			return fmt.Errorf("--%s must be positive, got %v", l.name, *l.value)
		}
	}
	return nil
}
