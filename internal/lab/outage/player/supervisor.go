package player

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const restartDelay = time.Second

// A supervisor starts a process again whenever it exits, as a kubelet would.
type supervisor struct {
	mu      sync.Mutex
	process *lab.Process
	// killed is the last process that was ended on purpose.
	killed  *lab.Process
	stopped bool
	crash   error
}

// supervise returns when the first process has started. Unless mayExit, check fails once
// one has exited by itself.
func supervise(ctx context.Context, l *lab.Lab, mayExit bool, start func(context.Context) (*lab.Process, error)) (*supervisor, error) {
	process, err := start(ctx)
	if err != nil {
		return nil, err
	}
	s := &supervisor{process: process}
	return s, l.Go(func(ctx context.Context) {
		for {
			<-s.current().Done() // The lab kills it when ctx ends.
			if !s.noteExit(mayExit) || !lab.Sleep(ctx, restartDelay) {
				return
			}
			if process, err := start(ctx); err == nil {
				s.mu.Lock()
				s.process = process
				s.mu.Unlock()
			}
		}
	})
}

func (s *supervisor) noteExit(mayExit bool) (again bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !mayExit && s.process != s.killed && s.crash == nil {
		s.crash = s.process.CheckRunning()
	}
	return !s.stopped
}

func (s *supervisor) current() *lab.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

func (s *supervisor) check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.crash
}

func (s *supervisor) restart() { s.kill(false) }

func (s *supervisor) stop() { s.kill(true) }

func (s *supervisor) kill(forGood bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.killed, s.stopped = s.process, forGood
	s.process.Kill()
}

func running(p *lab.Process) bool {
	_, exited := p.ExitedAt()
	return !exited
}
