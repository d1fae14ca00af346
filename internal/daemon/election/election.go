// Package election chooses the replica that acts.
package election

import (
	"context"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
)

// releaseTimeout fits in the 5 s that Gardener gives a pod to terminate.
const releaseTimeout = 3 * time.Second

// Config names the Lease, and has client-go's three timings for it.
type Config struct {
	Lease                                     types.NamespacedName
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// Elector is this replica's place in an election.
type Elector struct {
	lease   types.NamespacedName
	leases  *leaseClient
	lock    resourcelock.Interface
	elector *leaderelection.LeaderElector // nil if unopposed

	mu      sync.Mutex
	leading bool
	changed chan struct{}
}

// Unopposed returns an Elector that always leads, and never touches a Lease.
func Unopposed(lease types.NamespacedName) *Elector { return &Elector{lease: lease, leading: true} }

// Manual is for tests. It returns an Elector that leads when it is told to, and not at first.
func Manual() (e *Elector, setLeading func(bool)) {
	e = &Elector{changed: make(chan struct{})}
	return e, func(leading bool) { e.set(func() bool { return leading }) }
}

// UnopposedAt returns an Elector that always leads and never takes the Lease, but
// writes its annotation there while nobody holds it.
func UnopposedAt(cluster *rest.Config, cfg Config) (*Elector, error) {
	c, err := newLeaseClient(cluster, cfg)
	return &Elector{lease: cfg.Lease, leading: true, leases: c}, err
}

// New returns an Elector, or an error if the timings contradict each other.
func New(cluster *rest.Config, cfg Config) (*Elector, error) {
	c, err := newLeaseClient(cluster, cfg)
	if err != nil {
		return nil, err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}

	e := &Elector{lease: cfg.Lease, leases: c, changed: make(chan struct{}), lock: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: cfg.Lease.Namespace, Name: cfg.Lease.Name},
		Client:     c,
		LockConfig: resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID())},
	}}
	e.elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          e.lock,
		LeaseDuration: cfg.LeaseDuration,
		RenewDeadline: cfg.RenewDeadline,
		RetryPeriod:   cfg.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: e.begin,
			OnStoppedLeading: func() { e.set(func() bool { return false }) },
		},
	})
	return e, err
}

// Lease returns the name of the election's Lease.
func (e *Elector) Lease() types.NamespacedName { return e.lease }

// WhileLeading calls lead each time that this replica becomes the leader, until ctx ends.
// lead's context ends when the Lease is lost, but not with ctx: a leader that is told to
// stop may still write, and must watch ctx itself.
func (e *Elector) WhileLeading(ctx context.Context, lead func(leading context.Context)) {
	for ctx.Err() == nil {
		leading, changed := e.Leading()
		session, stop := context.WithCancel(context.WithoutCancel(ctx))
		done := make(chan struct{})
		if leading {
			go func() {
				defer close(done)
				lead(session)
			}()
		} else {
			close(done)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			select {
			case <-changed:
			case <-done:
			}
		}
		stop()
		<-done
	}
}

// Leading reports whether this replica leads, and returns a channel that is
// closed when that changes.
func (e *Elector) Leading() (bool, <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.leading, e.changed
}

// begin runs in a goroutine of its own, possibly after the Lease has been lost.
func (e *Elector) begin(session context.Context) {
	e.set(func() bool { return e.leading || session.Err() == nil })
}

func (e *Elector) set(leading func() bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if now := leading(); now != e.leading {
		e.leading = now
		close(e.changed)
		e.changed = make(chan struct{})
	}
}

// Run takes part in the election for as long as work runs, and tries again
// whenever it has lost the Lease. It hands the Lease over once work has
// returned, so that two replicas never act at once.
func (e *Elector) Run(ctx context.Context, work func(context.Context)) {
	if e.elector == nil {
		e.runUnopposed(ctx, work)
		return
	}

	electing, stopElecting := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	wg.Go(func() {
		for electing.Err() == nil {
			e.elector.Run(electing)
		}
	})
	work(ctx)
	stopElecting()
	wg.Wait()

	if err := e.release(context.WithoutCancel(ctx)); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot hand over the Lease; it will expire")
	}
}

// release does what client-go's ReleaseOnCancel would. That option also tries to
// release a Lease that could not be renewed, and meanwhile lets the leader go on
// past the Lease's expiry.
func (e *Elector) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := e.lock.Get(ctx)
		if err != nil || record.HolderIdentity != e.lock.Identity() {
			return err
		}
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		return e.lock.Update(ctx, *record)
	})
}
