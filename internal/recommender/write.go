package recommender

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/holdfast-k8s/holdfast/internal/recommender/checkpoint"
)

// flushTimeout leaves time to hand over the Lease in a pod's usual grace period.
const flushTimeout = 5 * time.Second

// writeStatus computes the status again, since much may have changed in the queue.
func (l *leaderSession) writeStatus(ctx context.Context, name cache.ObjectName) error {
	s := l.state(name)
	if s == nil {
		return nil
	}
	s.mu.Lock()
	stale := l.recompute(name, s, nil)
	vpa, status := s.vpa, s.status
	s.mu.Unlock()
	if !stale {
		return nil
	}

	written, err := l.client.WriteStatus(ctx, vpa, status)
	switch {
	case apierrors.IsConflict(err):
		return nil // The change that came first brings a refresh.
	case err != nil:
		if l.view.VPA(name) != nil {
			l.fail(ctx, writingStatus, err, "vpa", name)
		}
		return err
	}
	l.metrics.writes.WithLabelValues("status").Inc()
	if written != vpa.ResourceVersion {
		s.mu.Lock()
		s.overwritten = vpa.ResourceVersion
		s.mu.Unlock()
	}
	return nil
}

// pacedSave returns the work of the routine queue. Containers take turns, so a small
// cluster is saved in each pass, and a large one as often as the rate allows.
func (l *leaderSession) pacedSave() func(context.Context, containerName) error {
	pace := flowcontrol.NewTokenBucketRateLimiter(l.opts.CheckpointRate, 1)
	return func(ctx context.Context, name containerName) error {
		if pace.Wait(ctx) == nil {
			_ = l.save(ctx, name) // It has reported the error, and the next pass tries again.
		}
		return nil
	}
}

// save brings the checkpoint of a container up to date.
func (l *leaderSession) save(ctx context.Context, name containerName) error {
	s := l.state(name.vpa)
	if s == nil {
		return nil
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	unlocked := func(request func()) {
		s.mu.Unlock()
		defer s.mu.Lock()
		request()
	}
	c := s.containers[name.name]
	if c == nil || c.readOnly || !s.goneSince.IsZero() {
		return nil
	}

	var err error
	vpa, state, revision, since := s.vpa, c.State, c.revision, c.unsavedSince
	switch {
	case c.expired(time.Now()) && revision != "":
		if unlocked(func() { err = l.store.Delete(ctx, name.vpa, name.name, revision) }); err == nil {
			c.revision = ""
		}
	case !since.IsZero():
		c.unsavedSince, c.savingSince = time.Time{}, since
		var found *checkpoint.Checkpoint
		unlocked(func() { revision, found, err = l.store.Save(ctx, vpa, name.name, &state, revision) })
		c.savingSince = time.Time{}
		switch {
		case err != nil:
			c.unsavedSince = since
		case found != nil:
			l.restore(s, *found)
		default:
			c.revision = revision
			l.metrics.writes.WithLabelValues("checkpoint").Inc()
			s.warned.Delete(checkpointNotSaved)
		}
	}
	if err != nil && ctx.Err() == nil {
		l.metrics.errors.WithLabelValues(savingCheckpoint.label).Inc()
		l.warnOnce(s, checkpointNotSaved, "What is learned will be lost at a restart: "+withCRDHint(err).Error())
	}
	return err
}

// flush saves what it can before the process ends. With a ctx that has ended, as after
// a lost election, it saves nothing.
func (l *leaderSession) flush(ctx context.Context) {
	if l.opts.ObserveOnly {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	var g errgroup.Group
	g.SetLimit(l.opts.StatusWorkers)
	for name, s := range l.allStates() {
		s.mu.Lock()
		containers := slices.Collect(maps.Keys(s.containers))
		s.mu.Unlock()
		for _, container := range containers {
			if ctx.Err() == nil {
				g.Go(func() error { return l.save(ctx, containerName{name, container}) })
			}
		}
	}
	_ = g.Wait() // save has reported its errors.
}
