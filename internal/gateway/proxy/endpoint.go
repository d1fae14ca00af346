package proxy

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/health"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/upstream"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

var errDrained = errors.New("the endpoint was removed, and its draining timeout has passed")

// endpoint is one address of a backend.
type endpoint struct {
	backend *backend
	address netip.AddrPort
	// ctx ends at a draining timeout, which closes whatever is open.
	ctx    context.Context
	cancel context.CancelCauseFunc

	pool   atomic.Pointer[upstream.Pool]
	health atomic.Pointer[atomic.Int32] // a health.State; nil without a health check
	standing
	// waiting counts the requests that have no response yet. How long a client then takes to read is not the pod's doing.
	waiting atomic.Int32

	// The proxy's lock guards the rest.
	tls           *table.BackendTLS
	check         table.HealthCheck
	proxyProtocol byte               // of the checker
	stopCheck     context.CancelFunc // nil unless a checker runs
	retired       bool
	deadline      *time.Timer // of draining
}

func newEndpoint(b *backend, address netip.AddrPort) *endpoint {
	e := &endpoint{backend: b, address: address}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	return e
}

func (e *endpoint) logger() logr.Logger {
	return e.backend.proxy.log.WithValues("backend", e.backend.id.Name, "endpoint", e.address.String())
}

// configure keeps the connections and the health checker, unless what they depend on has changed.
func (e *endpoint) configure(spec *table.Backend, listing table.Endpoint) {
	p := e.backend.proxy
	if old := e.pool.Load(); old == nil || e.retired || !sameBackendTLS(e.tls, spec.TLS) {
		e.pool.Store(upstream.NewPool(e.ctx, upstream.Config{
			Address:        e.address.String(),
			Dial:           p.dial,
			TLS:            backendTLSConfig(spec.TLS),
			ConnectTimeout: p.limits.ConnectTimeout,
			Go:             p.spawn,
			Silent:         e.silent,
			Unreachable:    e.unreachable,
		}))
		if old != nil {
			old.Retire()
		}
	}
	e.tls, e.retired = spec.TLS, false

	check := healthCheck(spec, listing)
	switch {
	case check == nil:
		e.stopChecking()
		e.health.Store(nil)
	case e.stopCheck == nil || e.check != *check || e.proxyProtocol != spec.ProxyProtocol:
		e.stopChecking()
		e.check, e.proxyProtocol = *check, spec.ProxyProtocol
		e.startChecking()
	}
}

// nodeUnknownCheck stands in for the readiness probe, whose results a silent node cannot report.
var nodeUnknownCheck = table.HealthCheck{Protocol: table.CheckTCP, Interval: 2 * time.Second, Timeout: time.Second, HealthyThreshold: 1, UnhealthyThreshold: 2}

func healthCheck(spec *table.Backend, listing table.Endpoint) *table.HealthCheck {
	check := spec.Policy.HealthCheck
	switch {
	case check == nil && listing.NodeUnknown:
		return &nodeUnknownCheck
	case check != nil && listing.CheckPort != 0:
		check = new(*check)
		check.Port = listing.CheckPort
	}
	return check
}

// startChecking gives the checker a state of its own, so that its predecessor, which may still be ending, cannot
// overwrite it.
func (e *endpoint) startChecking() {
	state := health.Unknown
	if e.health.Load() != nil {
		state = e.state()
	}
	current := new(atomic.Int32)
	current.Store(int32(state))
	e.health.Store(current)

	p := e.backend.proxy
	checker := health.Checker{Check: e.check, Endpoint: e.address, Dial: p.dial.WithPreface(ownPreface(e.proxyProtocol))}
	ctx, cancel := context.WithCancel(e.ctx)
	e.stopCheck = cancel
	p.checks.Go(func() {
		checker.Run(ctx, state, func(state health.State, cause error) {
			current.Store(int32(state))
			if cause != nil {
				e.logger().Info("Endpoint is unhealthy", "cause", cause.Error())
			} else {
				e.logger().Info("Endpoint is healthy")
			}
		})
	})
}

func (e *endpoint) stopChecking() {
	if e.stopCheck != nil {
		e.stopCheck()
		e.stopCheck = nil
	}
}

func (e *endpoint) state() health.State {
	if current := e.health.Load(); current != nil {
		return health.State(current.Load())
	}
	return health.Healthy
}

// retire lets what is open finish, within timeout if there is one. It reports whether a timeout is running.
func (e *endpoint) retire(timeout *time.Duration) (pending bool) {
	if !e.retired {
		e.retired = true
		e.stopChecking()
		e.pool.Load().Retire()
		if timeout != nil {
			e.deadline = time.AfterFunc(*timeout, func() { e.cancel(errDrained) })
		}
	}
	return e.deadline != nil && e.ctx.Err() == nil
}

// cancelDrain stops a draining timeout, and reports whether that was in time.
func (e *endpoint) cancelDrain() bool {
	if e.deadline != nil && !e.deadline.Stop() {
		return false
	}
	e.deadline = nil
	return true
}
