package proxy

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/go-logr/logr"
)

const maxIdleWorkers = 1024

// workers run functions in goroutines that are used again, because growing a new goroutine's stack would cost a request
// more than routing it does.
type workers struct {
	log     logr.Logger
	running sync.WaitGroup

	mu      sync.Mutex
	idle    []chan func()
	stopped bool
}

// spawn runs f in another goroutine, at once.
func (w *workers) spawn(f func()) {
	w.mu.Lock()
	if last := len(w.idle) - 1; last >= 0 {
		worker := w.idle[last]
		w.idle = w.idle[:last]
		w.mu.Unlock()
		worker <- f
		return
	}
	w.mu.Unlock()
	w.running.Go(func() { w.work(f) })
}

func (w *workers) work(f func()) {
	next := make(chan func(), 1)
	for ; f != nil; f = <-next {
		w.run(f)
		w.mu.Lock()
		stay := !w.stopped && len(w.idle) < maxIdleWorkers
		if stay {
			w.idle = append(w.idle, next)
		}
		w.mu.Unlock()
		if !stay {
			return
		}
	}
}

// run lets a panic end one request or connection, as net/http does, and not all of them.
func (w *workers) run(f func()) {
	defer func() {
		if value := recover(); value != nil {
			w.log.Error(fmt.Errorf("%v", value), "A request caused a panic", "stack", string(debug.Stack()))
		}
	}()
	f()
}

// trim ends the goroutines that are idle.
func (w *workers) trim() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, worker := range w.idle {
		close(worker)
	}
	w.idle = nil
}

// stop waits until all functions have returned.
func (w *workers) stop() {
	w.mu.Lock()
	w.stopped = true
	w.mu.Unlock()
	w.trim()
	w.running.Wait()
}
