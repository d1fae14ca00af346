package fleet

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Cut has the nodes' connections to the API server refused. A request that is
// already under way may still arrive.
func (f *Fleet) Cut(names ...string) error { return f.reroute(names, f.uplink.cut) }

// Hang is like Cut, but the nodes' requests get no answer and time out.
func (f *Fleet) Hang(names ...string) error { return f.reroute(names, f.uplink.hung) }

// Isolate is a Cut in both directions: the nodes and their pods answer only
// [Fleet.DialContext] and the pods of workers, and drop the packets of everyone else.
func (f *Fleet) Isolate(names ...string) error {
	return f.each(names, func(m *machine) error {
		return errors.Join(m.reroute(f.uplink.cut), m.stack.setIsolated(true))
	})
}

// Heal ends a Cut, Hang or Isolate. Each kubelet finds out at its next attempt, which
// after a refusal comes sooner for its lease than for its status.
func (f *Fleet) Heal(names ...string) error {
	return f.each(names, func(m *machine) error {
		return errors.Join(m.reroute(f.uplink.open), m.stack.setIsolated(false))
	})
}

// Kill powers the nodes off: kubelets and pods drop all packets, and nothing is
// renewed or reported. The Node objects and leases stay.
func (f *Fleet) Kill(names ...string) error { return f.each(names, (*machine).kill) }

// Reboot powers the nodes off, unless they are, and on. A kubelet then answers on its
// port. Once it has reached the API server, it starts its pods at new addresses.
func (f *Fleet) Reboot(names ...string) error { return f.each(names, (*machine).reboot) }

// RestartKubelet leaves the pods running. Until the new kubelet has reached the API
// server, it restarts no container. It fails for a node that is off.
func (f *Fleet) RestartKubelet(names ...string) error {
	return f.each(names, (*machine).restartKubelet)
}

// CrashContainer kills the pod's program, and returns when it has ended.
func (f *Fleet) CrashContainer(ctx context.Context, pod *corev1.Pod) error {
	s, err := f.sandboxOf(pod)
	if err != nil {
		return err
	}
	s.mu.Lock()
	crash := s.crash
	s.mu.Unlock()
	if crash == nil {
		return fmt.Errorf("the container of pod %s is not running", pod.Name)
	}
	select {
	case <-crash():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// FailReadiness makes the pod's readiness probe fail, or pass again. The pod goes on
// answering, and needs no probe in its spec.
func (f *Fleet) FailReadiness(_ context.Context, pod *corev1.Pod, fail bool) error {
	s, err := f.sandboxOf(pod)
	if err != nil {
		return err
	}
	s.update(func(state *podState) { state.probeFails = fail })
	return nil
}

// RefuseConnections closes the pod's ports, or opens them again, as a restart of its
// program also does. Open connections stay. A pod with a readiness probe fails it meanwhile.
func (f *Fleet) RefuseConnections(_ context.Context, pod *corev1.Pod, refuse bool) error {
	s, err := f.sandboxOf(pod)
	if err != nil {
		return err
	}
	return s.setRefusing(refuse)
}

func (f *Fleet) reroute(names []string, to *route) error {
	return f.each(names, func(m *machine) error { return m.reroute(to) })
}

func (f *Fleet) sandboxOf(pod *corev1.Pod) (*sandbox, error) {
	machines, err := f.lookup(pod.Spec.NodeName)
	if err != nil {
		return nil, err
	}
	m := machines[0]
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sandboxes[pod.UID]
	if s == nil || isClosed(s.ended) {
		return nil, fmt.Errorf("pod %s does not run on node %s", pod.Name, m.node.Name)
	}
	return s, nil
}
