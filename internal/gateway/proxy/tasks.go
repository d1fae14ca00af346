package proxy

import "sync"

// tasks counts work in progress. Unlike a sync.WaitGroup it can refuse work, which it must because net/http may start
// a handler after its connection has closed.
type tasks struct {
	mu       sync.Mutex
	running  int
	finished chan struct{} // nil until finish is called
}

// begin counts a task, which must then end, unless finish has seen the last one go.
func (t *tasks) begin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished != nil && t.running == 0 {
		return false
	}
	t.running++
	return true
}

func (t *tasks) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running--; t.running == 0 && t.finished != nil {
		close(t.finished)
	}
}

// spawn runs f in a goroutine. The caller must be a task itself, or know that finish has not been called.
func (t *tasks) spawn(f func()) {
	if t.begin() {
		go func() {
			defer t.end()
			f()
		}()
	}
}

// finish waits until no task is left. Until then, more can begin.
func (t *tasks) finish() {
	t.mu.Lock()
	t.finished = make(chan struct{})
	if t.running == 0 {
		close(t.finished)
	}
	t.mu.Unlock()
	<-t.finished
}
