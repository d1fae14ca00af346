package hold

import (
	"time"
)

// handBack paces the return of a few cut-off nodes to Kubernetes. The cluster can do
// without them, and their pods would otherwise never be moved.
type handBack struct {
	fewSince time.Time // since when they have been few; zero while they are not
	nextAt   time.Time
}

// handBackOne lets go of at most one node of plan.
func (e *Evaluator) handBackOne(plan Plan, now time.Time) {
	h, timeout := &e.handBack, e.cfg.PartialTimeout
	if timeout == 0 || plan.Planned || !e.cluster.canTakePod || !e.fewAreHeld(plan) {
		h.fewSince = time.Time{}
		// One that could not be marked yet, as while the API server is away, is held again.
		for _, name := range e.probed {
			e.records[name].handedBack = false
		}
		return
	}
	if h.fewSince.IsZero() {
		h.fewSince = now
	}
	if now.Before(h.nextAt) || now.Before(h.fewSince.Add(timeout)) {
		return
	}

	h.nextAt = now.Add(plan.Renewal)
	var endpoints map[string]int
	for _, name := range e.probed {
		r, v := e.records[name], plan.Nodes[name]
		lateFor := now.Sub(r.lateSince)
		if v.State != NodeCutOff || v.Exception != "" || lateFor < timeout || now.Before(v.DueAt) {
			continue
		}
		if endpoints == nil {
			endpoints = e.readyEndpoints(plan)
		}
		// An endpoint that has never answered may be gone, and must not keep its node for ever.
		unproven := v.Evidence != EvidencePodsAnswer && lateFor >= 3*timeout
		if unproven || !e.hasLastEndpoint(name, endpoints) {
			r.handedBack, h.nextAt = true, now.Add(e.cfg.Grace)
			plan.Nodes[name] = NodeVerdict{State: v.State, Evidence: v.Evidence, DueAt: v.DueAt, Exception: ExceptionHandedBack}
			return
		}
	}
}

// fewAreHeld reports whether some nodes are held, but at most a tenth of the workers,
// or one. Those of the same incident that were handed back still count.
func (e *Evaluator) fewAreHeld(plan Plan) bool {
	var firstLate time.Time
	held, workers := 0, 0
	for _, name := range e.probed {
		if r := e.records[name]; plan.Nodes[name].Held && r.state == NodeCutOff || r.handedBack {
			held, firstLate = held+1, soonest(firstLate, r.lateSince)
		}
	}
	if held == 0 {
		return false
	}
	for name, r := range e.records {
		switch node := e.cluster.nodes[name]; {
		case node.Marked() && r.handedBack && firstLate.Sub(r.lateSince) < e.cfg.window():
			held++
			workers++
		case node.counts() && !node.Marked():
			workers++
		}
	}
	return held <= max(1, workers/10)
}

// readyEndpoints counts, by Service, the endpoints that are to stay.
func (e *Evaluator) readyEndpoints(plan Plan) map[string]int {
	endpoints := map[string]int{}
	for name := range e.evidence.nodes {
		if v, listed := plan.Nodes[name]; e.records[name] != nil && (!listed || v.State == NodeCutOff && v.Held) {
			e.countEndpoints(name, endpoints)
		}
	}
	return endpoints
}

func (e *Evaluator) countEndpoints(node string, endpoints map[string]int) {
	for _, pod := range e.evidence.on(node).pods {
		if pod.answers() || pod.Ready && !pod.gone() { // one that answers is about to be restored
			for _, service := range pod.Services {
				endpoints[service]++
			}
		}
	}
}

func (e *Evaluator) hasLastEndpoint(node string, all map[string]int) bool {
	own := map[string]int{}
	e.countEndpoints(node, own)
	for service, n := range own {
		if all[service] <= n {
			return true
		}
	}
	return false
}
