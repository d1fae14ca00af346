package host

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// Never is a Pace that is not over until another is set.
const Never time.Duration = math.MaxInt64

// A Pace is how slowly a Deployment follows its spec. Zero means at once.
type Pace struct {
	// Start is how long a new replica waits before it starts.
	Start time.Duration
	// Stop is how long a replica goes on running after it is told to stop.
	Stop time.Duration
}

// A launcher starts a process, and returns when it serves.
type launcher func(context.Context) (*lab.Process, error)

// A workload is what stands behind one Deployment.
type workload struct {
	process atomic.Pointer[lab.Process]
	// leader is held while the process runs. It does the work of an election.
	leader chan struct{}

	mu     sync.Mutex
	launch launcher // nil for a stand-in, which has no process
	pace   Pace
	repace chan struct{} // closed when pace is replaced
}

func newWorkload() *workload {
	return &workload{leader: make(chan struct{}, 1), repace: make(chan struct{})}
}

func (w *workload) setLauncher(launch launcher) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.launch = launch
}

func (w *workload) setPace(pace Pace) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pace = pace
	close(w.repace)
	w.repace = make(chan struct{})
}

// currentPace returns the pace, and a channel that is closed when it changes.
func (w *workload) currentPace() (Pace, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pace, w.repace
}

// A replica is a running instance of a workload.
type replica struct {
	// exited is closed if the replica ends by itself.
	exited <-chan struct{}
	// stop returns when the replica has ended. It must be called exactly once.
	stop func()
}

// start returns when the replica serves, which is not before the last one has stopped.
func (w *workload) start(ctx context.Context) (*replica, error) {
	w.mu.Lock()
	launch := w.launch
	w.mu.Unlock()
	if launch == nil {
		return &replica{stop: func() {}}, nil
	}

	select {
	case w.leader <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	p, err := launch(ctx)
	if err != nil {
		<-w.leader
		return nil, err
	}
	w.process.Store(p)
	return &replica{exited: p.Done(), stop: func() {
		p.Kill()
		<-w.leader
	}}, nil
}
