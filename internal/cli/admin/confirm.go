package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

// risksShown keeps the question on the screen when a thousand tenants are released.
const risksShown = 10

var errDeclined = errors.New("nothing was released")

// confirm says what a release puts at risk, and asks if there is someone to ask.
func (h *Host) confirm(ctx context.Context, risks []string, dryRun bool) error {
	if len(risks) == 0 {
		return nil
	}
	warn := func() {
		for _, risk := range risks[:min(len(risks), risksShown)] {
			h.note("Warning: %s", risk)
		}
		if more := len(risks) - risksShown; more > 0 {
			h.note("Warning: and so for %d more", more)
		}
		h.note("Warning: late nodes that do not renew will go NotReady, and their pods will lose their endpoints. If they are alive, that causes the outage that the hold prevents.")
	}
	if dryRun || h.opts.Confirm == nil {
		warn()
	} else if !h.opts.Confirm(ctx, warn) {
		return errDeclined
	}
	return nil
}

// risks has a line for each hold that may be keeping late nodes Ready.
func (r reading) risks(now time.Time) (risks []string) {
	if c := r.cluster; c != nil && c.held(now) {
		// Only a leader honours that override. Without the policy's parameter, nothing is kept.
		atRisk := c.where(func(n NodeStatus) bool { return n.atRisk() && (!c.acting || n.Override != hold.OverrideKeep) })
		if c.nodesErr != nil {
			risks = append(risks, fmt.Sprintf("%s: it is not known whether its nodes renew: %v", ClusterName, c.nodesErr))
		}
		risks = append(risks, nodesAtRisk(atRisk)...)
	}
	for _, t := range r.Tenants {
		view, reported := r.Leader.View(t.NamespacedName)
		// In the first seconds of a hold, the report is behind the records.
		reported = reported && (view.State != status.StateHealthy || len(t.ScaledDown()) == 0)
		switch late := view.Late - view.Marked; {
		case t.Inactive != "", !view.Held && (reported || len(t.ScaledDown()) == 0):
		case !reported || view.State == status.StateBlind:
			risks = append(risks, fmt.Sprintf("%s: it is not known whether its nodes renew", t))
		case view.LateNodes != nil && view.LateNodes.Late > view.Marked:
			late = view.LateNodes.Late - view.Marked
			fallthrough
		case late > 0:
			risks = append(risks, fmt.Sprintf("%s: %s late and still Ready, and may be alive", t, count(late, "node is", "nodes are")))
		}
	}
	return risks
}

func nodesAtRisk(nodes []NodeStatus) []string {
	if len(nodes) == 0 {
		return nil
	}
	alive, verdict := 0, "may be alive"
	for _, n := range nodes {
		if n.alive() {
			alive++
		}
	}
	if alive > 0 {
		verdict = count(alive, "is", "are") + " known to be alive"
	}
	return []string{fmt.Sprintf("%s: %s late and still Ready, and %s: %s", ClusterName, count(len(nodes), "node is", "nodes are"), verdict, nodeNames(nodes))}
}
