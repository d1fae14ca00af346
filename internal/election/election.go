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

// resignTimeout fits in the 5 s that Gardener gives a pod to terminate.
const resignTimeout = 3 * time.Second

// Config names the Lease, and has client-go's three timings for it.
type Config struct {
	Lease                                     types.NamespacedName
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// Seat is this replica's place in an election.
type Seat struct {
	board   *board
	lock    resourcelock.Interface
	elector *leaderelection.LeaderElector // nil if unopposed

	mu      sync.Mutex
	leading bool
	changed chan struct{}
}

// Unopposed returns a Seat that always leads, and never touches a Lease.
func Unopposed() *Seat { return &Seat{leading: true} }

// UnopposedAt returns a Seat that always leads and never takes the Lease, but
// posts its notice there while nobody holds it.
func UnopposedAt(cluster *rest.Config, cfg Config) (*Seat, error) {
	b, err := newBoard(cluster, cfg)
	return &Seat{leading: true, board: b}, err
}

// New returns a Seat, or an error if the timings contradict each other.
func New(cluster *rest.Config, cfg Config) (*Seat, error) {
	b, err := newBoard(cluster, cfg)
	if err != nil {
		return nil, err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}

	s := &Seat{board: b, changed: make(chan struct{}), lock: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: cfg.Lease.Namespace, Name: cfg.Lease.Name},
		Client:     b,
		LockConfig: resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID())},
	}}
	s.elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          s.lock,
		LeaseDuration: cfg.LeaseDuration,
		RenewDeadline: cfg.RenewDeadline,
		RetryPeriod:   cfg.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: s.begin,
			OnStoppedLeading: func() { s.set(func() bool { return false }) },
		},
	})
	return s, err
}

// Leading reports whether this replica leads, and returns a channel that is
// closed when that changes.
func (s *Seat) Leading() (bool, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leading, s.changed
}

// begin runs in a goroutine of its own, possibly after the term has ended.
func (s *Seat) begin(term context.Context) {
	s.set(func() bool { return s.leading || term.Err() == nil })
}

func (s *Seat) set(leading func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := leading(); now != s.leading {
		s.leading = now
		close(s.changed)
		s.changed = make(chan struct{})
	}
}

// Run takes part in the election for as long as work runs, and stands again
// whenever it has lost the Lease. It hands the Lease over once work has
// returned, so that two replicas never act at once.
func (s *Seat) Run(ctx context.Context, work func(context.Context)) {
	if s.elector == nil {
		s.runUnopposed(ctx, work)
		return
	}

	campaign, withdraw := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	wg.Go(func() {
		for campaign.Err() == nil {
			s.elector.Run(campaign)
		}
	})
	work(ctx)
	withdraw()
	wg.Wait()

	if err := s.resign(context.WithoutCancel(ctx)); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot hand over the Lease; it will expire")
	}
}

// resign does what client-go's ReleaseOnCancel would. That option also tries to
// release a Lease that could not be renewed, and meanwhile lets the term go on
// past the Lease's expiry.
func (s *Seat) resign(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, resignTimeout)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := s.lock.Get(ctx)
		if err != nil || record.HolderIdentity != s.lock.Identity() {
			return err
		}
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		return s.lock.Update(ctx, *record)
	})
}
