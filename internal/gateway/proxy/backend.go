package proxy

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/balance"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/health"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/upstream"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// connectBudget is how many connect timeouts one request may spend on finding an endpoint.
const connectBudget = 3

var errNoEndpoint = errors.New("no healthy endpoint")

// backend lives for as long as tables name it. Requests read its current endpoints rather than their table's, so
// that none is sent to an endpoint that has left meanwhile.
type backend struct {
	proxy       *Proxy
	id          table.BackendID
	current     atomic.Pointer[endpointSet]
	retryBudget retryBudget
	ejecting    sync.Mutex // lets one endpoint at a time count the others

	connectFailures, ejections, retries atomic.Uint64

	// known also holds the endpoints that are on a draining timeout, in case they come back. The proxy's lock guards it.
	known map[netip.AddrPort]*endpoint
}

// endpointSet is a backend as one table describes it.
type endpointSet struct {
	spec      *table.Backend
	endpoints []*endpoint
	picker    *balance.Picker
}

func newBackend(p *Proxy, id table.BackendID) *backend {
	b := &backend{proxy: p, id: id, known: map[netip.AddrPort]*endpoint{}}
	b.current.Store(&endpointSet{spec: &table.Backend{}, picker: balance.NewPicker(nil)})
	return b
}

func (b *backend) policy() *table.Policy { return &b.current.Load().spec.Policy }

func (b *backend) update(spec *table.Backend) {
	previous := b.current.Load()
	if previous.spec == spec {
		return
	}
	next := &endpointSet{spec: spec, picker: previous.picker, endpoints: make([]*endpoint, len(spec.Endpoints))}
	addresses := make([]netip.AddrPort, len(spec.Endpoints))
	listed := make(map[*endpoint]bool, len(spec.Endpoints))
	for i, listing := range spec.Endpoints {
		address := listing.Address
		addresses[i] = address
		e := b.known[address]
		if e == nil || !e.cancelDrain() {
			e = newEndpoint(b, address)
			b.known[address] = e
		}
		e.configure(spec, listing)
		next.endpoints[i], listed[e] = e, true
	}
	if !slices.Equal(previous.spec.Endpoints, spec.Endpoints) {
		next.picker = balance.NewPicker(addresses)
	}
	b.current.Store(next)

	for address, e := range b.known {
		if !listed[e] && !e.retire(spec.Policy.DrainTimeout) {
			delete(b.known, address)
		}
	}
}

// retire is for a backend that no route names any more. Its endpoints have not been removed, so their open requests
// finish whatever the policy says, and a request that was routed just before can still use them.
func (b *backend) retire() {
	for _, e := range b.known {
		e.retire(nil)
		if b.proxy.stopped {
			e.cancelDrain()
			e.cancel(errStopped)
		}
	}
}

// attempt calls use with one endpoint after another, for as long as it fails with upstream.ErrUnreachable. It returns
// the endpoint that was tried last. failed, unless it is nil, has failed the same request before.
func (b *backend) attempt(ctx context.Context, pin affinity, failed *endpoint, use func(*endpoint) error) (*endpoint, error) {
	var (
		unreachable []*endpoint
		giveUp      time.Time
		last        = failed
		err         = errNoEndpoint
	)
	if pin.pinned {
		failed = nil // One broken connection is no reason to lose a session.
	}
	for {
		e := b.current.Load().pick(pin, failed, unreachable)
		if e == nil {
			return last, err
		}
		e.waiting.Add(1)
		last, err = e, use(e)
		e.waiting.Add(-1)
		if err == nil || !errors.Is(err, upstream.ErrUnreachable) || ctx.Err() != nil {
			return last, err
		}
		if unreachable = append(unreachable, e); len(unreachable) == 1 {
			giveUp = time.Now().Add((connectBudget - 1) * b.proxy.limits.ConnectTimeout)
		} else if time.Now().After(giveUp) {
			return last, err
		}
	}
}

// pick prefers endpoints that are known to work. One that is yet to pass a check, has just failed, or is ejected, is
// still better than an error.
func (r *endpointSet) pick(pin affinity, failed *endpoint, unreachable []*endpoint) *endpoint {
	for _, acceptable := range [...]func(*endpoint) bool{
		func(e *endpoint) bool { return e.state() == health.Healthy && !e.ejected() && e != failed },
		func(e *endpoint) bool { return e.state() != health.Unhealthy && !e.ejected() && e != failed },
		func(e *endpoint) bool { return e.state() != health.Unhealthy && !e.ejected() },
		func(e *endpoint) bool { return e.state() != health.Unhealthy },
	} {
		eligible := func(i int) bool { return acceptable(r.endpoints[i]) && !slices.Contains(unreachable, r.endpoints[i]) }
		var (
			i  int
			ok bool
		)
		if pin.pinned {
			i, ok = r.picker.For(pin.key, eligible)
		} else {
			i, ok = r.picker.LeastLoaded(eligible, func(i int) int32 { return r.endpoints[i].waiting.Load() })
		}
		if ok {
			return r.endpoints[i]
		}
	}
	return nil
}
