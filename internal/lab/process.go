package lab

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// A Process is a command that a lab has started.
type Process struct {
	name    string
	logPath string
	process *os.Process

	done     chan struct{} // closed once the fields below are set
	err      error
	exitedAt time.Time
}

// Start runs any command, with its output appended to the log of this name.
//
// The process is killed on Close. On Linux it is also killed when this process
// dies, however that happens.
func (l *Lab) Start(name, path string, args ...string) (*Process, error) {
	return l.start(name, exec.CommandContext(l.ctx, path, args...))
}

// StartWith is Start for a command that needs more, such as namespaces of its own.
// prepare may set the command's SysProcAttr, but not its output.
func (l *Lab) StartWith(name, path string, prepare func(*exec.Cmd) error) (*Process, error) {
	cmd := exec.CommandContext(l.ctx, path)
	if err := prepare(cmd); err != nil {
		return nil, err
	}
	return l.start(name, cmd)
}

func (l *Lab) start(name string, cmd *exec.Cmd) (*Process, error) {
	log, err := l.openLog(name)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	// In a group of its own the process does not get the terminal's Ctrl-C, and
	// can be killed together with its children.
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Setpgid = true
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	dieWithParent(cmd.SysProcAttr)

	p := &Process{name: name, logPath: log.Name(), done: make(chan struct{})}
	started := make(chan error)
	err = l.Go(func(context.Context) {
		// Linux takes the forking thread for the parent. Hold on to it, or the
		// runtime could retire it and so kill the child (golang/go#27505).
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		p.err = cmd.Wait()
		p.exitedAt = time.Now()
		close(p.done)
	})
	if err == nil {
		err = <-started
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p.process = cmd.Process
	return p, nil
}

// PID returns the process ID.
func (p *Process) PID() int { return p.process.Pid }

// LogPath returns the file that has the process's output.
func (p *Process) LogPath() string { return p.logPath }

// Signal sends sig to the process.
func (p *Process) Signal(sig os.Signal) error { return p.process.Signal(sig) }

// Kill ends the process with SIGKILL, and returns when it has exited.
func (p *Process) Kill() {
	_ = p.process.Kill() // It fails only for a process that has exited.
	<-p.done
}

// Done returns a channel that is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until the process exits, and returns what [exec.Cmd.Wait] does.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return fmt.Errorf("waiting for %s to exit: %w", p.name, context.Cause(ctx))
	}
}

// ExitedAt returns when the process exited, and false while it runs.
func (p *Process) ExitedAt() (time.Time, bool) {
	select {
	case <-p.done:
		return p.exitedAt, true
	default:
		return time.Time{}, false
	}
}

// CheckRunning fails, with the end of the log, if the process has exited.
func (p *Process) CheckRunning() error {
	if _, exited := p.ExitedAt(); exited {
		return fmt.Errorf("%s has exited; its log ends:\n%s", p.name, Tail(p.logPath, 10))
	}
	return nil
}

// Await is like the function [Await], but gives up as soon as the process exits,
// with the end of its log.
func (p *Process) Await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return Await(ctx, what, func(ctx context.Context) error {
		err := check(ctx)
		if exit := p.CheckRunning(); exit != nil && err != nil {
			cancel(exit)
		}
		return err
	})
}
