package prober

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// searchRetry is the wait before another search for the holds of unenrolled tenants.
const searchRetry = 30 * time.Second

// tenantLoops runs a tenantLoop for each tenant, and for each hold that has outlived
// its tenant's Secret. Only the goroutine of run touches its state.
type tenantLoops struct {
	prober     *Prober
	updates    chan tenant.Update
	unenrolled chan tenant.Tenant
	ended      chan *tenantLoop

	loops map[string]map[string]*tenantLoop // by namespace and name
	wg    sync.WaitGroup
}

func newTenantLoops(p *Prober) *tenantLoops {
	return &tenantLoops{
		prober: p, updates: make(chan tenant.Update), unenrolled: make(chan tenant.Tenant), ended: make(chan *tenantLoop),
		loops: map[string]map[string]*tenantLoop{},
	}
}

// run returns when ctx has ended, and every loop with it.
func (ls *tenantLoops) run(ctx context.Context) {
	defer ls.wg.Wait()
	ls.wg.Go(func() { ls.prober.tenants.Run(ctx, func(u tenant.Update) { send(ctx, ls.updates, u) }) })
	if !ls.prober.opts.ObserveOnly {
		ls.wg.Go(func() { ls.searchOnTakeover(ctx) })
	}
	for {
		select {
		case u := <-ls.updates:
			ls.apply(ctx, u)
		case t := <-ls.unenrolled:
			if ls.loops[t.Namespace][t.Name] == nil {
				ls.start(ctx, t, true)
			}
		case l := <-ls.ended:
			if ls.remove(l); !l.latest.Unenrolled() { // It was enrolled again just now.
				ls.start(ctx, l.latest, false)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (ls *tenantLoops) apply(ctx context.Context, u tenant.Update) {
	for name, l := range ls.loops[u.Namespace] {
		switch {
		case slices.ContainsFunc(u.Tenants, func(t tenant.Tenant) bool { return t.Name == name }):
		case l.latest.Gardener() || slices.ContainsFunc(u.Tenants, tenant.Tenant.Gardener):
			ls.remove(l) // Gardener decides what runs in this namespace.
		case l.latest.Inactive != "":
			ls.remove(l)
		default:
			l.update(l.latest.WithoutSecret())
		}
	}
	for _, t := range u.Tenants {
		if l := ls.loops[t.Namespace][t.Name]; l != nil {
			l.update(t)
		} else {
			ls.start(ctx, t, u.Initial)
		}
	}
}

func (ls *tenantLoops) start(ctx context.Context, t tenant.Tenant, initial bool) {
	l := &tenantLoop{prober: ls.prober, report: newReporter(ls.prober, klog.FromContext(ctx), t), tenant: t, latest: t, updates: make(chan tenant.Tenant, 1)}
	l.stop = goStoppable(ctx, &ls.wg, func(ctx context.Context) {
		if l.run(ctx, initial); ctx.Err() == nil {
			send(ctx, ls.ended, l)
		}
	})
	if ls.loops[t.Namespace] == nil {
		ls.loops[t.Namespace] = map[string]*tenantLoop{}
	}
	ls.loops[t.Namespace][t.Name] = l
}

func (ls *tenantLoops) remove(l *tenantLoop) {
	l.stop()
	l.report.removed()
	if delete(ls.loops[l.latest.Namespace], l.latest.Name); len(ls.loops[l.latest.Namespace]) == 0 {
		delete(ls.loops, l.latest.Namespace)
	}
}

// searchOnTakeover finds the holds whose Secret went before this replica could see it,
// each time that it becomes the leader.
func (ls *tenantLoops) searchOnTakeover(ctx context.Context) {
	for ctx.Err() == nil {
		leading, leadershipChanged := ls.prober.opts.Elector.Leading()
		var retry <-chan time.Time
		if !ls.prober.Ready() {
			_ = worker.Sleep(ctx, time.Second)
			continue
		} else if leading && !ls.search(ctx) {
			retry = time.After(searchRetry)
		}
		select {
		case <-retry:
		case <-leadershipChanged:
		case <-ctx.Done():
		}
	}
}

func (ls *tenantLoops) search(ctx context.Context) (complete bool) {
	recorded, err := ls.prober.host.RecordedTenants(ctx, ls.prober.cfg.Dependents)
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot search for the holds of tenants whose Secret has gone")
	}
	for id := range recorded {
		if t, ok := ls.prober.tenants.Unenrolled(id); ok {
			send(ctx, ls.unenrolled, t)
		}
	}
	return err == nil
}

func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
