package prober

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// leaseReadsPerGrace is how often a run reads the controller manager's Lease, until
// that is taken. The run can be one such interval shorter than its limit.
const leaseReadsPerGrace = 20

var errBlind = errors.New("the tenant cannot be read")

// runTimer times one short run by what the tenant shows. It implements [dependent.RunTimer].
type runTimer struct {
	// client returns nil while the tenant is blind.
	client func() tenantClient
	grace  time.Duration
	since  time.Time // of the hold
	report func(running bool)

	started atomic.Pointer[time.Time] // nil until the controller manager is scaled up
	renewed time.Time                 // of its Lease before that, or zero if that tells nothing
}

// AwaitStart waits for a pending certificate request. Where none can be listed, one may be there.
func (r *runTimer) AwaitStart(ctx context.Context) {
	for {
		pending, err := ask(ctx, r, r.grace/4, tenantClient.CertificatePending)
		if pending || err != nil || worker.Sleep(ctx, r.grace/2) != nil {
			break
		}
	}
	// A Lease that had lapsed before the hold is not this controller manager's. It may
	// run without an election, and its grace would then begin unseen.
	renewed, err := ask(ctx, r, r.grace/4, tenantClient.ControllerManagerRenewal)
	if err == nil && renewed.After(r.since.Add(-r.grace)) {
		r.renewed = renewed
	}
}

// AwaitEnd puts the end off for as long as the Lease is seen to be as it was.
func (r *runTimer) AwaitEnd(ctx context.Context, started time.Time) {
	r.started.Store(&started)
	r.report(true)
	defer r.report(false)

	var notLeadingAt time.Time
	left := func() time.Duration { return time.Until(hold.ShortRunEnd(started, notLeadingAt, r.grace)) }
	if !r.renewed.IsZero() {
		notLeadingAt = started
		for left() > 0 && worker.Sleep(ctx, min(left(), r.grace/leaseReadsPerGrace)) == nil {
			sent := time.Now()
			if renewed, err := ask(ctx, r, left(), tenantClient.ControllerManagerRenewal); err != nil {
				continue
			} else if !renewed.Equal(r.renewed) {
				break
			}
			notLeadingAt = sent
		}
	}
	_ = worker.Sleep(ctx, left())
}

func ask[T bool | time.Time](ctx context.Context, r *runTimer, timeout time.Duration, request func(tenantClient, context.Context) (T, error)) (answer T, err error) {
	client := r.client()
	if client == nil {
		return answer, errBlind
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return request(client, ctx)
}
