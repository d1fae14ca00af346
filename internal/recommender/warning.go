package recommender

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/kube/events"
)

// An operation is a kind of request that can fail.
type operation struct{ label, logMessage string }

var (
	readingUsage       = operation{"read_usage", "Cannot read metrics.k8s.io; recommendations stay as they are"}
	readingCheckpoints = operation{"read_checkpoints", "Cannot read checkpoints"}
	readingHistory     = operation{label: "read_history"}
	writingStatus      = operation{"write_status", "Cannot write a status; will try again"}
	savingCheckpoint   = operation{label: "save_checkpoint"}
	recordingEvent     = operation{label: "record_event"}

	operations = []operation{readingUsage, readingCheckpoints, readingHistory, writingStatus, savingCheckpoint, recordingEvent}
)

// fail reports a failure, unless the end of the session caused it.
func (l *leaderSession) fail(ctx context.Context, op operation, err error, keysAndValues ...any) {
	if ctx.Err() == nil {
		l.metrics.errors.WithLabelValues(op.label).Inc()
		l.log.Error(err, op.logMessage, keysAndValues...)
	}
}

// A reason is the Event reason of a warning about one VPA.
type reason string

const (
	checkpointDamaged  reason = "CheckpointDamaged"
	checkpointTooNew   reason = "CheckpointTooNew"
	checkpointNotSaved reason = "CheckpointNotSaved"
	historyNotRead     reason = "HistoryNotRead"
	resetInvalid       reason = "ResetInvalid"
)

var reasons = []reason{checkpointDamaged, checkpointTooNew, checkpointNotSaved, historyNotRead, resetInvalid}

// warn logs a warning, counts it and writes an Event. It needs s.mu.
func (l *leaderSession) warn(s *vpaState, why reason, message string) {
	name := cache.MetaObjectToName(s.vpa)
	l.metrics.warnings.WithLabelValues(string(why)).Inc()
	l.log.Error(nil, message, "vpa", name, "reason", why)
	if vpa := l.view.VPA(name); vpa != nil && !l.opts.ObserveOnly {
		owner := vpa.AsOwner()
		about := corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: vpa.Namespace, Name: vpa.Name, UID: vpa.UID}
		l.events.Send(events.Event{About: about, Type: corev1.EventTypeWarning, Reason: string(why), Message: message})
	}
}

// warnOnce is warn for what would happen again with each attempt.
func (l *leaderSession) warnOnce(s *vpaState, why reason, message string) {
	if !s.warned.Has(why) {
		s.warned.Insert(why)
		l.warn(s, why, message)
	}
}
