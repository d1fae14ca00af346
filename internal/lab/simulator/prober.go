package simulator

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// probeInterval is the default of the prober's config.
const probeInterval = 10 * time.Second

// prober is a model of one tenant's loop in package prober: it reads what a
// [hold.Monitor] asks for, and scales the dependents as its verdict says.
type prober struct {
	*host
	process process
	monitor *hold.Monitor
	verdict hold.Verdict

	reading [hold.Requests]bool
	leases  []hold.Lease
	wakeAt  time.Duration

	leads           bool      // it has inspected the dependents
	confirmed       bool      // it has seen the meltdown itself, and so may scale down
	runEnd          time.Time // of the short run that is under way, or zero
	secretMissingAt time.Time
	hadSecret       bool
}

func startProber(h *host) *prober {
	p := &prober{host: h, process: process{clock: &h.clock}, monitor: hold.NewMonitor(h.rules()), hadSecret: !h.secretDeleted}
	p.process.after(0, p.decide)
	return p
}

// decide is one turn of the loop.
func (p *prober) decide() {
	now, before := p.time(), p.verdict
	if p.leads = p.leads && !p.stopped; !p.leads && !p.stopped {
		p.inspect()
	}
	p.verdict = p.monitor.Decide(now)

	var abandonAt time.Time
	if p.secretDeleted {
		p.secretMissingAt = cmp.Or(p.secretMissingAt, now)
		abandonAt = hold.AbandonAt(p.verdict, p.rules(), p.secretMissingAt, p.hadSecret)
	}
	if reached(abandonAt, now) {
		p.monitor = hold.NewMonitor(p.rules())
		p.verdict = p.monitor.Decide(now)
	}
	if p.verdict.Held() != before.Held() || p.verdict.Late != before.Late {
		p.changed()
	}
	if p.leads {
		p.act(now)
	}

	next := p.verdict.Next
	if latest := p.verdict.SeenAt.Add(probeInterval); !p.verdict.Blind && !p.verdict.SeenAt.IsZero() && latest.Before(next.Read[hold.ReadLeases]) {
		next.Read[hold.ReadLeases] = latest
	}
	for request, due := range next.Read {
		if !p.reading[request] && reached(due, now) {
			p.read(hold.Request(request))
		}
	}
	p.wakeAtFirst(next.Decide, next.Read[hold.ReadPing], next.Read[hold.ReadLeases], next.Read[hold.ReadNodes], abandonAt, p.runEnd)
}

func reached(t, now time.Time) bool { return !t.IsZero() && !now.Before(t) }

// wakeAtFirst sets the loop's one timer to the first of the times that are yet to come.
func (p *prober) wakeAtFirst(times ...time.Time) {
	first := never
	for _, t := range times {
		if t.After(p.time()) {
			first = min(first, t.Sub(epoch))
		}
	}
	if first == p.wakeAt || first == never || slices.Contains(p.reading[:], true) && first > p.now+roundTrip {
		return
	}
	p.wakeAt = first
	p.process.after(first-p.now, func() {
		if p.wakeAt == p.now {
			p.decide()
		}
	})
}

// inspect is what a new leader does first.
func (p *prober) inspect() {
	p.leads, p.confirmed = true, false
	switch {
	case !p.machinesDown:
		p.monitor.Unrecorded()
	case p.managerDown || p.inShortRun:
		p.monitor.Resume(p.since, time.Time{})
	default:
		p.monitor.Resume(p.since, p.since)
	}
}

func (p *prober) act(now time.Time) {
	v := p.verdict
	switch {
	case v.Held():
		p.actInHold(now)
		return
	case (v.Blind || v.Phase == hold.Unknown) && !p.secretDeleted:
	default:
		p.scaleManager(false)
		p.scaleMachines(p.machinesDown && v.Settling)
		p.inShortRun = false
	}
	p.confirmed, p.runEnd = false, time.Time{}
}

func (p *prober) actInHold(now time.Time) {
	v := p.verdict
	gaveWay := p.machinesDown && !p.managerDown && !p.inShortRun
	p.confirmed = !v.Blind && v.Phase != hold.Recovering || p.confirmed && !gaveWay
	if p.confirmed {
		p.since = v.Since
		p.scaleMachines(true)
	}

	switch {
	case v.GivesWay:
		p.scaleManager(false)
		p.lastRun, p.runEnd, p.inShortRun = now, time.Time{}, false
	case now.Before(p.runEnd):
	case p.managerDown && reached(hold.NextShortRun(v, p.rules(), p.lastRun), now) && p.mayHaveRequest():
		p.lastRun, p.runEnd, p.inShortRun = now, hold.ShortRunEnd(now, now, p.timings.Grace), true
		p.scaleManager(false)
	case p.confirmed || p.inShortRun:
		p.scaleManager(true)
		p.runEnd, p.inShortRun = time.Time{}, false
	}
}

// mayHaveRequest reports whether a certificate request is pending, or cannot be listed.
func (p *prober) mayHaveRequest() bool {
	return p.verdict.Blind || slices.ContainsFunc(p.nodes, (*node).requestsCertificate)
}

// read makes a request. The API server answers it as of the moment of the answer.
func (p *prober) read(request hold.Request) {
	sent := p.time()
	p.reading[request] = true
	p.process.after(roundTrip, func() {
		p.reading[request] = false
		exchange := hold.Exchange{Sent: sent, Received: p.time(), Date: p.time().Truncate(time.Second)}
		switch {
		case p.tokenExpired || p.secretDeleted:
			p.monitor.Fail(request, hold.Unauthorized, p.time())
		case p.blind || !p.apiUp.now():
			p.monitor.Fail(request, hold.Unreachable, p.time())
		case request == hold.ReadLeases:
			p.monitor.ObserveLeases(hold.LeaseList{Exchange: exchange, Leases: p.listLeases()})
		case request == hold.ReadNodes:
			p.monitor.ObserveNodes(hold.NodeList{Exchange: exchange, Nodes: p.listNodes()})
		default:
			p.monitor.Ping(exchange)
		}
		p.decide()
	})
}

func (p *prober) listLeases() []hold.Lease {
	p.leases = p.leases[:0]
	for _, n := range p.nodes {
		if n.registered {
			p.leases = append(p.leases, hold.Lease{
				Node: n.name, RenewTime: n.renewTime, WriteTime: n.writeTime.Truncate(time.Second), Duration: 4 * p.timings.Renewal,
			})
		}
	}
	return p.leases
}

func (p *prober) listNodes() map[string]hold.Node {
	nodes := make(map[string]hold.Node, len(p.nodes))
	for _, n := range p.nodes {
		if n.registered {
			nodes[n.name] = n.read()
		}
	}
	return nodes
}
