package fleet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	restartDelay = time.Second

	exitFailed = 1
	exitKilled = 128 + 9
)

// A sandbox runs one pod's program, whatever becomes of the kubelet. It ends with
// the pod, or with the power.
type sandbox struct {
	machine *machine
	ip      netip.Addr

	stop  chan struct{}
	kill  context.CancelFunc
	ended chan struct{}

	// Only the kubelet's goroutine uses these.
	reported    int    // the last state.version that the API server has
	overwritten string // the resourceVersion that the last report replaced

	mu    sync.Mutex
	state podState
	// crash returns a channel that is closed when the program has ended. It is nil
	// while the program does not run.
	crash func() <-chan struct{}
}

// A podState is what a kubelet reports of a sandbox.
type podState struct {
	// version grows with each change.
	version int
	// The pod first started, this sandbox did, and its program last did.
	podStart, sandboxStart, programStart time.Time

	running, ready       bool
	probeFails, refusing bool
	// reboots restarted every container, and crashes only the first.
	reboots, crashes int32
	lastExit         *corev1.ContainerStateTerminated // of the first container
}

// startSandbox takes over the history of the one that a reboot ended, if not nil.
func (m *machine) startSandbox(pod *corev1.Pod, previous *sandbox) (*sandbox, error) {
	program := m.fleet.program(pod.Spec.Containers[0].Image)
	ip, err := m.fleet.network.assignPod(m.stack)
	if err != nil {
		return nil, err
	}
	now := m.clock.Now()
	state := podState{version: 1, podStart: now}
	if previous != nil {
		previous.remove()
		state = previous.current()
		state.reboots++
	}
	state.sandboxStart, state.programStart, state.running = now, now, true

	s := &sandbox{machine: m, ip: ip, state: state, stop: make(chan struct{}), ended: make(chan struct{})}
	ctx, kill := context.WithCancel(m.containers.ctx)
	s.kill = kill
	m.containers.start(func(context.Context) { s.run(ctx, program, pod) })
	return s, nil
}

func (s *sandbox) run(ctx context.Context, program Program, pod *corev1.Pod) {
	defer func() {
		s.kill()
		close(s.ended)
		s.machine.wake()
	}()
	for {
		err := s.runOnce(ctx, program, pod)
		if isClosed(s.stop) || !s.awaitRestart(ctx) {
			return
		}
		klog.FromContext(ctx).Error(err, "Restarting a pod that exited", "pod", klog.KObj(pod))
		s.update(func(state *podState) {
			state.crashes++
			state.programStart, state.running = s.machine.clock.Now(), true
		})
	}
}

func (s *sandbox) runOnce(ctx context.Context, program Program, pod *corev1.Pod) error {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	exited := make(chan struct{})
	defer close(exited)
	s.mu.Lock()
	s.crash = func() <-chan struct{} {
		kill()
		return exited
	}
	s.mu.Unlock()

	err := program(ctx, Container{
		Pod: pod, IP: s.ip, Stop: s.stop, Dial: whileRunning(ctx, s.machine.dial), DialAPI: whileRunning(ctx, s.machine.dialAPI),
		Listen: func(port uint16) (net.Listener, error) { return s.machine.stack.listen(netip.AddrPortFrom(s.ip, port)) },
		Ready:  func() { s.update(func(state *podState) { state.ready = true }) },
	})

	s.update(func(state *podState) {
		s.crash = nil
		state.running, state.ready, state.refusing = false, false, false
		err = errors.Join(err, s.machine.stack.setRefusing(s.ip, false))
		state.lastExit = &corev1.ContainerStateTerminated{
			Reason: "Completed", StartedAt: inSeconds(state.programStart), FinishedAt: inSeconds(s.machine.clock.Now()),
		}
		switch {
		case ctx.Err() != nil:
			state.lastExit.Reason, state.lastExit.ExitCode = "Error", exitKilled
		case err != nil:
			state.lastExit.Reason, state.lastExit.ExitCode = "Error", exitFailed
		}
	})
	return err
}

// awaitRestart reports whether the program is to run again. That takes a kubelet
// that knows the pod: one that has restarted has no record of it on disk.
func (s *sandbox) awaitRestart(ctx context.Context) bool {
	if !lab.Sleep(ctx, restartDelay) {
		return false
	}
	s.machine.mu.Lock()
	known := s.machine.podsKnown
	s.machine.mu.Unlock()
	select {
	case <-known:
	case <-s.stop:
	case <-ctx.Done():
	}
	return ctx.Err() == nil && !isClosed(s.stop)
}

func (s *sandbox) current() podState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// update calls change with the lock, and has the kubelet report the result.
func (s *sandbox) update(change func(*podState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
	s.state.version++
	s.machine.wake()
}

func (s *sandbox) setRefusing(refuse bool) (err error) {
	s.update(func(state *podState) {
		state.refusing = refuse
		err = s.machine.stack.setRefusing(s.ip, refuse)
	})
	return err
}

// terminate tells the program to stop, and has it killed if it takes longer than grace.
func (s *sandbox) terminate(grace time.Duration) {
	if isClosed(s.stop) {
		return
	}
	close(s.stop)
	s.machine.containers.start(func(context.Context) {
		select {
		case <-s.ended:
		case <-time.After(grace):
			s.kill()
		}
	})
}

// remove kills the program, and gives up the address.
func (s *sandbox) remove() {
	s.kill()
	s.machine.fleet.network.releasePod(s.machine.stack, s.ip)
}
