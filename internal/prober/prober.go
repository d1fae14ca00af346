// Package prober protects the tenants of a host cluster from meltdowns. For
// each one it reads what heartbeat asks for, and scales the dependents as
// heartbeat's verdict demands.
package prober

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/dependent"
	"github.com/holdfast-k8s/holdfast/internal/tenant"
	"github.com/holdfast-k8s/holdfast/internal/throttle"
)

// LeaseName is dependency-watchdog's election lease. Sharing it means that the
// two never act at once during a rollout.
const LeaseName = "dwd-prober-leader-election"

// Leadership says whether this replica is the one that acts.
type Leadership interface {
	// Leading returns the answer, and a channel that is closed when it changes.
	Leading() (bool, <-chan struct{})
	// Post sets the text that others can read while this replica leads.
	Post(notice string)
}

// Options are what a Prober needs besides its Config.
type Options struct {
	// Host is the cluster that runs the tenants' control planes. Its rate limit
	// does not apply to lowering.
	Host *rest.Config
	// Namespaces are those that may have tenants.
	Namespaces tenant.Namespaces
	// Leadership gates writes and Events. Every replica reads the tenants, so
	// that one which takes over in an outage has its verdict ready.
	Leadership Leadership
	// ObserveOnly reports holds without touching a dependent.
	ObserveOnly bool
	// Lease takes the Events that a tenant's namespace refuses.
	Lease      types.NamespacedName
	Registerer prometheus.Registerer
}

// Prober runs a guard for each tenant.
type Prober struct {
	cfg       Config
	opts      Options
	directory *tenant.Directory
	host      *dependent.Host
	events    *events
	metrics   *metrics
	desk      *desk
}

// New returns a Prober. It makes no request.
func New(cfg Config, opts Options) (*Prober, error) {
	directory, err := tenant.NewDirectory(opts.Host, cfg.SecretName, opts.Namespaces)
	if err != nil {
		return nil, err
	}
	host, err := dependent.NewHost(opts.Host)
	if err != nil {
		return nil, err
	}
	events, err := newEvents(throttle.Apart(opts.Host), opts.Lease)
	if err != nil {
		return nil, err
	}
	desk, err := newDesk(cfg, opts)
	if err != nil {
		return nil, err
	}
	return &Prober{cfg: cfg, opts: opts, directory: directory, host: host, events: events, metrics: newMetrics(opts), desk: desk}, nil
}

// Ready reports whether the tenants have been found.
func (p *Prober) Ready() bool { return p.directory.Ready() }

// Run returns when ctx has ended and nothing more will be written to a
// dependent. It leaves a hold standing, for the next leader to continue.
func (p *Prober) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { p.host.Run(ctx) })
	wg.Go(func() { p.events.run(ctx) })
	if !p.opts.ObserveOnly {
		wg.Go(func() { p.desk.run(ctx, p.opts.Leadership.Post) })
	}

	type running struct {
		*guard
		stop func()
	}
	namespaces := map[string]map[string]running{}
	p.directory.Run(ctx, func(listing tenant.Listing) {
		gone, kept := namespaces[listing.Namespace], map[string]running{}
		for _, t := range listing.Tenants {
			r, ok := gone[t.Name]
			if ok {
				r.update(t)
			} else {
				r.guard = newGuard(p, klog.FromContext(ctx), t)
				r.stop = start(ctx, &wg, func(ctx context.Context) { r.run(ctx, listing.Existing) })
			}
			kept[t.Name] = r
			delete(gone, t.Name)
		}
		for _, r := range gone {
			r.stop()
			r.report.removed()
		}
		namespaces[listing.Namespace] = kept
		if len(kept) == 0 {
			delete(namespaces, listing.Namespace)
		}
	})
}

// start runs f in wg. stop ends f's context and waits for it.
func start(ctx context.Context, wg *sync.WaitGroup, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	wg.Go(func() {
		defer close(done)
		f(ctx)
	})
	return func() {
		cancel()
		<-done
	}
}
