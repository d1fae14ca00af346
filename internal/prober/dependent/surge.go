package dependent

import (
	"context"
	"sync"
	"time"
)

const (
	// SurgeAbove is the number of holds that may race their deadlines at once, and keep their levels.
	// The dependents of that many fit in the burst of a stock controller manager's rate limit.
	SurgeAbove = 5

	// StoppedByHost is how many tenants, cut off at once, are held in time if the prober may not
	// stop pods itself. It is for a grace of 40 s, and a host whose controller manager has the stock
	// limit of 20 requests a second. It is a little under the figure in docs/performance.md.
	StoppedByHost = 120
)

// surge tells whether more than [SurgeAbove] holds race their deadlines. The host's controllers work
// in the order of arrival, so the only way to put the controller managers first is to ask for nothing else.
type surge struct {
	mu     sync.Mutex
	racing int
	// One of the two is closed at any time.
	begun, ended chan struct{}
}

func newSurge() *surge {
	s := &surge{begun: make(chan struct{}), ended: make(chan struct{})}
	close(s.ended)
	return s
}

// join counts a hold until its deadline, or until leave is called. One whose controller manager
// has stopped still counts: it is the sign that more tenants of the same outage are to come.
func (s *surge) join(deadline time.Time) (leave func()) {
	if !time.Now().Before(deadline) {
		return func() {}
	}
	s.add(1)
	timer := time.AfterFunc(time.Until(deadline), func() { s.add(-1) })
	return func() {
		if timer.Stop() {
			s.add(-1)
		}
	}
}

func (s *surge) add(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := s.racing > SurgeAbove
	s.racing += n
	switch is := s.racing > SurgeAbove; {
	case is && !was:
		close(s.begun)
		s.ended = make(chan struct{})
	case was && !is:
		close(s.ended)
		s.begun = make(chan struct{})
	}
}

// signals returns a channel that is closed if there is a surge or once one begins, and one for its end.
func (s *surge) signals() (begun, ended <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.begun, s.ended
}

func (s *surge) underWay() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.racing > SurgeAbove
}

// FollowSurges calls changed whenever a surge begins or ends, until ctx ends.
func (h *Host) FollowSurges(ctx context.Context, changed func(surging bool)) {
	for surging := true; ; surging = !surging {
		next, ended := h.surge.signals()
		if !surging {
			next = ended
		}
		select {
		case <-next:
			changed(surging)
		case <-ctx.Done():
			return
		}
	}
}

// awaitEnd returns when there is no surge, at the latest at limit, or when ctx ends.
func (s *surge) awaitEnd(ctx context.Context, limit time.Time) {
	_, ended := s.signals()
	select {
	case <-ended:
	case <-time.After(time.Until(limit)):
	case <-ctx.Done():
	}
}

// untilBegun returns a context that also ends as soon as there is a surge.
func (s *surge) untilBegun(ctx context.Context, wg *sync.WaitGroup) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	begun, _ := s.signals()
	wg.Go(func() {
		select {
		case <-begun:
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, cancel
}
