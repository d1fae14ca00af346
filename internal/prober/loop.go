package prober

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// tenantLoop protects one tenant. Its loop never blocks on a request, so that no
// slow answer delays a decision.
type tenantLoop struct {
	prober  *Prober
	report  *reporter
	tenant  tenant.Tenant
	updates chan tenant.Tenant // holds the latest only
	stop    func()
}

// update must not be called concurrently with itself.
func (l *tenantLoop) update(t tenant.Tenant) {
	select {
	case <-l.updates:
	default:
	}
	l.updates <- t
}

// run returns when ctx ends. initial is true for a tenant that was there before
// this prober was, and so gets no initial delay: an outage may be under way.
func (l *tenantLoop) run(ctx context.Context, initial bool) {
	for delay := !initial; ctx.Err() == nil; delay = true {
		switch {
		case l.tenant.Inactive != "":
			l.idle(ctx, nil)
		case !delay || l.idle(ctx, time.After(l.prober.cfg.InitialDelay)):
			l.protect(ctx)
		}
	}
}

// idle returns true when until fires or a planned hold cannot wait for it, and
// false when the tenant becomes active or inactive, or ctx ends.
func (l *tenantLoop) idle(ctx context.Context, until <-chan time.Time) bool {
	for inactive := l.tenant.Inactive != ""; inactive == (l.tenant.Inactive != ""); {
		if !inactive && l.tenant.Overrides.Planned(time.Now()) {
			return true
		}
		leading, leadershipChanged := l.prober.opts.Elector.Leading()
		l.report.idle(l.tenant, leading)
		select {
		case l.tenant = <-l.updates:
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
func (l *tenantLoop) protect(ctx context.Context) {
	cfg := l.prober.cfg
	monitor := hold.NewMonitor(l.rules())
	reader := newReader(l.prober.connect, cfg.Timeout)
	defer reader.close()
	actuator := newActuator(l.prober.host.Set(l.tenant.NamespacedName, cfg.Dependents, l.report), l.report.gaveWay)
	defer actuator.close()

	var blindness error
	interval := l.interval()
	for l.tenant.Inactive == "" {
		now := time.Now()
		monitor.SetOverrides(l.tenant.Overrides)
		verdict := monitor.Decide(now)
		leading, leadershipChanged := l.prober.opts.Elector.Leading()

		goal := actuator.next(verdict, leading && !l.prober.opts.ObserveOnly)
		l.report.verdict(l.tenant, verdict, goal, blindness, leading)
		l.report.checkGrace(l.rules().Grace, verdict)
		actuator.start(ctx, goal, verdict, l.rules().Grace)

		if !verdict.Blind {
			blindness = nil
			if latest := verdict.SeenAt.Add(interval); latest.Before(verdict.Next.Read[hold.ReadLeases]) && !verdict.SeenAt.IsZero() {
				verdict.Next.Read[hold.ReadLeases] = latest
			}
		}
		wake := reader.send(ctx, l.tenant, verdict, now)

		select {
		case a := <-reader.answers:
			current, final := reader.accept(a)
			if current && a.err != nil {
				l.report.readFailed(a.err)
			}
			if !final {
				break
			}
			if a.err != nil {
				blindness = a.err
				monitor.Fail(a.request, tenant.Failure(a.err), time.Now())
				break
			}
			a.deliver(monitor)
			if a.request == hold.ReadLeases {
				interval = l.interval()
			}
		case inspection := <-actuator.finished:
			if actuator.finish(inspection); inspection.Held {
				monitor.Resume(resumeFrom(inspection, verdict))
			} else if goal == goalInspect {
				monitor.Unrecorded()
			}
		case l.tenant = <-l.updates:
			monitor.Configure(l.rules())
		case <-leadershipChanged:
		case <-time.After(wake.Sub(now)):
		case <-ctx.Done():
			return
		}
	}
}

// resumeFrom returns the start of a hold that was found on the dependents. It counts as
// partial from its start only if it has visibly given way: a start time alone may be
// left over from a hold that dependency-watchdog finished.
func resumeFrom(inspection dependent.Inspection, v hold.Verdict) (since, partialSince time.Time) {
	// dependency-watchdog records no time, and one in the future is from a wrong clock.
	if now := time.Now(); inspection.Since.IsZero() || inspection.Since.After(now) {
		return cmp.Or(v.Since, now), time.Time{}
	}
	if inspection.GaveWay {
		return inspection.Since, inspection.Since
	}
	return inspection.Since, time.Time{}
}

func (l *tenantLoop) rules() hold.Config {
	cfg := l.prober.cfg
	return hold.Config{
		Grace:           cmp.Or(l.tenant.Grace, cfg.Grace),
		FailureFraction: cfg.FailureFraction,
		PartialTimeout:  ptr.Deref(l.tenant.PartialTimeout, cfg.PartialTimeout),
	}
}

// interval returns the longest wait until the next probe, with jitter.
func (l *tenantLoop) interval() time.Duration {
	cfg := l.prober.cfg
	stretched := float64(cfg.Interval) * (1 + cfg.Jitter*rand.Float64())
	return time.Duration(min(stretched, float64(time.Hour))) // a huge jitter would overflow
}
