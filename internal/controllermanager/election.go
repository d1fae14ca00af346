package controllermanager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	apiserverhealthz "k8s.io/apiserver/pkg/server/healthz"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	genericapp "k8s.io/controller-manager/app"
	managerfeatures "k8s.io/controller-manager/pkg/features"
	"k8s.io/controller-manager/pkg/leadermigration"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	"k8s.io/kubernetes/pkg/features"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// overdueLease is how long past its Lease's expiry a leader still counts as healthy.
const overdueLease = 20 * time.Second

func releasesOnExit() bool {
	return utilfeature.DefaultFeatureGate.Enabled(managerfeatures.ControllerManagerReleaseLeaderElectionLockOnExit)
}

func coordinated() bool {
	return utilfeature.DefaultFeatureGate.Enabled(features.CoordinatedLeaderElection)
}

// candidate is this process in the elections that it stands for.
type candidate struct {
	*manager
	identity string
	watchdog *leaderelection.HealthzAdaptor
}

// runElected runs the controllers once it holds the Lease. If it loses that, the
// process exits.
func (m *manager) runElected(ctx context.Context) error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	c := candidate{m, hostname + "_" + string(uuid.NewUUID()), leaderelection.NewLeaderHealthzAdaptor(overdueLease)}
	if m.holdsNodes() {
		c.identity += hold.ControllerManagerSuffix
	}
	m.health.AddHealthChecker(c.watchdog)
	group, ctx := errgroup.WithContext(ctx)
	if coordinated() {
		if err := c.announce(ctx, group); err != nil {
			return err
		}
	}

	generic := m.ComponentConfig.Generic
	main, started := app.NewControllerDescriptors(), make(chan struct{})
	if leadermigration.Enabled(&generic) {
		var migrated descriptors
		main, migrated = split(main, leadermigration.NewLeaderMigrator(&generic.LeaderMigration, component).FilterFunc)
		group.Go(func() error {
			// Only the holder of the main Lease stands, so that one process has both.
			select {
			case <-started:
			case <-ctx.Done():
				return nil
			}
			return c.lead(ctx, generic.LeaderMigration.ResourceLock, generic.LeaderMigration.LeaderName, func(ctx context.Context) error {
				return m.runControllers(ctx, migrated, func() {})
			})
		})
	}
	group.Go(func() error {
		return c.lead(ctx, generic.LeaderElection.ResourceLock, generic.LeaderElection.ResourceName, func(ctx context.Context) error {
			return m.runControllers(ctx, main, func() { close(started) })
		})
	})
	return group.Wait()
}

// holdsNodes reports whether this process will, once it leads.
func (m *manager) holdsNodes() bool {
	return m.hold.enabled && !m.hold.observeOnly &&
		genericapp.IsControllerEnabled(names.NodeLifecycleController, nil, m.ComponentConfig.Generic.Controllers)
}

// split sorts controllers by the Lease that they run under. Those that have moved
// to another component are in neither set.
func split(all descriptors, owner leadermigration.FilterFunc) (main, migrated descriptors) {
	under := func(lease leadermigration.FilterResult) descriptors {
		kept := maps.Clone(all)
		maps.DeleteFunc(kept, func(name string, _ *app.ControllerDescriptor) bool {
			return owner(name) != lease || name == names.ServiceAccountTokenController
		})
		return kept
	}
	main, migrated = under(leadermigration.ControllerNonMigrated), under(leadermigration.ControllerMigrated)
	main[names.ServiceAccountTokenController] = all[names.ServiceAccountTokenController]
	return main, migrated
}

// announce keeps a LeaseCandidate, from which the API server picks the leader.
func (c candidate) announce(ctx context.Context, group *errgroup.Group) error {
	semver := func(v *utilversion.Version) string { return fmt.Sprintf("%d.%d.%d", v.Major(), v.Minor(), v.Patch()) }
	leaseCandidate, synced, err := leaderelection.NewCandidate(c.Client, metav1.NamespaceSystem, c.identity, component,
		semver(c.versions().BinaryVersion()), semver(c.versions().EmulationVersion()), coordinationv1.OldestEmulationVersion)
	if err != nil {
		return err
	}
	c.health.AddHealthChecker(apiserverhealthz.NewInformerSyncHealthz(synced))
	group.Go(func() error {
		leaseCandidate.Run(ctx)
		return nil
	})
	return nil
}

// lead waits for a Lease and then calls work, which must run until its context
// ends. The Lease is renewed until work has returned.
func (c candidate) lead(ctx context.Context, lockType, lease string, work func(context.Context) error) error {
	timing := c.ComponentConfig.Generic.LeaderElection
	lock, err := resourcelock.NewFromKubeconfig(lockType, timing.ResourceNamespace, lease,
		resourcelock.ResourceLockConfig{Identity: c.identity, EventRecorder: c.EventRecorder}, c.Kubeconfig, timing.RenewDeadline.Duration)
	if err != nil {
		return err
	}
	campaign, withdraw := context.WithCancel(context.WithoutCancel(ctx))
	elected := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name:            lease,
		Lock:            lock,
		LeaseDuration:   timing.LeaseDuration.Duration,
		RenewDeadline:   timing.RenewDeadline.Duration,
		RetryPeriod:     timing.RetryPeriod.Duration,
		ReleaseOnCancel: releasesOnExit(),
		Coordinated:     coordinated(),
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(elected) },
			OnStoppedLeading: func() {
				// Controllers can take seconds to stop, and another process may
				// be leading already.
				if campaign.Err() == nil {
					klog.FromContext(ctx).Error(errors.New("leaderelection lost"), "Exiting", "lease", lease)
					klog.FlushAndExit(klog.ExitFlushTimeout, 1)
				}
			},
		},
	})
	if err != nil {
		withdraw()
		return fmt.Errorf("the --leader-elect-* flags: %w", err)
	}
	c.watchdog.SetLeaderElection(elector)

	var running sync.WaitGroup
	defer running.Wait()
	defer withdraw()
	running.Go(func() { elector.Run(campaign) })
	select {
	case <-elected:
		return work(ctx)
	case <-ctx.Done():
		return nil
	}
}
