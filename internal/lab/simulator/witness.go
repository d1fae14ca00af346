package simulator

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// refreshTargets reads the pods only while a node is to be probed, and reports whether it did.
func (h *nodeHold) refreshTargets() bool {
	switch probing := h.evaluator.Probing(); {
	case probing && (h.podsByAddress == nil || h.targetsStale && h.now-h.targetsAt >= h.timings.Renewal/2):
		h.evaluator.SetTargets(h.readTargets())
		h.targetsAt, h.targetsStale = h.now, false
		return true
	case !probing && h.podsByAddress != nil:
		h.evaluator.SetTargets(hold.Targets{})
		h.podsByAddress = nil
	}
	return false
}

func (h *nodeHold) readTargets() hold.Targets {
	targets := hold.Targets{Kubelets: make(map[string]netip.AddrPort, len(h.nodes))}
	h.podsByAddress = make(map[netip.AddrPort]*pod, len(h.pods))
	for _, n := range h.nodes {
		if n.registered {
			targets.Kubelets[n.name] = n.address()
		}
		for _, p := range n.pods {
			if p.terminating || !p.ready && !p.removedByHold() {
				continue
			}
			h.podsByAddress[p.address] = p
			targets.Pods = append(targets.Pods, hold.Pod{
				ID: p.id, Node: n.name, Owner: strconv.Itoa(p.revision), Addresses: []netip.AddrPort{p.address}, Services: services, Ready: p.ready,
			})
		}
	}
	return targets
}

// witness makes one round of probes, and then the next, for as long as a node is late.
// A round ends with its slowest probe.
func (h *nodeHold) witness() {
	started, timeout := h.time(), hold.ProbeTimeout(h.plan.Renewal)
	probes := h.evaluator.Probes(started)
	if len(probes) == 0 {
		if h.witnessRuns = h.evaluator.Probing(); h.witnessRuns {
			h.process.after(timeout/2, h.witness)
		}
		return
	}

	// The witness opens 20 connections every 20 ms.
	results, takes := make([]hold.ProbeResult, len(probes)), roundTrip
	for i, probe := range probes {
		results[i] = hold.ProbeResult{Probe: probe, Outcome: h.probe(probe)}
		if results[i].Outcome == hold.Silent {
			takes = timeout
		}
	}
	takes += time.Duration(len(probes)/20) * 20 * time.Millisecond
	h.process.after(takes, func() {
		h.evaluator.ObserveProbes(results, started)
		h.evaluate()
		h.process.after(timeout/2-takes, h.witness)
	})
}

func (h *nodeHold) probe(probe hold.Probe) hold.Outcome {
	if probe.Pod == "" {
		return h.nodesByName[probe.Node].probe()
	}
	if p := h.podsByAddress[probe.Address]; p != nil && p.address == probe.Address {
		return p.probe()
	}
	return hold.Silent
}
