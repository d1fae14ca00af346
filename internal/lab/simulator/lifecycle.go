package simulator

import (
	"slices"
	"time"
)

// Upstream's defaults for the eviction of pods from unreachable nodes.
const (
	evictionInterval          = 10 * time.Second  // --node-eviction-rate
	secondaryEvictionInterval = 100 * time.Second // --secondary-node-eviction-rate
	largeZone                 = 50                // --large-cluster-size-threshold
	unhealthyZonePercent      = 55                // --unhealthy-zone-threshold
)

// lifecycle is a model of upstream's node lifecycle and taint eviction controllers.
// Like them, it keeps all that it has observed in memory.
type lifecycle struct {
	*manager
	health    []*nodeHealth // by node; nil until it has been seen
	zones     []*zone
	suspended bool // a hold hides the unreachable taint from the eviction controller
}

type nodeHealth struct {
	heartbeats int           // the node's count, as last seen
	seenAt     time.Duration // when that changed, or was first seen
	evictAt    time.Duration // when its pods' toleration runs out, or never
	zone       *zone
}

type zone struct {
	name            string
	ready, notReady int
	interval        time.Duration // between two taints, or never
	taintedAt       time.Duration
	queue           []*node // marked, and yet to be tainted
}

// monitor is one pass of upstream's monitorNodeHealth.
func (l *lifecycle) monitor() {
	for _, z := range l.zones {
		z.ready, z.notReady = 0, 0
	}
	for _, n := range l.nodes {
		if !n.registered {
			continue
		}
		h := l.observe(n)
		if l.hold.restartsGrace(n, h.seenAt) {
			h.seenAt = l.now
		}
		// Without an API server a write fails, and the next pass tries again.
		if n.ready() && l.now > h.seenAt+l.timings.Grace && l.apiUp.now() {
			l.mark(n)
		}
		if n.ready() {
			h.zone.ready++
			l.markReachable(n)
			continue
		}
		h.zone.notReady++
		if !n.unreachable && !slices.Contains(h.zone.queue, n) {
			h.zone.queue = append(h.zone.queue, n)
		}
	}
	l.handleDisruption()
	if l.apiUp.now() {
		l.taint()
		l.evict()
	}
}

// observe dates a heartbeat by the controller's own clock. So one that has just
// started gives every node a whole grace.
func (l *lifecycle) observe(n *node) *nodeHealth {
	for len(l.health) <= n.number {
		l.health = append(l.health, nil)
	}
	h := l.health[n.number]
	if h == nil {
		h = &nodeHealth{heartbeats: -1, evictAt: never, zone: l.zone(n.zone)}
		l.health[n.number] = h
	}
	if h.heartbeats != n.heartbeats {
		h.heartbeats, h.seenAt = n.heartbeats, l.now
	}
	return h
}

func (l *lifecycle) zone(name string) *zone {
	i := slices.IndexFunc(l.zones, func(z *zone) bool { return z.name == name })
	if i < 0 {
		i, l.zones = len(l.zones), append(l.zones, &zone{name: name, interval: evictionInterval, taintedAt: -never})
	}
	return l.zones[i]
}

func (m *manager) mark(n *node) {
	n.marked.set(true, m.now)
	n.markedAt = m.time().Truncate(time.Second)
	for _, p := range n.pods {
		m.takeEndpoint(p)
	}
	m.changed()
}

func (l *lifecycle) markReachable(n *node) {
	h := l.health[n.number]
	h.zone.queue = slices.DeleteFunc(h.zone.queue, func(queued *node) bool { return queued == n })
	if n.unreachable && l.apiUp.now() {
		n.unreachable, h.evictAt = false, never
		l.changed()
	}
}

func (l *lifecycle) handleDisruption() {
	allDown := !slices.ContainsFunc(l.zones, func(z *zone) bool { return z.ready > 0 })
	for _, z := range l.zones {
		size := z.ready + z.notReady
		switch partial := z.ready > 0 && z.notReady > 2 && 100*z.notReady >= unhealthyZonePercent*size; {
		case allDown, partial && size <= largeZone:
			z.interval = never
		case partial:
			z.interval = secondaryEvictionInterval
		default:
			z.interval = evictionInterval
		}
	}
	if allDown {
		for _, n := range l.nodes {
			if n.registered {
				l.markReachable(n)
			}
		}
	}
}

// taint adds the NoExecute taint, as fast as each zone's limit allows.
func (l *lifecycle) taint() {
	for _, z := range l.zones {
		if len(z.queue) > 0 && z.interval != never && l.now >= z.taintedAt+z.interval {
			z.queue[0].unreachable = true
			z.queue, z.taintedAt = z.queue[1:], l.now
		}
	}
}

// evict deletes the pods whose toleration has run out. As upstream's, it counts
// from when this process saw the taint.
func (l *lifecycle) evict() {
	for number, h := range l.health {
		switch n := l.nodes[number]; {
		case h == nil:
		case !n.unreachable || l.suspended:
			h.evictAt = never
		case h.evictAt == never:
			h.evictAt = l.now + l.timings.Partial
		case l.now >= h.evictAt:
			for _, p := range n.pods {
				l.takeEndpoint(p)
				l.deletePod(p)
			}
		}
	}
}
