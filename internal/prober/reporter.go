package prober

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/kube/events"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// readErrorInterval limits the lines about errors that differ every time, as
// those with a port number do.
const readErrorInterval = 30 * time.Second

// reporter is the one place where what happens to a tenant becomes a metric, a
// log line and an Event.
type reporter struct {
	log         logr.Logger
	metrics     *tenantMetrics
	events      *events.Writer
	publisher   *statusPublisher
	history     history
	observeOnly bool

	mu         sync.Mutex // the dependents report from goroutines of their own
	tenant     tenant.Tenant
	leading    bool
	logged     state
	enteredAt  time.Time // when that state began
	announced  state
	entry      status.Tenant // as last published
	held       bool
	ignored    string            // the settings last warned of
	shortGrace time.Duration     // likewise
	failures   map[string]string // by reason and workload, the last failure in this state

	verification verification

	late  *incident.Summary // nil while no node is
	grace time.Duration

	restoring      bool
	restoreFailure string // the last, until the restoring is done

	readError   string // the last that was logged
	readErrorAt time.Time

	verdictAt  time.Time        // when a verdict last called for scaling down
	scaledDown sets.Set[string] // since then
}

func newReporter(p *Prober, log logr.Logger, t tenant.Tenant) *reporter {
	return &reporter{
		log:         log.WithValues("tenant", t.Name, "namespace", t.Namespace),
		metrics:     p.metrics.forTenant(t.NamespacedName),
		events:      p.events,
		publisher:   p.publisher,
		history:     p.history,
		observeOnly: p.opts.ObserveOnly,
		failures:    map[string]string{},
		scaledDown:  sets.New[string](),
	}
}

// idle reports a tenant that is not being probed.
func (r *reporter) idle(t tenant.Tenant, leading bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.describe(t, leading)

	s, message := stateWaiting, "the tenant is new or just woken; waiting for the initial delay"
	if t.Inactive != "" {
		s, message = stateInactive, "the tenant is left alone: "+t.Inactive
		if r.held {
			message += "; the hold has ended, and nothing is scaled"
		}
	}
	r.setHeld(false)
	r.verify(hold.Verdict{}, goal{})
	r.restoring = false
	r.setRestoreFailure("")
	r.metrics.late.set(0)
	r.metrics.counted.set(0)
	r.metrics.marked.set(0)
	r.metrics.stopped.set(0)
	r.metrics.planned.set(0)
	r.enter(s, message, hold.Verdict{})
	r.publish(s, hold.Verdict{}, "")
}

// verdict reports a tenant that is being probed. blindness is the last error in that.
func (r *reporter) verdict(t tenant.Tenant, v hold.Verdict, g goal, blindness error, leading bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.describe(t, leading)

	r.metrics.late.set(float64(v.Late))
	r.metrics.counted.set(float64(v.Counted))
	r.metrics.marked.set(float64(v.Marked))
	r.metrics.planned.set(boolValue(v.Planned))
	if !v.SeenAt.IsZero() && (!v.Blind || v.Reconnecting) {
		r.metrics.lastProbe.set(float64(v.SeenAt.UnixMilli()) / 1000)
	}
	s := stateOf(v, g.action)
	if s == stateHolding && (!r.held || r.logged == stateGaveWay) || v.Held() && !r.held {
		r.verdictAt, r.scaledDown = time.Now(), sets.New[string]()
	}
	r.setHeld(v.Held())
	r.setGoal(g)
	r.verify(v, g)

	// Until the dependents have been inspected, a healthy tenant may yet turn
	// out to be under a hold.
	if g.action != actionInspect || r.logged == (state{}) && s == stateWaiting {
		message := explain(s, v, t, blindness)
		r.enter(s, message, v)
		r.publish(s, v, message)
	}
}

// publish brings the tenant's entry in the status report up to date.
func (r *reporter) publish(s state, v hold.Verdict, message string) {
	entry := status.Tenant{
		Namespace: r.tenant.Namespace, Name: r.tenant.Name,
		State: s.label, Since: r.enteredAt.Unix(), Late: v.Late, Counted: v.Counted, Marked: v.Marked, ShortRun: r.entry.ShortRun,
		Held: v.Held(), Restoring: r.restoring, Failure: r.restoreFailure, Overrides: r.tenant.Overrides,
		TooLate: r.entry.TooLate, StillRunning: r.entry.StillRunning,
	}
	if v.Counted > 0 || v.Marked > 0 {
		entry.Renewal = v.Renewal
	}
	if s == stateBlind {
		entry.Blindness = message
	} else if v.Held() {
		entry.Since = v.Since.Unix() // which a new leader has from the dependents
	}
	entry.LateNodes = r.record(s, v)
	r.entry = entry
	r.publisher.set(r.tenant.NamespacedName, entry)
}

// setGoal clears the restore failure, unless the restore is only interrupted.
func (r *reporter) setGoal(g goal) {
	r.restoring = g.action == actionRestore || g.action == actionSettle
	if g.action == actionScaleDown && !g.keepOnly || g.action == actionCleanUp || !r.leading {
		r.setRestoreFailure("")
	}
}

// shortRun reports the start of a short run, and its end.
func (r *reporter) shortRun(running bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.metrics.shortRun.set(boolValue(running))
	r.entry.ShortRun = running
	r.publisher.set(r.tenant.NamespacedName, r.entry)
	if !running {
		r.log.Info("A short run has ended")
		return
	}
	r.metrics.shortRuns.inc()
	r.log.Info("A short run has begun")
	r.event(corev1.EventTypeNormal, "ShortRun", "the controller manager runs for less than a grace period, to sign certificates; the hold stands")
}

// restoredPart clears the restore failure once a hold that gives way or settles has restored its part.
func (r *reporter) restoredPart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setRestoreFailure("")
}

func (r *reporter) setRestoreFailure(failure string) {
	r.restoreFailure = failure
	r.metrics.failing.set(boolValue(failure != ""))
}

func (r *reporter) describe(t tenant.Tenant, leading bool) {
	if leading && !r.leading { // a standby's warnings had no Event
		r.ignored, r.shortGrace = "", 0
	}
	r.credentials(t.Access)
	r.tenant, r.leading = t, leading
	err := errors.Join(t.Ignored...)
	if err == nil {
		r.ignored = ""
	} else if err.Error() != r.ignored {
		r.ignored = err.Error()
		for _, err := range t.Ignored {
			r.warn("SettingIgnored", err)
		}
	}
}

// checkGrace warns if the tenant's grace is too short for how often its kubelets renew.
func (r *reporter) checkGrace(grace time.Duration, v hold.Verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := graceSuffices(grace, v.Renewal); err != nil && v.Counted > 0 && grace != r.shortGrace {
		r.shortGrace = grace
		r.warn("GraceTooShort", fmt.Errorf("a grace of %w", err))
	}
}

func (r *reporter) warn(reason string, err error) {
	r.metrics.settingErrors.inc()
	r.log.Error(err, "A setting has a problem", "reason", reason)
	r.event(corev1.EventTypeWarning, reason, err.Error())
}

func (r *reporter) setHeld(held bool) {
	if held && !r.held {
		r.metrics.holds.inc()
	}
	r.held = held
	r.metrics.held.set(boolValue(held))
}

func (r *reporter) enter(s state, message string, v hold.Verdict) {
	first := r.logged == state{}
	if s != r.logged {
		r.metrics.state.Store(new(s))
		r.log.Info("Tenant changed state", "state", s.label, "previous", r.logged.label,
			"late", v.Late, "counted", v.Counted, "detail", r.qualify(message), "leader", r.leading)
		r.logged, r.enteredAt = s, time.Now()
		clear(r.failures)
	}

	// A standby does not count a state as announced unless it is quiet. On taking over
	// it then writes the Event, in case the last leader died before it could.
	if s != r.announced && (r.leading || s.quiet) {
		r.announced = s
		if !first || !s.quiet {
			r.event(s.eventType, s.reason, message)
		}
	}
}

func (r *reporter) event(eventType, reason, message string) {
	if !r.leading {
		return
	}
	if r.observeOnly {
		reason = "Observed" + reason
	}
	text := func(name string) string { return fmt.Sprintf("Tenant %s: %.1000s", name, r.qualify(message)) }
	e := events.Event{About: r.tenant.Secret, Type: eventType, Reason: reason, Message: text(r.tenant.Name)}
	if r.tenant.Name != r.tenant.Namespace {
		e.LeaseMessage = text(r.tenant.String())
	}
	r.events.Send(e)
}

func (r *reporter) qualify(message string) string {
	switch {
	case r.observeOnly:
		return message + " (observing only: nothing is scaled)"
	case !r.leading:
		return message + " (standing by: only the leader scales)"
	default:
		return message
	}
}

// readFailed also logs errors that change no state: whoever is repairing a
// kubeconfig needs to see what is wrong now.
func (r *reporter) readFailed(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.metrics.readErrors.inc()
	if r.logged == stateBlind && err.Error() == r.readError || time.Since(r.readErrorAt) < readErrorInterval {
		return
	}
	r.readError, r.readErrorAt = err.Error(), time.Now()
	r.log.Info("A request to the tenant failed", "detail", err.Error())
}

// Scaled implements [dependent.Observer].
func (r *reporter) Scaled(workload string, from, to int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log.Info("Scaled a dependent", "dependent", workload, "from", from, "to", to)
	if to == 0 {
		r.observeScaleDown(workload)
		r.history.Act(r.tenant.String(), incident.ScaledDown, workload, time.Now())
	}
}

// Paused implements [dependent.Observer].
func (r *reporter) Paused(workload string, paused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !paused {
		r.log.Info("Resumed a dependent", "dependent", workload)
		return
	}
	r.log.Info("Paused a dependent", "dependent", workload)
	r.history.Act(r.tenant.String(), incident.Paused, workload, time.Now())
	r.observeScaleDown(workload + " paused") // The same object may be scaled as well.
}

// observeScaleDown times only the first scale-down of each key after a verdict.
func (r *reporter) observeScaleDown(key string) {
	if !r.scaledDown.Has(key) {
		r.scaledDown.Insert(key)
		r.metrics.scaleDownTime.set(time.Since(r.verdictAt).Seconds())
	}
}

// Problem implements [dependent.Observer]. Each failure is counted, and one that
// repeats is not logged again.
func (r *reporter) Problem(workload string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.metrics.dependentErrors.inc()
	if errors.As(err, new(dependent.RestoreError)) {
		r.setRestoreFailure(fmt.Sprintf("%s: %v", workload, err))
	}
	reason := "DependentFailed"
	if errors.As(err, new(dependent.ScaledUpError)) {
		reason = "DependentScaledUp"
	}
	if r.failures[reason+workload] != err.Error() {
		r.failures[reason+workload] = err.Error()
		r.log.Error(err, "A dependent failed", "dependent", workload)
		r.event(corev1.EventTypeWarning, reason, fmt.Sprintf("%s: %v", workload, err))
	}
}

// removed reports a tenant that no longer exists, after its tenantLoop has ended.
func (r *reporter) removed() {
	r.idle(tenant.Tenant{NamespacedName: r.tenant.NamespacedName, Secret: r.tenant.Secret, Inactive: "it has been removed"}, r.leading)
	r.metrics.remove()
	r.publisher.remove(r.tenant.NamespacedName)
}
