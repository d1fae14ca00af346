package weeder

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// services knows which Services have a ready endpoint, and since when.
type services struct {
	changed chan struct{} // holds one wake-up

	mu     sync.Mutex
	listed bool
	ready  map[types.NamespacedName]*readiness
}

type readiness struct {
	shares sets.Set[string] // those with a ready endpoint; never empty
	since  time.Time
}

func newServices() *services {
	return &services{changed: make(chan struct{}, 1), ready: map[types.NamespacedName]*readiness{}}
}

// add notes a share that has been ready since a time, and reports whether its
// Service had none.
func (s *services) add(sh *share, since time.Time) (recovered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.ready[sh.service]
	if recovered = r == nil; recovered {
		r = &readiness{shares: sets.New[string](), since: since}
		s.ready[sh.service] = r
		wake(s.changed)
	}
	r.shares.Insert(sh.Name)
	if since.Before(r.since) {
		r.since = since
	}
	return recovered
}

// remove notes a share that has no ready endpoint, or is gone.
func (s *services) remove(sh *share) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.ready[sh.service]; r != nil && r.shares.Delete(sh.Name).Len() == 0 {
		delete(s.ready, sh.service)
		wake(s.changed)
	}
}

// setListed says that every share has been added or, if false, forgets them all.
func (s *services) setListed(listed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listed = listed; !listed {
		clear(s.ready)
	}
	wake(s.changed)
}

func (s *services) known() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listed
}

// recoveredAfter returns the Services that became ready after t, and when. It has
// none until the list is complete: a later share may prove one older.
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

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
