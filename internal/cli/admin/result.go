package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// confirmTimeout is how long a prober gets to show that it has seen an override. It
// is longer than a change of leader, and than a dead one can pass for alive.
const confirmTimeout = 25 * time.Second

// Outcome is what became of one tenant.
type Outcome string

// The values of Outcome.
const (
	Held     Outcome = "held"
	Released Outcome = "released"
	Skipped  Outcome = "skipped"
	Failed   Outcome = "failed"
)

// Result is the output of holdfast hold or release for one tenant. Its text is
// safe for a terminal.
type Result struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Part is set for the cluster's own hold, and with Node for one of its nodes.
	Part    Part    `json:"part,omitempty"`
	Node    bool    `json:"-"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
	// DryRun means that the Outcome is what would have been tried.
	DryRun bool `json:"dryRun,omitempty"`
	// Dependents are those that were restored, in that order.
	Dependents []Dependent `json:"dependents,omitempty"`
}

// Subject names what the result is about.
func (r Result) Subject() string {
	switch {
	case r.Node:
		return nodePrefix + r.Name
	case r.Part != "":
		return r.Name
	default:
		return r.Namespace + "/" + r.Name
	}
}

// task is the work on one tenant. It is open until it has an outcome.
type task struct {
	TenantRecords
	outcome    Outcome
	detail     string
	dependents []Dependent
	// confirmedAt is when a hold was asked for, or last seen in the prober's report.
	confirmedAt time.Time
}

func (t *task) end(outcome Outcome, format string, args ...any) {
	t.outcome, t.detail = outcome, fmt.Sprintf(format, args...)
}

type tasks []*task

func newTasks(tenants []TenantRecords) (ts tasks) {
	for _, s := range tenants {
		ts = append(ts, &task{TenantRecords: s})
	}
	return ts
}

func (ts tasks) open() tasks {
	return slices.DeleteFunc(slices.Clone(ts), func(t *task) bool { return t.outcome != "" })
}

// each runs f on up to limit open tasks at a time. An error fails that task only.
func (ts tasks) each(limit int, f func(*task) error) {
	var g errgroup.Group
	g.SetLimit(limit)
	for _, t := range ts.open() {
		g.Go(func() error {
			if err := f(t); err != nil {
				t.end(Failed, "%v", err)
			}
			return nil
		})
	}
	_ = g.Wait()
}

func (ts tasks) results(dryRun bool) []Result {
	results := []Result{}
	for _, t := range ts {
		results = append(results, Result{
			Namespace: t.Namespace, Name: terminal.Safe(t.Name),
			Outcome: t.outcome, Detail: terminal.Safe(t.detail), DryRun: dryRun, Dependents: t.dependents,
		})
	}
	return results
}

// override stores a tenant's overrides, and takes in what has changed since it was listed.
func (h *Host) override(ctx context.Context, t *task, overrides hold.Overrides, dryRun bool) error {
	updated, err := h.Tenants.SetOverrides(ctx, t.Tenant, overrides, dryRun)
	if err == nil {
		t.Overrides, t.Inactive = updated.Overrides, updated.Inactive
	}
	return err
}
