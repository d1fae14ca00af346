package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

// A machine is one node: all that outlasts a restart of its kubelet.
type machine struct {
	fleet *Fleet
	node  Node
	addr  netip.AddrPort // of the kubelet
	stack *stack
	clock skewedClock
	route atomic.Pointer[route] // written under mu
	uid   atomic.Pointer[types.UID]
	woken chan struct{}

	// power is held while the kubelet or the whole machine starts or stops.
	power sync.Mutex
	// containers runs the pods. It is nil while the machine is off, and changes only
	// while there is no kubelet.
	containers *group

	mu      sync.Mutex
	kubelet *kubelet // nil while none runs
	// podsKnown is closed once the present kubelet has learnt of its pods.
	podsKnown chan struct{}
	sandboxes map[types.UID]*sandbox
	oomKills  map[containerID]oomKills

	conditions []corev1.NodeCondition
	// unreported are the conditions that have changed since the last report.
	unreported sets.Set[corev1.NodeConditionType]
}

// A skewedClock tells the wrong time at the right rate.
type skewedClock struct {
	clock.RealClock
	skew atomic.Int64
}

func (c *skewedClock) Now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

func (f *Fleet) startMachine(ctx context.Context, node Node) (_ *machine, err error) {
	m := &machine{
		fleet:      f,
		node:       node,
		stack:      newStack(node.isControlPlane()),
		woken:      make(chan struct{}, 1),
		podsKnown:  make(chan struct{}),
		sandboxes:  map[types.UID]*sandbox{},
		oomKills:   map[containerID]oomKills{},
		conditions: healthyConditions(),
	}
	m.clock.skew.Store(int64(node.Skew))
	m.route.Store(f.uplink.open)
	if m.addr, err = f.network.assignNode(m.stack); err != nil {
		return nil, err
	}
	f.cluster.Lab().OnClose(m.close)
	if err := m.serveKubeletPort(); err != nil {
		return nil, err
	}
	// This client has no timeout, which a busy machine could exceed.
	if err := m.register(ctx, f.uplink.watcher); err != nil {
		m.close()
		return nil, fmt.Errorf("register node %s: %w", node.Name, err)
	}

	m.power.Lock()
	defer m.power.Unlock()
	m.containers = m.newGroup()
	// Real nodes do not boot at the same instant.
	m.startKubelet(kubeletStart{registered: true, leaseDelay: rand.N(f.Renewal()), statusDelay: rand.N(f.Renewal())})
	return m, nil
}

func (m *machine) newGroup() *group {
	return newGroup(withRoute(klog.NewContext(m.fleet.ctx, m.fleet.log.WithValues("node", m.node.Name)), &m.route))
}

// kill returns when the kubelet and the pods have ended.
func (m *machine) kill() error {
	m.power.Lock()
	defer m.power.Unlock()
	return m.powerOff()
}

func (m *machine) reboot() error {
	m.power.Lock()
	defer m.power.Unlock()
	err := errors.Join(m.powerOff(), m.stack.setOff(false))
	m.containers = m.newGroup()
	m.startKubelet(kubeletStart{})
	return err
}

func (m *machine) restartKubelet() error {
	m.power.Lock()
	defer m.power.Unlock()
	if m.containers == nil {
		return fmt.Errorf("node %s is powered off", m.node.Name)
	}
	m.stopKubelet()
	m.startKubelet(kubeletStart{})
	return nil
}

func (m *machine) close() {
	m.stack.close()
	_ = m.kill() // Only sockets can fail, and none is left.
}

func (m *machine) powerOff() error {
	// The network goes first, so that no peer hears of the programs' end.
	err := m.stack.setOff(true)
	if m.containers == nil {
		return err
	}
	m.stopKubelet()
	m.containers.stop()
	m.containers = nil
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.sandboxes {
		m.stack.lose(s.ip)
	}
	return err
}

// reroute changes the way to the API server, for the kubelet and the pods.
func (m *machine) reroute(to *route) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.route.Store(to)
	if m.kubelet != nil {
		m.kubelet.routeChanged()
	}
	return m.stack.setUplink(m.fleet.uplink.fate(to))
}

func (m *machine) connected() bool { return m.route.Load() == m.fleet.uplink.open }

func (m *machine) refused() bool { return m.route.Load() == m.fleet.uplink.cut }

// wake has the kubelet look for news, from the API server or of its pods.
func (m *machine) wake() {
	select {
	case m.woken <- struct{}{}:
	default:
	}
}
