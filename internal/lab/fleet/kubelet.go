package fleet

import (
	"context"
	"math/rand/v2"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-helpers/apimachinery/lease"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A kubelet is one run of a machine's kubelet. It starts out knowing nothing.
type kubelet struct {
	*machine
	threads *group

	// The machine's mu guards these.
	nodeWatch, podWatch watch
	listed              bool // whether the watches were ever open

	nextReport time.Time // Only the goroutine of run uses it.
}

// A kubeletStart says how a kubelet begins. The zero value is a restart.
type kubeletStart struct {
	// registered says that the Node has just been created, so the API server is there.
	registered bool
	// The first renewal and the first comparison of status wait this long.
	leaseDelay, statusDelay time.Duration
}

// startKubelet and stopKubelet need the lock on the power.
func (m *machine) startKubelet(start kubeletStart) {
	renewal := m.fleet.Renewal()
	k := &kubelet{machine: m, threads: m.newGroup(), nodeWatch: newWatch(renewal), podWatch: newWatch(renewal)}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kubelet = k
	if start.registered {
		k.nextReport = time.Now().Add(rand.N(statusReportInterval))
		k.openWatches()
	} else {
		k.threads.start(k.list)
	}
	k.threads.start(func(ctx context.Context) { k.renewLease(ctx, start.leaseDelay) })
	k.threads.start(func(ctx context.Context) { k.run(ctx, start.statusDelay) })
}

func (m *machine) stopKubelet() {
	m.mu.Lock()
	k := m.kubelet
	m.kubelet = nil
	m.mu.Unlock()
	k.threads.stop()

	m.mu.Lock()
	defer m.mu.Unlock()
	if isClosed(m.podsKnown) {
		m.podsKnown = make(chan struct{})
	}
}

// register creates the lease too, so that it exists before the first renewal is due.
func (m *machine) register(ctx context.Context, client kubernetes.Interface) error {
	node, err := client.CoreV1().Nodes().Create(ctx, m.nodeObject(), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	m.uid.Store(&node.UID)
	_, err = client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: m.owner()},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &node.Name,
			LeaseDurationSeconds: &m.fleet.opts.LeaseDurationSeconds,
			RenewTime:            new(metav1.NewMicroTime(m.clock.Now())),
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil // It has outlasted an earlier Node, and the next renewal takes it over.
	}
	return err
}

func (m *machine) owner() []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: m.node.Name, UID: *m.uid.Load()}}
}

// run acts on news at once. It compares its status with the API server's only once in
// each renewal interval, which at the default of 10 s is when a real kubelet does.
func (k *kubelet) run(ctx context.Context, delay time.Duration) {
	due := time.NewTimer(delay)
	defer due.Stop()
	for {
		periodic := false
		select {
		case <-ctx.Done():
			return
		case <-k.woken:
		case <-due.C:
			due.Reset(k.fleet.Renewal())
			periodic = true
		}
		if k.connected() {
			k.syncNode(ctx, periodic)
			k.syncPods(ctx, periodic)
		}
	}
}

func (k *kubelet) renewLease(ctx context.Context, delay time.Duration) {
	if !lab.Sleep(ctx, delay) {
		return
	}
	setOwner := func(l *coordinationv1.Lease) error {
		l.OwnerReferences = k.owner()
		return nil
	}
	lease.NewController(&k.clock, k.fleet.uplink.client, k.node.Name, k.fleet.opts.LeaseDurationSeconds,
		nil, k.fleet.Renewal(), k.node.Name, corev1.NamespaceNodeLease, setOwner).Run(ctx)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
