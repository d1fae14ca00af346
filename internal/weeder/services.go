package weeder

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// services knows which Services have a ready endpoint, and since when.
type services struct {
	changed worker.Signal

	mu     sync.Mutex
	listed bool
	ready  map[types.NamespacedName]*readiness
}

type readiness struct {
	readySets sets.Set[string] // those with a ready endpoint; never empty
	since     time.Time
}

func newServices() *services {
	return &services{changed: worker.NewSignal(), ready: map[types.NamespacedName]*readiness{}}
}

// add notes an endpointSet that has been ready since a time, and reports whether its
// Service had none.
func (s *services) add(set *endpointSet, since time.Time) (recovered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.ready[set.service]
	if recovered = r == nil; recovered {
		r = &readiness{readySets: sets.New[string](), since: since}
		s.ready[set.service] = r
		s.changed.Send()
	}
	r.readySets.Insert(set.Name)
	if since.Before(r.since) {
		r.since = since
	}
	return recovered
}

// remove notes an endpointSet that has no ready endpoint, or is gone.
func (s *services) remove(set *endpointSet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.ready[set.service]; r != nil && r.readySets.Delete(set.Name).Len() == 0 {
		delete(s.ready, set.service)
		s.changed.Send()
	}
}

// setListed says that every endpointSet has been added or, if false, forgets them all.
func (s *services) setListed(listed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listed = listed; !listed {
		clear(s.ready)
	}
	s.changed.Send()
}

func (s *services) known() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listed
}

// recoveredAfter returns the Services that became ready after t, and when. It has
// none until the list is complete: a later endpointSet may show an earlier recovery.
func (s *services) recoveredAfter(t time.Time) map[types.NamespacedName]time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	recent := map[types.NamespacedName]time.Time{}
	for name, r := range s.ready {
		if s.listed && r.since.After(t) {
			recent[name] = r.since
		}
	}
	return recent
}
