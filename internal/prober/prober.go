// Package prober protects the tenants of a host cluster from meltdowns. It runs a
// tenantLoop for each: the reader makes the requests that a [hold.Monitor] schedules,
// the actuator applies its verdict to the dependents, and the reporter tells of both.
package prober

import (
	"cmp"
	"context"
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/kube/events"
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
	// Surge, unless nil, is told when many holds begin to race their deadlines, and when that is over.
	Surge func(surging bool)
}

// Prober runs a tenantLoop for each tenant.
type Prober struct {
	cfg       Config
	opts      Options
	tenants   *tenant.Watcher
	host      *dependent.Host
	events    *events.Writer
	metrics   *metrics
	publisher *statusPublisher
	history   history
	connect   connector
	reads     readQueue
}

// New returns a Prober. It makes no request.
func New(cfg Config, opts Options) (*Prober, error) {
	tenants, tenantsErr := tenant.NewWatcher(opts.Cluster, cfg.SecretName, opts.Namespaces)
	host, hostErr := dependent.NewHost(opts.Cluster)
	writer, writerErr := events.NewWriter(throttle.Apart(opts.Cluster), "holdfast-prober", opts.Elector.Lease())
	publisher, publisherErr := newStatusPublisher(cfg, opts)
	if err := cmp.Or(tenantsErr, hostErr, writerErr, publisherErr); err != nil {
		return nil, err
	}
	publishDependents(opts.Registerer, cfg.Dependents)
	reads := newReadQueue(host.ScaleDownsWaiting)
	registerQueues(opts, reads, host)
	return &Prober{
		cfg: cfg, opts: opts, tenants: tenants, host: host, events: writer, metrics: newMetrics(opts), publisher: publisher,
		history: newHistory(opts.Elector), reads: reads,
		connect: func(access tenant.Access) (tenantClient, error) { return tenant.NewClient(access) },
	}, nil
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
	wg.Go(func() { p.events.Run(ctx) })
	if p.opts.Surge != nil {
		wg.Go(func() { p.host.FollowSurges(ctx, p.opts.Surge) })
	}
	if !p.opts.ObserveOnly {
		wg.Go(func() { p.publisher.run(ctx, p.opts.Elector.SetAnnotation) })
		wg.Go(func() { p.history.run(ctx) })
	}

	newTenantLoops(p).run(ctx)
}

// goStoppable runs f in wg. stop ends f's context and waits for it.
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
