// Package prober protects the tenants of a host cluster from meltdowns. For
// each one it reads what heartbeat asks for, and scales the dependents as
// heartbeat's verdict demands.
package prober

import (
	"context"
	"sync"

	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// LeaseName is dependency-watchdog's election lease. Sharing it means that the
// two never act at once during a rollout.
const LeaseName = "dwd-prober-leader-election"

// Options are what a Prober needs besides its Config.
type Options struct {
	// Runtime.Cluster is the host. Its rate limit does not apply to scaling down. Only the
	// leader writes, but every replica reads the tenants, so that one which takes over in an
	// outage has its verdict ready.
	daemon.Runtime
	// Namespaces are those that may have tenants.
	Namespaces tenant.Namespaces
}

// Prober runs a tenantLoop for each tenant.
type Prober struct {
	cfg       Config
	opts      Options
	tenants   *tenant.Watcher
	host      *dependent.Host
	events    *events
	metrics   *metrics
	publisher *statusPublisher
}

// New returns a Prober. It makes no request.
func New(cfg Config, opts Options) (*Prober, error) {
	tenants, err := tenant.NewWatcher(opts.Cluster, cfg.SecretName, opts.Namespaces)
	if err != nil {
		return nil, err
	}
	host, err := dependent.NewHost(opts.Cluster)
	if err != nil {
		return nil, err
	}
	events, err := newEvents(throttle.Apart(opts.Cluster), opts.Elector.Lease())
	if err != nil {
		return nil, err
	}
	publisher, err := newStatusPublisher(cfg, opts)
	if err != nil {
		return nil, err
	}
	return &Prober{cfg: cfg, opts: opts, tenants: tenants, host: host, events: events, metrics: newMetrics(opts), publisher: publisher}, nil
}

// Ready reports whether the tenants have been found.
func (p *Prober) Ready() bool { return p.tenants.Ready() }

// Run returns when ctx has ended and nothing more will be written to a
// dependent. It leaves a hold standing, for the next leader to continue.
func (p *Prober) Run(ctx context.Context) error {
	p.opts.Elector.Run(ctx, p.run)
	return nil
}

func (p *Prober) run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { p.host.Run(ctx) })
	wg.Go(func() { p.events.run(ctx) })
	if !p.opts.ObserveOnly {
		wg.Go(func() { p.publisher.run(ctx, p.opts.Elector.SetAnnotation) })
	}

	type running struct {
		*tenantLoop
		stop func()
	}
	namespaces := map[string]map[string]running{}
	p.tenants.Run(ctx, func(listing tenant.Listing) {
		gone, kept := namespaces[listing.Namespace], map[string]running{}
		for _, t := range listing.Tenants {
			r, ok := gone[t.Name]
			if ok {
				r.update(t)
			} else {
				r.tenantLoop = newTenantLoop(p, klog.FromContext(ctx), t)
				r.stop = goStoppable(ctx, &wg, func(ctx context.Context) { r.run(ctx, listing.Existing) })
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
func goStoppable(ctx context.Context, wg *sync.WaitGroup, f func(context.Context)) (stop func()) {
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
