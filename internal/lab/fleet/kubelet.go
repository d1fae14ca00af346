package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/apimachinery/lease"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A kubelet simulates one node.
type kubelet struct {
	fleet *Fleet
	node  Node
	uid   types.UID
	clock skewedClock
	route atomic.Pointer[route]
	port  kubeletPort

	woken chan struct{}
	// kill returns when the kubelet and its pods have ended.
	kill func()

	mu         sync.Mutex
	conditions []corev1.NodeCondition
	oomKills   map[containerID]oomKills

	// Only the goroutine of run uses these.
	sandboxes  map[types.UID]*sandbox
	nextReport time.Time
	children   sync.WaitGroup
}

// A skewedClock tells the wrong time at the right rate.
type skewedClock struct {
	clock.RealClock
	skew atomic.Int64
}

func (c *skewedClock) Now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

func (f *Fleet) startKubelet(ctx context.Context, node Node) (*kubelet, error) {
	k := &kubelet{
		fleet:      f,
		node:       node,
		woken:      make(chan struct{}, 1),
		conditions: healthyConditions(),
		oomKills:   map[containerID]oomKills{},
		sandboxes:  map[types.UID]*sandbox{},
		nextReport: time.Now().Add(rand.N(statusReportInterval)),
	}
	k.clock.skew.Store(int64(node.Skew))
	k.route.Store(f.uplink.open)
	var err error
	if k.port.serve, err = portServer(f.opts.API); err != nil {
		return nil, err
	}
	if k.port.addr, err = f.cluster.Lab().FreeAddr(); err != nil {
		return nil, err
	}
	f.cluster.Lab().OnClose(k.port.retire)
	if err := k.port.open(); err != nil {
		return nil, err
	}
	if err := k.register(ctx); err != nil {
		return nil, fmt.Errorf("register node %s: %w", node.Name, err)
	}

	power, powerOff := context.WithCancel(klog.NewContext(context.Background(), f.log.WithValues("node", node.Name)))
	done := make(chan struct{})
	k.kill = func() {
		k.port.retire()
		powerOff()
		<-done
	}
	err = f.cluster.Lab().Go(func(ctx context.Context) {
		defer close(done)
		defer context.AfterFunc(ctx, powerOff)()
		k.run(withRoute(power, &k.route))
	})
	if err != nil {
		return nil, err
	}
	return k, nil
}

// register creates the lease too, so that it exists before the first renewal is
// due. It uses the client without a timeout, which a busy machine could exceed.
func (k *kubelet) register(ctx context.Context) error {
	client := k.fleet.uplink.watcher
	node, err := client.CoreV1().Nodes().Create(ctx, k.nodeObject(), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	k.uid = node.UID
	_, err = client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: k.owner()},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &node.Name,
			LeaseDurationSeconds: &k.fleet.opts.LeaseDurationSeconds,
			RenewTime:            new(metav1.NewMicroTime(k.clock.Now())),
		},
	}, metav1.CreateOptions{})
	return err
}

func (k *kubelet) owner() []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: k.node.Name, UID: k.uid}}
}

// run syncs when a pod changes and once in each renewal interval, which at the
// default of 10 s is also when a real kubelet compares its status.
func (k *kubelet) run(ctx context.Context) {
	defer k.children.Wait()
	k.children.Go(func() { k.renewLease(ctx) })

	interval := k.fleet.Renewal()
	due := time.NewTimer(rand.N(interval))
	defer due.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.woken:
		case <-due.C:
			due.Reset(interval)
		}
		if k.connected() {
			k.syncNode(ctx)
			k.syncPods(ctx)
		}
	}
}

func (k *kubelet) renewLease(ctx context.Context) {
	// Real nodes do not boot at the same instant.
	if !lab.Sleep(ctx, rand.N(k.fleet.Renewal())) {
		return
	}
	setOwner := func(l *coordinationv1.Lease) error {
		l.OwnerReferences = k.owner()
		return nil
	}
	lease.NewController(&k.clock, k.fleet.uplink.client, k.node.Name, k.fleet.opts.LeaseDurationSeconds,
		nil, k.fleet.Renewal(), k.node.Name, corev1.NamespaceNodeLease, setOwner).Run(ctx)
}

func (k *kubelet) connected() bool { return k.route.Load() == k.fleet.uplink.open }

func (k *kubelet) wake() {
	select {
	case k.woken <- struct{}{}:
	default:
	}
}
