package fleet

import (
	"context"
	"net/netip"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const restartDelay = time.Second

// A Program is what a pod does. It should return soon after its container is told
// to stop, and must when ctx ends, which stands for SIGKILL. If it returns
// unasked, it is started again.
type Program func(ctx context.Context, c Container) error

// A Container is a Program's view of its pod.
type Container struct {
	// Pod is the pod as it was when it started. It must not be changed.
	Pod *corev1.Pod
	// IP is the pod's address.
	IP netip.Addr
	// Stop is closed when the pod is being deleted. It stands for SIGTERM.
	Stop <-chan struct{}
	// Ready marks the pod Ready until the program returns.
	Ready func()
}

// A sandbox runs one pod's program, whatever becomes of the way to the API server.
type sandbox struct {
	ip        netip.Addr
	startedAt time.Time

	ready, exited atomic.Bool
	restarts      atomic.Int32

	stop chan struct{}
	kill context.CancelFunc
	// killAfter calls kill in a while, unless the program has ended by then.
	killAfter func(time.Duration)
}

func (k *kubelet) startSandbox(ctx context.Context, pod *corev1.Pod) *sandbox {
	program := k.fleet.opts.Programs[pod.Spec.Containers[0].Image]
	if program == nil {
		program = k.fleet.network.serveHTTP
	}
	s := &sandbox{ip: k.fleet.network.allocate(), startedAt: k.clock.Now(), stop: make(chan struct{})}
	ctx, s.kill = context.WithCancel(ctx)
	s.killAfter = func(d time.Duration) {
		k.children.Go(func() {
			lab.Sleep(ctx, d)
			s.kill()
		})
	}
	k.children.Go(func() { s.run(ctx, program, pod, k.wake) })
	return s
}

func (s *sandbox) run(ctx context.Context, program Program, pod *corev1.Pod, changed func()) {
	defer func() {
		s.kill()
		s.exited.Store(true)
		changed()
	}()
	setReady := func(ready bool) {
		s.ready.Store(ready)
		changed()
	}
	for {
		err := program(ctx, Container{Pod: pod, IP: s.ip, Stop: s.stop, Ready: func() { setReady(true) }})
		setReady(false)
		if s.stopping() || !lab.Sleep(ctx, restartDelay) || s.stopping() {
			return
		}
		klog.FromContext(ctx).Error(err, "Restarting a pod that exited", "pod", klog.KObj(pod))
		s.restarts.Add(1)
	}
}

// terminate tells the program to stop, and has it killed if it takes longer than grace.
func (s *sandbox) terminate(grace time.Duration) {
	if !s.stopping() {
		close(s.stop)
		s.killAfter(grace)
	}
}

func (s *sandbox) stopping() bool {
	select {
	case <-s.stop:
		return true
	default:
		return false
	}
}
