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
	latest  tenant.Tenant      // is for the caller of update alone
	stop    func()
}

// update must not be called concurrently with itself.
func (l *tenantLoop) update(t tenant.Tenant) {
	select {
	case <-l.updates:
	default:
	}
	l.latest = t
	l.updates <- t
}

// run returns when ctx ends, or the tenant is unenrolled and has no hold left. initial is
// true for a tenant that was there before this prober was, and so gets no initial delay: an
// outage may be under way.
func (l *tenantLoop) run(ctx context.Context, initial bool) {
	for delay := !initial; ctx.Err() == nil; delay = true {
		switch {
		case l.tenant.Inactive != "":
			l.idle(ctx, nil)
		case !delay || l.idle(ctx, time.After(l.prober.cfg.InitialDelay)):
			if l.protect(ctx); l.tenant.Unenrolled() {
				return
			}
		}
	}
}

// idle returns true when until fires or a planned hold or a deleted Secret cannot wait for
// it, and false when the tenant becomes active or inactive, or ctx ends.
func (l *tenantLoop) idle(ctx context.Context, until <-chan time.Time) bool {
	for inactive := l.tenant.Inactive != ""; inactive == (l.tenant.Inactive != ""); {
		if !inactive && (l.tenant.Overrides.Planned(time.Now()) || l.tenant.Unenrolled()) {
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
// cancels pending steps and leaves the dependents as they are. It also returns when
// there is nothing more to do for an unenrolled tenant.
func (l *tenantLoop) protect(ctx context.Context) {
	cfg := l.prober.cfg
	monitor := hold.NewMonitor(l.rules())
	reader := newReader(l.prober.connect, l.prober.reads, cfg.Timeout)
	defer reader.close()
	actuator := newActuator(l.prober.host.Set(l.tenant.NamespacedName, cfg.Dependents, l.report), l.report)
	defer actuator.close(ctx)

	var blindness error
	var secret secretWatch
	interval := l.interval()
	for l.tenant.Inactive == "" {
		now := time.Now()
		monitor.SetOverrides(l.tenant.Overrides)
		verdict := monitor.Decide(now)
		abandonAt := secret.abandonAt(l.tenant, verdict, l.rules(), now)
		if !abandonAt.IsZero() && !now.Before(abandonAt) {
			monitor = hold.NewMonitor(l.rules()) // which knows of no hold
			continue
		}
		leading, leadershipChanged := l.prober.opts.Elector.Leading()

		s := situation{Verdict: verdict, rules: l.rules(), now: now, acting: leading && !l.prober.opts.ObserveOnly, secretGone: l.tenant.SecretGone}
		s.mayHibernate, s.releasedAt = verdict.NoNodes && !l.tenant.Gardener(), l.tenant.Overrides.ReleasedAt
		goal := actuator.next(s)
		if l.tenant.Unenrolled() && !s.Held() && goal.action != actionInspect && goal.action != actionSearch && goal.action != actionRestore {
			return
		}
		l.report.survey(monitor, verdict, s.rules.Grace)
		l.report.verdict(l.tenant, verdict, goal, blindness, leading)
		l.report.checkGrace(s.rules.Grace, verdict)
		l.report.metrics.stopped.set(boolValue(goal.action == actionLeave || goal.action == actionCleanUp && actuator.set.ControllerManagerStopped()))

		if !verdict.Blind {
			blindness = nil
			if latest := verdict.SeenAt.Add(interval); latest.Before(verdict.Next.Read[hold.ReadLeases]) && !verdict.SeenAt.IsZero() {
				verdict.Next.Read[hold.ReadLeases] = latest
			}
		}
		reader.scalingDown = goal.action == actionScaleDown && !goal.keepOnly
		wake := reader.send(ctx, l.tenant, verdict, now)
		for _, at := range []time.Time{abandonAt, actuator.runDue(s)} {
			if at.After(now) && at.Before(wake) {
				wake = at
			}
		}
		actuator.setClient(reader.client, verdict.Blind)
		actuator.start(ctx, goal, s)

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
			} else if a.request == hold.ReadNodes && verdict.Late == 0 {
				// TLS keeps a buffer as large as the largest answer needed. In an outage there is no time for a new handshake.
				reader.disconnect()
			}
		case inspection := <-actuator.finished:
			if actuator.finish(inspection, time.Now()); inspection.Held {
				monitor.Resume(resumeFrom(inspection, verdict))
			} else if goal.action == actionInspect {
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

// secretWatch remembers when a tenant's Secret went.
type secretWatch struct {
	seen      bool
	missingAt time.Time // zero while it is there
}

// abandonAt is when the hold ends for lack of the Secret, or zero.
func (w *secretWatch) abandonAt(t tenant.Tenant, v hold.Verdict, rules hold.Config, now time.Time) time.Time {
	if !t.SecretGone {
		*w = secretWatch{seen: true}
		return time.Time{}
	}
	w.missingAt = cmp.Or(w.missingAt, now)
	return hold.AbandonAt(v, rules, w.missingAt, w.seen)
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
