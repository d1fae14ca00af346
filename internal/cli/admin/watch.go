package admin

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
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
		s, err := h.read(ctx, selection)
		pause = min(max(watchInterval, watchPauseFactor*time.Since(began)), time.Minute)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // An interrupt is how a watch ends.
		}
		if len(selection.Names) > 0 && !selection.namesCluster(s.Tenants) {
			s.cluster = nil
		}
		s.Tenants = slices.DeleteFunc(s.Tenants, func(t TenantRecords) bool { return !selection.has(t) })
		next := s.status(h.clock.now())
		if err != nil {
			next = shown.lost(err)
		} else if next.Cluster == nil {
			next.Cluster = shown.Cluster.lost(cmp.Or(s.clusterErr, ErrNoCluster))
		}
		if changed := next.since(shown); len(changed.Tenants) > 0 || changed.Cluster != nil || next.Prober != shown.Prober {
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
	left.Cluster = s.Cluster.lost(err)
	return left
}

// lost is what is left of s, which may be nil, when it cannot be read.
func (s *ClusterStatus) lost(err error) *ClusterStatus {
	if s == nil {
		return nil
	}
	return &ClusterStatus{Part: s.Part, Lease: s.Lease, State: stateUnknown, Detail: terminal.Safe(err.Error())}
}

// since returns s with only what is not as it was before.
func (s Status) since(before Status) Status {
	if reflect.DeepEqual(s.Cluster, before.Cluster) {
		s.Cluster = nil
	}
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
