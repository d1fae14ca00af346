package prober

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// guard protects one tenant. Its loop never blocks on a request, so that no
// slow answer delays a decision.
type guard struct {
	prober  *Prober
	report  *reporter
	tenant  tenant.Tenant
	updates chan tenant.Tenant // holds the latest only
}

func newGuard(p *Prober, log logr.Logger, t tenant.Tenant) *guard {
	return &guard{prober: p, report: newReporter(p, log, t), tenant: t, updates: make(chan tenant.Tenant, 1)}
}

// update must not be called concurrently with itself.
func (g *guard) update(t tenant.Tenant) {
	select {
	case <-g.updates:
	default:
	}
	g.updates <- t
}

// run returns when ctx ends. existing is true for a tenant that was there before
// this prober was, and so gets no initial delay: an outage may be under way.
func (g *guard) run(ctx context.Context, existing bool) {
	for delay := !existing; ctx.Err() == nil; delay = true {
		switch {
		case g.tenant.Inactive != "":
			g.idle(ctx, nil)
		case !delay || g.idle(ctx, time.After(g.prober.cfg.InitialDelay)):
			g.protect(ctx)
		}
	}
}

// idle returns true when until fires or a planned hold cannot wait for it, and
// false when the tenant becomes active or inactive, or ctx ends.
func (g *guard) idle(ctx context.Context, until <-chan time.Time) bool {
	for inactive := g.tenant.Inactive != ""; inactive == (g.tenant.Inactive != ""); {
		if !inactive && g.tenant.Overrides.Planned(time.Now()) {
			return true
		}
		leading, leadershipChanged := g.prober.opts.Elector.Leading()
		g.report.idle(g.tenant, leading)
		select {
		case g.tenant = <-g.updates:
		case <-leadershipChanged:
		case <-until:
			return true
		case <-ctx.Done():
			return false
		}
	}
	return false
}

// protect returns when the tenant becomes inactive, or ctx ends. Either way it
// cancels pending steps and leaves the dependents as they are.
func (g *guard) protect(ctx context.Context) {
	cfg := g.prober.cfg
	monitor := hold.NewMonitor(g.rules())
	reader := newReader(cfg.Timeout)
	defer reader.close()
	keeper := newKeeper(g.prober.host.Set(g.tenant.NamespacedName, cfg.Dependents, g.report), g.report.gaveWay)
	defer keeper.close()

	var blindness error
	interval := g.interval()
	for g.tenant.Inactive == "" {
		now := time.Now()
		monitor.SetOverrides(g.tenant.Overrides)
		verdict := monitor.Decide(now)
		leading, leadershipChanged := g.prober.opts.Elector.Leading()

		goal := keeper.next(verdict, leading && !g.prober.opts.ObserveOnly)
		g.report.verdict(g.tenant, verdict, goal, blindness, leading)
		g.report.checkGrace(g.rules().Grace, verdict)
		keeper.pursue(ctx, goal, verdict, g.rules().Grace)

		if !verdict.Blind {
			blindness = nil
			if latest := verdict.SeenAt.Add(interval); latest.Before(verdict.Next.Read[hold.ReadLeases]) && !verdict.SeenAt.IsZero() {
				verdict.Next.Read[hold.ReadLeases] = latest
			}
		}
		wake := reader.send(ctx, g.tenant, verdict, now)

		select {
		case a := <-reader.answers:
			current, final := reader.accept(a)
			if current && a.err != nil {
				g.report.readFailed(a.err)
			}
			if !final {
				break
			}
			if a.err != nil {
				blindness = a.err
				monitor.Fail(a.request, time.Now())
				break
			}
			a.deliver(monitor)
			if a.request == hold.ReadLeases {
				interval = g.interval()
			}
		case finding := <-keeper.finished:
			if keeper.finish(finding); finding.Held {
				monitor.Resume(resumeFrom(finding, verdict))
			} else if goal == goalInspect {
				monitor.Unrecorded()
			}
		case g.tenant = <-g.updates:
			monitor.Configure(g.rules())
		case <-leadershipChanged:
		case <-time.After(wake.Sub(now)):
		case <-ctx.Done():
			return
		}
	}
}

// resumeFrom dates a hold that was found on the dependents. Only one that shows
// it has given way is taken to have been partial all along: a date alone may be
// left over from a hold that dependency-watchdog finished.
func resumeFrom(finding dependent.Finding, v hold.Verdict) (since, partialSince time.Time) {
	// dependency-watchdog records no time, and one in the future is from a wrong clock.
	if now := time.Now(); finding.Since.IsZero() || finding.Since.After(now) {
		return cmp.Or(v.Since, now), time.Time{}
	}
	if finding.GaveWay {
		return finding.Since, finding.Since
	}
	return finding.Since, time.Time{}
}

func (g *guard) rules() hold.Config {
	cfg := g.prober.cfg
	return hold.Config{
		Grace:           cmp.Or(g.tenant.Grace, cfg.Grace),
		FailureFraction: cfg.FailureFraction,
		PartialTimeout:  ptr.Deref(g.tenant.PartialTimeout, cfg.PartialTimeout),
		CountMarked:     g.tenant.Gardener(),
	}
}

// interval draws the longest wait until the next look.
func (g *guard) interval() time.Duration {
	cfg := g.prober.cfg
	stretched := float64(cfg.Interval) * (1 + cfg.Jitter*rand.Float64())
	return time.Duration(min(stretched, float64(time.Hour))) // a huge jitter would overflow
}
