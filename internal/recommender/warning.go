package recommender

import (
	"context"
	"time"

	"k8s.io/client-go/tools/cache"
)

// An operation is a kind of request that can fail.
type operation struct{ label, complaint string }

var (
	readingUsage       = operation{"read_usage", "Cannot read metrics.k8s.io; recommendations stay as they are"}
	readingCheckpoints = operation{"read_checkpoints", "Cannot read checkpoints"}
	readingHistory     = operation{label: "read_history"}
	writingStatus      = operation{"write_status", "Cannot write a status; will try again"}
	savingCheckpoint   = operation{label: "save_checkpoint"}
	recordingEvent     = operation{"record_event", "Cannot record an Event"}

	operations = []operation{readingUsage, readingCheckpoints, readingHistory, writingStatus, savingCheckpoint, recordingEvent}
)

// fail reports a failure, unless the term's end is the cause.
func (t *term) fail(ctx context.Context, op operation, err error, keysAndValues ...any) {
	if ctx.Err() == nil {
		t.metrics.errors.WithLabelValues(op.label).Inc()
		t.log.Error(err, op.complaint, keysAndValues...)
	}
}

// A reason is that of a warning about one VPA.
type reason string

const (
	checkpointDamaged  reason = "CheckpointDamaged"
	checkpointTooNew   reason = "CheckpointTooNew"
	checkpointNotSaved reason = "CheckpointNotSaved"
	historyNotRead     reason = "HistoryNotRead"
)

var reasons = []reason{checkpointDamaged, checkpointTooNew, checkpointNotSaved, historyNotRead}

type warning struct {
	vpa     cache.ObjectName
	reason  reason
	message string
}

// warn makes a log line, a count and an Event of a warning. It needs s.mu.
func (t *term) warn(s *subject, why reason, message string) {
	name := cache.MetaObjectToName(s.vpa)
	t.metrics.warnings.WithLabelValues(string(why)).Inc()
	t.log.Error(nil, message, "vpa", name, "reason", why)
	if !t.opts.ObserveOnly {
		t.warnings.Add(warning{name, why, message})
	}
}

// warnOnce is warn for what would happen again with each attempt.
func (t *term) warnOnce(s *subject, why reason, message string) {
	if !s.warned.Has(why) {
		s.warned.Insert(why)
		t.warn(s, why, message)
	}
}

// recordWarning tries once: the log has the warning too.
func (t *term) recordWarning(ctx context.Context, w warning) error {
	if vpa := t.view.VPA(w.vpa); vpa != nil {
		if err := t.client.Warn(ctx, vpa, string(w.reason), w.message, time.Now()); err != nil {
			t.fail(ctx, recordingEvent, err, "vpa", w.vpa)
		}
	}
	return nil
}
