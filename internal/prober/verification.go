package prober

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// verification is whether a hold has done its job. The zero value is that of no hold.
type verification struct {
	since time.Time // of the hold
	// running has the controller managers that should have stopped by now, and have not.
	running sets.Set[string]
	// anyLate means that there are nodes to mark, which a planned hold may never have.
	anyLate bool
	// markedBefore counts the nodes that were NotReady already, for no fault of this hold.
	markedBefore int
	// missed means that one ran when it could mark nodes, and tooLate that nodes are marked too.
	missed, tooLate bool
	// stopped means that one was seen to have stopped, and gaveWay that the hold has let it run since.
	stopped, gaveWay bool
}

// checked reports what the host shows of a controller manager. It is [dependent.Hold.Checked].
func (r *reporter) checked(c dependent.Check) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := &r.verification
	if v.since.IsZero() { // The hold has ended, and its last check is being cancelled.
		return
	}
	v.stopped, v.missed = v.stopped || c.Stopped, v.missed || c.Late
	if v.running.Delete(c.Workload); c.Overdue {
		v.running.Insert(c.Workload)
	}
	r.publishVerification()
	r.publisher.set(r.tenant.NamespacedName, r.entry)
}

// verify follows each verdict. A missed deadline alone is not too late: the deadline is the
// earliest moment for a mark, and a busy host reports a stop long after it.
func (r *reporter) verify(verdict hold.Verdict, g goal) {
	v := &r.verification
	switch {
	case !verdict.Held() || g.action == actionNone:
		*v = verification{}
	case !v.since.Equal(verdict.Since):
		*v = verification{since: verdict.Since, running: sets.New[string]()}
		if time.Now().Before(verdict.ScaleDownBy) && !verdict.GivesWay {
			v.markedBefore = verdict.Marked
		}
	}
	v.anyLate = verdict.Late > 0
	if g.action == actionGiveWay {
		clear(v.running)
		v.gaveWay = v.gaveWay || verdict.Blind || verdict.Phase == hold.GaveWay
		v.missed = v.missed || !v.stopped // Every late node was marked before the hold could act.
	}
	if v.missed && !v.gaveWay && !v.tooLate && verdict.Marked > v.markedBefore {
		v.tooLate = true
		r.holdFailed("TooLate", fmt.Sprintf("the controller manager was not stopped in time, and %d nodes are NotReady", verdict.Marked))
	}
	r.publishVerification()
}

func (r *reporter) holdFailed(reason, message string) {
	r.log.Error(nil, "A hold has failed", "reason", reason, "detail", message)
	r.event(corev1.EventTypeWarning, reason, message)
}

func (r *reporter) publishVerification() {
	v := &r.verification
	stillRunning := v.anyLate && len(v.running) > 0
	if stillRunning && !r.entry.StillRunning {
		r.holdFailed("StillRunning", strings.Join(sets.List(v.running), ", ")+" has not stopped, and can set nodes NotReady by now")
	}
	r.entry.TooLate, r.entry.StillRunning = v.tooLate, stillRunning
	r.metrics.tooLate.set(boolValue(r.entry.TooLate))
	r.metrics.stillRunning.set(boolValue(r.entry.StillRunning))
}
