package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

const (
	// surgeNodes are few, since each is a Machine for every tenant.
	surgeNodes = 5
	// podsPerNode is under a simulated node's capacity.
	podsPerNode = 400
)

// rights are the permissions of a prober in the host.
type rights string

const (
	chartRights    rights = "chart"
	gardenerRights rights = "gardener"
)

func (r rights) String() string { return string(r) }

// surge stops the clock when a controller manager's pod is deleted. Each prober gets a lab
// to itself, one after another.
func (b *bench) surge(ctx context.Context) (*report.Report, error) {
	cases, err := pick([]rights{chartRights, gardenerRights}, b.cases)
	if err != nil {
		return nil, err
	}
	tenants := cmp.Or(b.tenants, 200)
	r := &report.Report{
		Title:   fmt.Sprintf("%d tenants with three dependents each, cut off at once; the host's controller manager at 20 requests a second", tenants),
		Columns: []string{"Prober", "Rights", "Pod deleted in time", "Least lead", "Median lead", "Lease lost"},
	}
	inTime := report.NotJudged
	for i, p := range b.probers {
		for _, granted := range cases {
			t := &surgeTrial{bench: b, prober: p, rights: granted, tenants: tenants}
			if err := runTrials(ctx, b, []*surgeTrial{t}); err != nil {
				return nil, err
			}
			r.AddRow(p.name, granted.String(), outOf(stats.Count(t.leads, lead.inTime), tenants),
				slices.Min(t.leads).String(), stats.Median(t.leads).String(), fmt.Sprint(t.leaseLost))
			if i == 0 && granted == chartRights {
				inTime = report.MetIf(all(t.leads, lead.inTime))
			}
		}
	}
	r.AddTarget("With the chart's rights, "+b.probers[0].name+" is in time for every tenant", inTime)
	return r, nil
}

type surgeTrial struct {
	bench   *bench
	prober  prober
	rights  rights
	tenants int

	testbed   *testbed
	pods      *managerPods
	lease     *leaseWatch
	leads     []lead
	leaseLost int
}

func (t *surgeTrial) String() string { return fmt.Sprintf("surge-%s-%s", t.prober.name, t.rights) }

func (t *surgeTrial) setUp(ctx context.Context, l *lab.Lab) error {
	tenant, err := startTenant(ctx, l, tenantOptions{nodes: surgeNodes, hosted: true})
	if err != nil {
		return err
	}
	h, err := host.StartUnmanaged(ctx, l, "seed", 1+3*t.tenants/podsPerNode)
	if err != nil {
		return err
	}
	s, err := newInstanceOn(ctx, h, tenant, t.prober, gardenerConfig)
	if err != nil {
		return err
	}
	if t.rights == chartRights {
		// Gardener's rules have the one for the dependents, which the chart would add.
		if s.account, err = h.ChartAccount(ctx, seed.Namespace, "prober", seed.ProberRules()...); err != nil {
			return err
		}
	}

	// At the stock limit it would take minutes to start the pods.
	fast, err := h.StartControllerManager(ctx, lab.ControllerManagerOptions{Name: "set-up", Args: []string{
		"--controllers=deployment-controller,replicaset-controller,node-lifecycle-controller", "--kube-api-qps=1000", "--kube-api-burst=1000",
	}})
	if err != nil {
		return err
	}
	if err := s.enrolAtOnce(ctx, t.tenants); err != nil {
		return err
	}
	fast.Kill()
	if _, err := h.StartControllerManager(ctx, lab.ControllerManagerOptions{}); err != nil {
		return err
	}
	if t.pods, err = watchManagerPods(ctx, h.Cluster); err != nil {
		return err
	}
	t.testbed, t.lease, err = s.startLeader(ctx)
	return err
}

func (t *surgeTrial) measure(ctx context.Context) error {
	if running := t.pods.running(); running != t.tenants {
		return fmt.Errorf("%d controller managers have a pod before the cut", running)
	}
	mark, err := t.testbed.cutUntilDeadline(ctx, t.bench)
	if err != nil {
		return err
	}
	if err := t.testbed.waitUntil(ctx, t.bench.patience-time.Since(mark), func() bool { return t.pods.running() == 0 }); err != nil {
		return err
	}
	t.leads, t.leaseLost = leadsBefore(mark, t.pods.stopped(), t.tenants), t.lease.lost()
	return nil
}

// startLeader starts the prober with leader election, and returns when it watches its shoots.
func (s *instance) startLeader(ctx context.Context) (*testbed, *leaseWatch, error) {
	lease, err := watchLease(ctx, s.seed.Cluster)
	if err != nil {
		return nil, nil, err
	}
	if err := s.startReplica("prober", "--enable-leader-election=true", "--leader-election-namespace="+seed.Namespace); err != nil {
		return nil, nil, err
	}
	a := &testbed{tenant: s.tenant, instances: []*instance{s}}
	return a, lease, a.wait(ctx, warmUp)
}

// cutUntilDeadline cuts the tenant off, and returns at the earliest moment at which a controller
// manager could mark a node. None runs: all shoots share the nodes, and would give way for one's marks.
func (a *testbed) cutUntilDeadline(ctx context.Context, b *bench) (time.Time, error) {
	if err := a.wait(ctx, b.moment(0, renewal)); err != nil {
		return time.Time{}, err
	}
	if err := a.checkHealthy(); err != nil {
		return time.Time{}, fmt.Errorf("before the cut: %w", err)
	}
	log.Print("  cut")
	if err := a.tenant.cut(); err != nil {
		return time.Time{}, err
	}
	if err := a.wait(ctx, time.Second); err != nil { // for the renewals that were under way
		return time.Time{}, err
	}
	mark, err := a.tenant.earliestMark(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return mark, a.wait(ctx, time.Until(mark))
}
