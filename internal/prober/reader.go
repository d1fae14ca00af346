package prober

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// tenantClient is what the reader needs of a [tenant.Client].
type tenantClient interface {
	ListLeases(context.Context) (hold.LeaseList, error)
	ListNodes(context.Context, tenant.Tenant) (hold.NodeList, error)
	Ping(context.Context) (hold.Exchange, error)
	CertificatePending(context.Context) (bool, error)
	ControllerManagerRenewal(context.Context) (time.Time, error)
	Close()
}

type connector func(tenant.Access) (tenantClient, error)

// reader makes the requests that a verdict's schedule asks for.
//
// A request that hangs must not delay the verdict, and one that is merely slow must
// get its whole timeout. So an overdue request is not cancelled: another
// attempt joins it, on a connection of its own, and the first answer wins. A
// single error is retried too, since blindness costs a whole renewal period.
type reader struct {
	connect connector
	queue   readQueue
	created time.Time
	timeout time.Duration
	answers chan answer
	rounds  [hold.Requests]*round // nil unless a request is in flight
	took    [hold.Requests]time.Duration
	// notBefore is what the tenant has asked for with Retry-After, cut to patience.
	notBefore [hold.Requests]time.Time
	patience  time.Duration
	// scalingDown means that this replica goes on with that, whatever it reads or fails to read.
	scalingDown bool

	access    tenant.Access
	client    tenantClient
	clientErr error

	attempts sync.WaitGroup
}

// round is all the attempts at one request.
type round struct {
	ctx        context.Context
	cancel     context.CancelFunc
	hedgeDelay time.Duration
	attemptAt  time.Time   // when the next attempt joins
	pending    int         // attempts that have not answered
	queued     atomic.Bool // one waits for its turn, which another would not speed up
	failed     bool        // one has, with an error
}

type answer struct {
	round   *round
	request hold.Request
	took    time.Duration
	deliver func(*hold.Monitor) // unless there is an error
	err     error
}

func newReader(connect connector, queue readQueue, timeout time.Duration) *reader {
	return &reader{connect: connect, queue: queue, created: time.Now(), timeout: timeout, answers: make(chan answer)}
}

// send starts the attempts that are due, and returns when to call it again.
func (r *reader) send(ctx context.Context, t tenant.Tenant, v hold.Verdict, now time.Time) time.Time {
	r.reconnect(t.Access)
	// A verdict is due a quarter of a renewal before the deadline. A blind tenant has none to miss,
	// but must be found to be back before its kubelets have had their renewal to reconnect.
	if r.patience = v.Renewal / 4; v.Blind {
		r.patience = v.Renewal
	}
	if !v.Blind && !v.SeenAt.IsZero() {
		if v.Late == 0 && !v.Held() {
			v.Next = align(v.Next, v.Renewal)
		}
		v.Next = mergePing(v.Next, v.Renewal)
	}
	wake := v.Next.Decide
	for request := range hold.Requests {
		due := v.Next.Read[request]
		if !due.IsZero() && due.Before(r.notBefore[request]) {
			due = r.notBefore[request]
		}
		if r.rounds[request] == nil && !due.IsZero() && !due.After(now) {
			next := &round{attemptAt: now, hedgeDelay: max(v.Renewal/4, 2*r.took[request])}
			next.ctx, next.cancel = context.WithCancel(ctx)
			r.rounds[request] = next
		}
		if open := r.rounds[request]; open != nil {
			switch {
			case open.attemptAt.After(now):
			case r.notBefore[request].After(now):
				open.attemptAt = r.notBefore[request]
			case open.queued.Load(), r.scalingDown && r.queue.yields(v, now), request == hold.ReadPing && r.listQueued():
				open.attemptAt = now.Add(open.hedgeDelay)
			default:
				r.attempt(open, request, t, r.priority(v, open.pending == 0, now))
				open.attemptAt = now.Add(open.hedgeDelay)
				open.hedgeDelay *= 2
				open.pending++
			}
			due = open.attemptAt
		}
		if wake.IsZero() || !due.IsZero() && due.Before(wake) {
			wake = due
		}
	}
	return wake
}

// align moves the requests of a tenant at rest to moments that all tenants share, since waking the
// process costs more than a request. A ping that came later would bring blindness nearer, and a list
// that came sooner could just miss a meltdown.
func align(next hold.Schedule, renewal time.Duration) hold.Schedule {
	step := renewal / 20
	down := func(t time.Time) time.Time { return t.Add(-t.Sub(t.Truncate(step))) } // Truncate drops the monotonic clock.
	next.Read[hold.ReadPing] = down(next.Read[hold.ReadPing])
	next.Read[hold.ReadLeases] = down(next.Read[hold.ReadLeases].Add(step - 1))
	return next
}

// listQueued reports whether a lease list waits for its turn. A ping would get its own no sooner.
func (r *reader) listQueued() bool {
	list := r.rounds[hold.ReadLeases]
	return list != nil && list.queued.Load()
}

// mergePing lets a lease list stand in for a ping that is due at about the same time. That saves a
// request, and the second connection that the two would need. The ping still goes if the list is slow.
func mergePing(next hold.Schedule, renewal time.Duration) hold.Schedule {
	ping, list := &next.Read[hold.ReadPing], &next.Read[hold.ReadLeases]
	// Lists are a tenth of a renewal apart at least, so one that is barely early would put off the next.
	if gap := list.Sub(*ping); gap > renewal/10 && gap <= renewal/4 {
		*list = *ping
	}
	if list.Sub(*ping).Abs() <= renewal/10 {
		*ping = list.Add(renewal / 10)
	}
	return next
}

// reconnect picks up a rotated token or certificate. Attempts in flight end on
// the old client.
func (r *reader) reconnect(access tenant.Access) {
	if access == r.access && (r.client != nil || r.clientErr != nil) {
		return
	}
	r.disconnect()
	r.access = access
	if r.client, r.clientErr = r.connect(access); r.clientErr != nil {
		r.client = nil
	}
}

func (r *reader) attempt(open *round, request hold.Request, t tenant.Tenant, priority throttle.Priority) {
	open.queued.Store(r.clientErr == nil)
	client, a := r.client, answer{round: open, request: request, err: r.clientErr}
	r.attempts.Go(func() {
		if a.err == nil {
			done, err := r.queue.Admit(open.ctx, priority, nil)
			if err != nil {
				return
			}
			open.queued.Store(false)
			began := time.Now()
			ctx, cancel := context.WithTimeout(open.ctx, r.timeout)
			defer cancel()
			a.deliver, a.err = read(ctx, client, request, t)
			a.took = time.Since(began)
			done()
		}
		select {
		case r.answers <- a:
		case <-open.ctx.Done():
		}
	})
}

func read(ctx context.Context, client tenantClient, request hold.Request, t tenant.Tenant) (func(*hold.Monitor), error) {
	switch request {
	case hold.ReadLeases:
		leases, err := client.ListLeases(ctx)
		return func(m *hold.Monitor) { m.ObserveLeases(leases) }, err
	case hold.ReadNodes:
		nodes, err := client.ListNodes(ctx, t)
		return func(m *hold.Monitor) { m.ObserveNodes(nodes) }, err
	default:
		exchange, err := client.Ping(ctx)
		return func(m *hold.Monitor) { m.Ping(exchange) }, err
	}
}

// accept reports whether a belongs to a round that is still open, and whether it
// ends that round.
func (r *reader) accept(a answer) (open, final bool) {
	if a.round != r.rounds[a.request] {
		return false, false
	}
	a.round.pending--
	if wait := tenant.RetryAfter(a.err); wait > 0 {
		r.notBefore[a.request] = time.Now().Add(min(wait, r.patience))
	}
	switch {
	case a.err == nil:
		r.took[a.request] = a.took
	case a.took >= r.timeout:
	case a.round.pending > 0:
		a.round.failed = true
		return true, false
	case !a.round.failed:
		a.round.failed, a.round.attemptAt = true, time.Time{}
		return true, false
	}
	a.round.cancel()
	r.rounds[a.request] = nil
	return true, true
}

func (r *reader) close() {
	for _, open := range r.rounds {
		if open != nil {
			open.cancel()
		}
	}
	r.attempts.Wait()
	r.disconnect()
}

// disconnect closes the idle connections.
func (r *reader) disconnect() {
	if r.client != nil {
		r.client.Close()
	}
}
