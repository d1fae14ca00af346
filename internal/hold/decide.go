package hold

import (
	"slices"
	"time"
)

// decide gives the verdict on a late node. share is the Monitor's verdict.
func (e *Evaluator) decide(name string, r *nodeRecord, share Verdict, overrides Overrides, now time.Time) NodeVerdict {
	node := e.cluster.nodes[name]
	v := NodeVerdict{State: r.state, Evidence: r.evidence, DueAt: r.renewedAt.Add(e.cfg.Grace)}
	due := !now.Before(v.DueAt)
	r.followMeltdown(share, due, now.Add(e.cfg.Grace))

	switch {
	case node.OutOfService:
	case node.Override == OverrideKeep && !node.Marked():
		v.Held, v.Exception = true, ExceptionKept
	case node.Override == OverrideRelease:
		v.Exception = ExceptionReleased
	case r.state == NodeDead, r.state == NodeLeaving:
	case overrides.releases(r.renewedAt):
		v.Held, v.Exception = now.Before(overrides.ReleasedAt.Add(e.cfg.Grace)), ExceptionReleased
	case r.handedBack:
		v.Exception = ExceptionHandedBack
	case r.state == NodeCutOff:
		v.Held = true
	case r.inMeltdown, share.Reconnecting:
		v.Held, v.Exception = true, ExceptionMeltdown
	case now.Before(r.graceUntil):
		v.Held, v.Exception = true, ExceptionNewGrace
	default:
		v.Held = r.evidence == EvidencePending
	}
	if node.Marked() {
		v.Held = false
	}

	// Nothing is done to a node sooner than Kubernetes would have marked it.
	v.Taint = v.Held && due && e.cluster.workloadRenews
	if v.Held {
		for _, pod := range e.evidence.on(name).pods {
			switch kept := v.Exception == ExceptionKept; {
			case pod.Ready && pod.gone() && due && !kept:
				v.Remove = append(v.Remove, pod.ID)
			case !pod.Ready && (pod.answers() || kept),
				// Its node is back and has not rebooted. A pod that cannot be probed must not miss out.
				pod.FailedOver && r.evidence == EvidencePodsAnswer && !slices.ContainsFunc(pod.addresses, e.evidence.inDoubt) && !pod.gone():
				v.Restore = append(v.Restore, pod.ID)
			}
		}
	}
	return v
}

// followMeltdown notes whether the Monitor's hold covers the node. One that falls
// silent while the others recover has died alone.
//
// When a hold ends, a node that it has kept Ready may be slow to reconnect, and gets
// until newGrace. After a cut shorter than the grace, none does.
func (r *nodeRecord) followMeltdown(share Verdict, due bool, newGrace time.Time) {
	switch {
	case !share.Held():
		if r.inMeltdown && due && !share.Released {
			r.graceUntil = newGrace
		}
		r.inMeltdown = false
	case share.Phase != Recovering && !share.Resuming:
		r.inMeltdown = share.Phase != GaveWay
	}
}

// sumUp turns the Monitor's verdict in plan into the cluster's. That is a hold for as
// long as the Monitor's has a node to protect, or evidence keeps one past its grace.
func (e *Evaluator) sumUp(plan Plan, overrides Overrides, now time.Time) Plan {
	var waiting, byEvidence, released bool
	for name, v := range plan.Nodes {
		waiting = waiting || v.Held || v.State == NodeUnseen
		// An earlier process may have held it past its grace already.
		due := !now.Before(v.DueAt) || !e.records[name].renews && !e.plan.Since.IsZero()
		byEvidence = byEvidence || v.Held && due && (v.Exception == ExceptionKept || v.Exception == "" && v.State == NodeCutOff)
		released = released || v.Exception == ExceptionReleased && e.cluster.nodes[name].Override == "" && !e.cluster.nodes[name].Marked()
	}
	plan.NowhereToRun = waiting && !e.cluster.canTakePod

	since := e.plan.Since
	if overrides.releases(since) && !since.IsZero() && !released && !plan.Resuming {
		// That hold is over. One that follows gets a new date, which the release does not cover.
		since = time.Time{}
		if plan.Released || plan.Phase == Recovering {
			plan.Phase = Steady
		}
	}
	switch {
	case plan.Resuming, plan.Planned, plan.Phase == Total && e.Probing():
	case byEvidence && !e.cluster.workloadRenews:
		plan.Phase = Total
	case byEvidence, released && !plan.Phase.Held():
		plan.Phase = Partial
	case plan.Phase == Recovering && since.IsZero(), plan.Phase != Recovering && !e.Probing():
		plan.Phase = Steady
	}

	switch {
	case !plan.Phase.Held():
		plan.Since, plan.PartialSince, plan.Released = time.Time{}, time.Time{}, false
	case since.IsZero():
		plan.Since, plan.Released = now, false
	default:
		plan.Since, plan.Released = since, overrides.releases(since)
	}
	return plan
}
