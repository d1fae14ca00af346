// Package daemon is the one way to run a part: its flags, log, cluster, election,
// endpoints and live tuning.
package daemon

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon/buildinfo"
	"github.com/holdfast-k8s/holdfast/internal/daemon/diagnostics"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/daemon/tuning"
)

// A Part is what a daemon runs. Every replica runs it, and it asks its Elector when to act.
type Part interface {
	// Run returns when ctx has ended and the part has stopped. It joins the election by
	// calling [election.Elector.Run].
	Run(ctx context.Context) error
	// Ready answers the readiness probe.
	Ready() bool
}

// A Runtime is what a part gets from the daemon.
type Runtime struct {
	// Cluster is the one that the part runs in. Its rate limit follows live tuning.
	Cluster    *rest.Config
	Elector    *election.Elector
	Registerer prometheus.Registerer
	// ObserveOnly means that the part changes nothing. Its Elector then always leads.
	ObserveOnly bool
}

// A Spec describes a part.
type Spec struct {
	// Name is its command's. With holdfast- before it, it names its ControllerReconciler.
	Name string
	// Lease is the name of its election Lease.
	Lease string
	// Annotates is for a part that keeps an annotation on that Lease, even without an election.
	Annotates bool
	// Connect, unless nil, changes how the part reaches its cluster.
	Connect func(*rest.Config) (*rest.Config, error)
	// New makes no request.
	New func(Runtime) (Part, error)
}

// UntilSignal returns a context that ends at SIGTERM or an interrupt. A second one kills
// the process.
func UntilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// Run runs a part until a signal. describe checks the part's own flags and config file, which
// comes before anything that needs a cluster.
func (f *Flags) Run(ctx context.Context, describe func(klog.Logger) (Spec, error)) error {
	ctx, stop := UntilSignal(ctx)
	defer stop()
	log, level := f.logger()
	ctx = klog.NewContext(ctx, log)
	spec, err := describe(log)
	if err != nil {
		return err
	}

	name := "holdfast-" + spec.Name
	cluster, err := f.Cluster(name)
	if err == nil && spec.Connect != nil {
		cluster, err = spec.Connect(cluster)
	}
	if err != nil {
		return err
	}
	tuner, err := tuning.New(name, cluster, level)
	if err != nil {
		return err
	}
	registry := diagnostics.NewRegistry()
	runtime := Runtime{Cluster: tuner.Limit(cluster), Registerer: registry, ObserveOnly: f.observeOnly}
	if runtime.Elector, err = f.elector(runtime.Cluster, spec); err != nil {
		return err
	}
	part, err := spec.New(runtime)
	if err != nil {
		return err
	}

	stopServing, err := diagnostics.Serve(ctx, f.addresses, registry, part.Ready)
	if err != nil {
		return err
	}
	defer stopServing()
	defer tuner.Start(ctx)()
	log.Info("Starting the "+spec.Name, "version", buildinfo.Version(), "apiServer", cluster.Host,
		"observeOnly", f.observeOnly, "leaderElection", f.elects(), "lease", runtime.Elector.Lease().String())
	defer log.Info("Stopped the " + spec.Name)
	return part.Run(ctx)
}

func (f *Flags) elects() bool { return f.elect && !f.observeOnly }

func (f *Flags) elector(cluster *rest.Config, spec Spec) (elector *election.Elector, err error) {
	cfg := f.Election
	if cfg.Lease.Name = spec.Lease; cfg.Lease.Namespace == "" {
		if cfg.Lease.Namespace, _, err = f.loader().Namespace(); err != nil {
			return nil, fmt.Errorf("cannot choose a --leader-election-namespace: %w", err)
		}
	}
	switch {
	case f.elects():
		if elector, err = election.New(cluster, cfg); err != nil {
			err = fmt.Errorf("the --leader-elect-* flags: %w", err)
		}
		return elector, err
	case spec.Annotates:
		return election.UnopposedAt(cluster, cfg)
	}
	return election.Unopposed(cfg.Lease), nil
}
