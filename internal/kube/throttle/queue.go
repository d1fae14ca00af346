package throttle

import (
	"cmp"
	"container/heap"
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/flowcontrol"
)

// A Priority is a request's place in a [Queue].
type Priority struct {
	// Class is compared first, and then Order. The lower goes first.
	Class int
	Order time.Time
	// Expires, unless zero, is when the request drops to the next class. Under overload, earliest
	// deadline first would otherwise spend everything on requests that are too late already.
	Expires time.Time
}

// A Queue bounds the requests in flight, and admits those that wait by priority.
type Queue struct {
	slowAfter time.Duration

	mu       sync.Mutex
	free     int
	waiting  waiters
	arrivals uint64
}

// NewQueue returns a Queue that admits size requests at once. One that has taken slowAfter
// no longer counts, so that requests which hang cannot stop the others.
func NewQueue(size int, slowAfter time.Duration) *Queue {
	return &Queue{free: size, slowAfter: slowAfter}
}

// Admit waits for a request's turn, and then for limiter, unless that is nil. That a rate limit is asked
// only now makes it serve by priority too. Unless Admit fails, the caller must call done after the request.
func (q *Queue) Admit(ctx context.Context, p Priority, limiter flowcontrol.RateLimiter) (done func(), err error) {
	if err := q.acquire(ctx, p); err != nil {
		return nil, err
	}
	if limiter != nil {
		if err := limiter.Wait(ctx); err != nil {
			q.release()
			return nil, err
		}
	}
	slow := time.AfterFunc(q.slowAfter, q.release)
	return func() {
		if slow.Stop() {
			q.release()
		}
	}, nil
}

// Waiting returns the number of requests that wait for their turn.
func (q *Queue) Waiting() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}

func (q *Queue) acquire(ctx context.Context, p Priority) error {
	q.mu.Lock()
	if q.free > 0 {
		q.free--
		q.mu.Unlock()
		return nil
	}
	q.arrivals++
	w := &waiter{Priority: p, arrival: q.arrivals, admitted: make(chan struct{})}
	heap.Push(&q.waiting, w)
	q.mu.Unlock()

	select {
	case <-w.admitted:
		return nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	select {
	case <-w.admitted:
		q.passOn()
	default:
		heap.Remove(&q.waiting, w.index)
	}
	return ctx.Err()
}

func (q *Queue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.passOn()
}

// passOn gives a turn that has ended to the first request that waits.
func (q *Queue) passOn() {
	for now := time.Now(); len(q.waiting) > 0; {
		first := q.waiting[0]
		if first.Expires.IsZero() || now.Before(first.Expires) {
			heap.Pop(&q.waiting)
			close(first.admitted)
			return
		}
		first.Class, first.Expires = first.Class+1, time.Time{}
		heap.Fix(&q.waiting, 0)
	}
	q.free++
}

type waiter struct {
	Priority
	arrival  uint64
	index    int
	admitted chan struct{}
}

// waiters implements [heap.Interface].
type waiters []*waiter

func (ws *waiters) Len() int { return len(*ws) }

func (ws *waiters) Less(i, j int) bool {
	a, b := (*ws)[i], (*ws)[j]
	return cmp.Or(cmp.Compare(a.Class, b.Class), a.Order.Compare(b.Order), cmp.Compare(a.arrival, b.arrival)) < 0
}

func (ws *waiters) Swap(i, j int) {
	s := *ws
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (ws *waiters) Push(x any) {
	w := x.(*waiter)
	w.index = len(*ws)
	*ws = append(*ws, w)
}

func (ws *waiters) Pop() any {
	last := len(*ws) - 1
	w := (*ws)[last]
	(*ws)[last], *ws = nil, (*ws)[:last]
	return w
}
