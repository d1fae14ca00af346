// Package proxy is the gateway's data plane: it serves a table.Table, and knows nothing of Kubernetes.
//
// Apply compiles a table into a portConfig for each address, and swaps it in. What must outlive a table is kept apart
// from it, and found again by name: sockets, backends with their endpoints' connections and health, and metrics.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/accesslog"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/tcp"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/upstream"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// trimInterval is how often idle workers are ended.
const trimInterval = 5 * time.Second

// endpointStall ends the requests to a node that has vanished. Keep-alives do not: they pause while data is unacknowledged.
const endpointStall = time.Minute

var errStopped = errors.New("the gateway is shutting down")

// Proxy serves the table that it was last given, for as long as it runs.
type Proxy struct {
	limits       Limits
	trusted      prefixes
	proxySenders prefixes
	dial         upstream.Dialer
	log          logr.Logger
	accessLog    *accesslog.Log // nil if there is none
	logAll       bool
	metrics      *metrics
	workers      workers
	spawn        func(func()) // that of workers, which is passed around

	connections slots[netip.Prefix]
	streams     slots[netip.Prefix] // HTTP/2 requests, each of which can take a connection to an endpoint
	mirrors     slots[string]       // copies in flight, by namespace, so that one stuck mirror leaves room for others

	// ctx ends when the time for draining has run out, which closes every client's connection.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// traffic counts sockets, connections and mirrored requests; checks counts health checkers.
	traffic, checks sync.WaitGroup

	mu       sync.Mutex
	sockets  map[netip.AddrPort]*socket
	routings map[listenerID]*routing
	backends map[table.BackendID]*backend
	// specs are the table's backends, in the order of the metrics' list.
	specs   []*table.Backend
	stopped bool
}

// New returns a Proxy that serves nothing yet. The caller must call Run, which releases what Apply takes.
func New(options Options) (*Proxy, error) {
	limits := options.Limits.withDefaults()
	if err := limits.validate(); err != nil {
		return nil, err
	}
	p := &Proxy{
		limits:       limits,
		trusted:      options.TrustedProxies,
		proxySenders: options.ProxyProtocolFrom,
		log:          options.Logger,
		sockets:      map[netip.AddrPort]*socket{},
		backends:     map[table.BackendID]*backend{},
	}
	p.workers.log, p.spawn = p.log, p.workers.spawn
	dial := options.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	p.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		tcp.LimitStall(conn, endpointStall)
		return conn, err
	}
	if options.AccessLog != nil {
		p.accessLog, p.logAll = accesslog.New(options.AccessLog), options.LogAll
	}
	p.metrics = &metrics{connections: &p.connections, accessLog: p.accessLog}
	p.metrics.backends.Store(new([]*backend))
	if options.Registerer != nil {
		if err := options.Registerer.Register(p.metrics); err != nil {
			return nil, fmt.Errorf("registering the proxy's metrics: %w", err)
		}
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	return p, nil
}

// Apply serves t from now on, and may be called before Run. A request keeps the rule that it began with.
//
// It returns the reason for each listener, by name, that is not served, such as a port in use. The others are
// served regardless, and the next Apply tries again, even with the same table.
func (p *Proxy) Apply(t *table.Table) map[string]error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		unserved := map[string]error{}
		for _, l := range t.Listeners {
			unserved[l.Name] = errStopped
		}
		return unserved
	}

	unused := p.setBackends(t.Backends)
	ports, unserved := p.compile(t.Listeners)
	// Closing comes first, since a socket on all addresses keeps its port from one on a single address.
	for address, s := range p.sockets {
		if ports[address] == nil {
			s.retire()
			delete(p.sockets, address)
		}
	}
	for address, config := range ports {
		if err := p.serve(address, config); err != nil {
			for _, name := range config.names {
				unserved[name] = err
			}
		}
	}
	for _, b := range unused {
		b.retire()
	}
	return unserved
}

func (p *Proxy) serve(address netip.AddrPort, config *portConfig) error {
	if s := p.sockets[address]; s != nil {
		s.config.Store(config)
		return nil
	}
	s, err := p.listen(address, config)
	if err != nil {
		return err
	}
	p.sockets[address] = s
	return nil
}

// setBackends brings the backends up to date, and returns those that are no longer in the table.
func (p *Proxy) setBackends(specs []*table.Backend) (unused []*backend) {
	var dropped []*table.Backend
	kept := map[table.BackendID]bool{}
	list := carryOver(p.specs, *p.metrics.backends.Load(), specs, func(spec *table.Backend) *backend {
		if p.backends[spec.ID] == nil {
			p.backends[spec.ID] = newBackend(p, spec.ID)
		}
		kept[spec.ID] = true
		p.backends[spec.ID].update(spec)
		return p.backends[spec.ID]
	}, func(spec *table.Backend, _ *backend) { dropped = append(dropped, spec) })
	p.specs = specs
	p.metrics.backends.Store(&list)

	for _, spec := range dropped {
		if !kept[spec.ID] {
			unused = append(unused, p.backends[spec.ID])
			delete(p.backends, spec.ID)
		}
	}
	return unused
}

// Run blocks until ctx ends. It then stops accepting, gives what is open Limits.DrainTimeout to finish, closes the
// rest, and returns once every goroutine of the proxy has ended.
func (p *Proxy) Run(ctx context.Context) error {
	if p.accessLog != nil {
		var writer sync.WaitGroup
		writer.Go(p.accessLog.Run)
		defer writer.Wait()
		defer p.accessLog.Close()
	}

	ticker := time.NewTicker(trimInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			p.workers.trim()
		case <-ctx.Done():
			p.drain()
			return nil
		}
	}
}

func (p *Proxy) drain() {
	p.mu.Lock()
	p.stopped = true
	for _, s := range p.sockets {
		s.retire()
	}
	p.mu.Unlock()

	deadline := time.AfterFunc(p.limits.DrainTimeout, func() { p.cancel(errStopped) })
	p.traffic.Wait()
	deadline.Stop()
	p.cancel(errStopped)

	p.mu.Lock()
	for _, b := range p.backends {
		b.retire()
	}
	p.mu.Unlock()
	p.checks.Wait()
	p.workers.stop()
}
