package agent

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// watchPeers takes a refusal for a sign of life, so the restart of a peer's agent is no death.
func (a *agent) watchPeers(ctx context.Context) {
	for {
		started := time.Now()
		probes := a.assigned(func(s wire.Assignment) []netip.AddrPort { return s.Peers })
		unanswered := witness.Silent(ctx, a.Dial, probes, hold.PeerSilence)

		a.mu.Lock()
		known := a.silent
		a.silent = make(map[netip.AddrPort]bool, len(probes))
		for _, p := range probes {
			// A peer that has never answered may be behind a firewall.
			wasSilent, hasAnswered := known[p.Address]
			if silent := slices.Contains(unanswered, p); hasAnswered || !silent {
				a.silent[p.Address] = silent
				if silent != wasSilent {
					a.log.Info("A peer has changed", "address", p.Address, "silent", silent)
					a.reportToAll()
				}
			}
		}
		a.mu.Unlock()
		if worker.Sleep(ctx, time.Until(started.Add(hold.PeerInterval))) != nil {
			return
		}
	}
}

// watchPods probes what a network policy may hide from the writers, but not from the pods' own node.
func (a *agent) watchPods(ctx context.Context) {
	for {
		started, timeout := time.Now(), hold.ProbeTimeout(a.currentPeriod())
		probes := a.assigned(func(s wire.Assignment) []netip.AddrPort { return s.Pods })
		pods := map[netip.AddrPort]hold.Outcome{}
		for _, r := range witness.Round(ctx, a.Dial, probes, timeout) {
			pods[r.Address] = r.Outcome
		}

		a.mu.Lock()
		if !maps.Equal(a.pods, pods) {
			a.pods = pods
			a.reportToAll()
		}
		a.mu.Unlock()
		if len(probes) == 0 {
			select {
			case <-a.podsAssigned:
			case <-ctx.Done():
				return
			}
		} else if worker.Sleep(ctx, time.Until(started.Add(timeout))) != nil {
			return
		}
	}
}

// assigned returns a probe for each address that any writer names.
func (a *agent) assigned(addresses func(wire.Assignment) []netip.AddrPort) (probes []hold.Probe) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.sessions {
		for _, address := range addresses(s.assignment) {
			if p := (hold.Probe{Pod: address.String(), Address: address}); !slices.Contains(probes, p) {
				probes = append(probes, p)
			}
		}
	}
	return probes
}

// reportToAll needs the lock.
func (a *agent) reportToAll() {
	for _, s := range a.sessions {
		s.reportDue.Send()
	}
}

func (a *agent) report(s *session) wire.Report {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := wire.Report{Connected: time.Since(a.connectedAt) < 2*a.period, Pods: map[netip.AddrPort]hold.Outcome{}}
	for _, peer := range s.assignment.Peers {
		if a.silent[peer] {
			r.Silent = append(r.Silent, peer)
		}
	}
	for _, pod := range s.assignment.Pods {
		if outcome, probed := a.pods[pod]; probed {
			r.Pods[pod] = outcome
		}
	}
	return r
}
