package admin

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const (
	pollInterval = 500 * time.Millisecond
	// watchInterval is the shortest pause between two readings. On a large host it
	// grows with the time that one takes, so that a forgotten watch is no burden.
	watchInterval    = 2 * time.Second
	watchPauseFactor = 4
)

// Watch calls show with the status, and from then on with only the tenants that
// have changed, until ctx ends. If the host stops answering they become unknown.
func (h *Host) Watch(ctx context.Context, selection Selection, show func(Status) error) error {
	shown, err := h.Status(ctx, selection)
	if err != nil {
		return err
	}
	if err := show(shown); err != nil {
		return err
	}
	for pause := watchInterval; worker.Sleep(ctx, pause) == nil; {
		began := time.Now()
		s, err := h.snapshot(ctx, selection.Scope())
		pause = min(max(watchInterval, watchPauseFactor*time.Since(began)), time.Minute)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // An interrupt is how a watch ends.
		}
		s.Tenants = slices.DeleteFunc(s.Tenants, func(t TenantRecords) bool { return !selection.has(t) })
		next := s.status(h.clock.now())
		if err != nil {
			next = shown.lost(err)
		}
		if changed := next.since(shown); len(changed.Tenants) > 0 || next.Prober != shown.Prober {
			if err := show(changed); err != nil {
				return err
			}
		}
		shown = next
	}
	return nil
}

// lost is what is left of s when the host cannot be read.
func (s Status) lost(err error) Status {
	left := Snapshot{Leader: Leader{State: Unknown, Why: err.Error()}}.status(s.Time)
	for _, t := range s.Tenants {
		left.Tenants = append(left.Tenants, TenantStatus{Namespace: t.Namespace, Name: t.Name, State: stateUnknown})
	}
	return left
}

// since returns s with only the tenants that are not as they were before.
func (s Status) since(before Status) Status {
	id := func(t TenantStatus) string { return t.Namespace + "/" + t.Name }
	gone := map[string]TenantStatus{}
	for _, t := range before.Tenants {
		gone[id(t)] = t
	}
	s.Tenants = slices.DeleteFunc(slices.Clone(s.Tenants), func(t TenantStatus) bool {
		defer delete(gone, id(t))
		return reflect.DeepEqual(t, gone[id(t)])
	})
	for _, t := range before.Tenants {
		if _, ok := gone[id(t)]; ok {
			s.Tenants = append(s.Tenants, TenantStatus{Namespace: t.Namespace, Name: t.Name, State: stateRemoved, Lowered: []Dependent{}})
		}
	}
	return s
}
