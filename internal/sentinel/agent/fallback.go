package agent

import (
	"context"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/managedfields"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// For how many periods the parameter may stand still while this agent can read it.
const (
	// goneAfter is for writers that have all died. It outlasts an election, and ends
	// before Kubernetes would mark their nodes.
	goneAfter = 2
	// stuckAfter is for those that answer, and may yet get through by a relay.
	stuckAfter = 6
)

const (
	// readsPerPeriod is about how many agents of a large cluster begin to read in one.
	readsPerPeriod = 200
	maxAgents      = 20_000
	// An agent that has not been told the size of its cluster doubles its guess with each failed read.
	firstGuess, lastGuess = 25, 1200
)

// standstill is a time in which every read of the parameter has shown the same expiry.
type standstill struct {
	expires, since time.Time
}

// watchWriters makes no request while a writer says that it works.
func (a *agent) watchWriters(ctx context.Context) {
	var still standstill
	var checkAt time.Time
	for {
		a.mu.Lock()
		period, agents, workingUntil := a.period, a.agents, a.workingAt.Add(a.period)
		a.mu.Unlock()

		switch now := time.Now(); {
		case now.Before(workingUntil):
			still, checkAt = standstill{}, workingUntil.Add(turn(period, agents))
		case now.Before(checkAt):
		case a.checkParameter(ctx, &still):
			checkAt = time.Now().Add(wait.Jitter(period/4, 0.2))
		default:
			checkAt = time.Now().Add(wait.Jitter(period/2, 0.2) + turn(period, agents))
		}
		if worker.Sleep(ctx, min(period, time.Until(checkAt))) != nil {
			return
		}
	}
}

// turn is a random wait that grows with the cluster. One agent is enough to end a hold, and
// what silences the writers is often an API server that could not take a request from all.
func turn(period time.Duration, agents int) time.Duration {
	return time.Duration(rand.Float64() * float64(period) * float64(agents) / readsPerPeriod)
}

// plausible bounds a count that sets how long the agent waits.
func plausible(agents int) int { return min(max(agents, 0), maxAgents) }

// checkParameter reports whether the parameter may be standing still, and must be read again soon.
func (a *agent) checkParameter(ctx context.Context, still *standstill) bool {
	period := a.currentPeriod()
	bounded, cancel := context.WithTimeout(ctx, period/2)
	defer cancel()
	account, err := a.api.getParameter(bounded)
	if err != nil {
		if !apierrors.IsNotFound(err) && ctx.Err() == nil {
			a.api.logErrors.Do(func() { a.log.Error(err, "Cannot read the policy's parameter") })
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.connectedAt.IsZero() {
			a.agents = min(max(2*a.agents, firstGuess), lastGuess)
		}
		*still = standstill{}
		return false
	}

	p, now := wire.ReadParameter(account), time.Now()
	a.mu.Lock()
	isNew := a.connectedAt.IsZero()
	a.period, a.agents, a.connectedAt = p.Period, plausible(p.Agents), now
	a.followWriters(ctx, p.Writers, now)
	a.reportToAll()
	unanswered := now.Sub(a.answeredAt)
	a.mu.Unlock()
	if moved := !p.Expires.Equal(still.expires); moved || p.Expires.IsZero() {
		first := still.since.IsZero()
		*still = standstill{p.Expires, now}
		// The first node to join after all have died need not watch for as long. One period
		// is all that rests on its clock.
		if written := managedfields.WriteTime(account.ManagedFields, wire.ExpiresAnnotation); isNew && !written.IsZero() && now.Sub(written) > goneAfter*p.Period {
			still.since = now.Add(-p.Period)
		}
		return first && !p.Expires.IsZero()
	}

	a.offerRelays(ctx)
	if stood := now.Sub(still.since); min(stood, unanswered) >= goneAfter*p.Period || stood >= stuckAfter*p.Period {
		if err := a.endHold(bounded, account); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			a.log.Error(err, "No writer works, and the hold cannot be ended")
		}
		*still = standstill{}
		return false
	}
	return true
}

// endHold leaves every node to Kubernetes, since nobody is left to let the dead ones go.
//
// That is not for an agent on the control plane to do. To it, workers that are cut off from
// the control plane look dead, and no pod could move to its node in their place.
func (a *agent) endHold(ctx context.Context, parameter *corev1.ServiceAccount) error {
	node, err := a.api.getNode(ctx, a.Node)
	if err != nil {
		return err
	}
	if n := hold.ReadNode(node); !n.Worker && !n.Workload {
		return nil
	}
	if err := a.api.deleteParameter(ctx, parameter); err != nil {
		return err
	}
	a.log.Info("No writer works. Deleted the policy's parameter, so that Kubernetes marks silent nodes as usual")
	return nil
}
