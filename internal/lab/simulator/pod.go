package simulator

import (
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// pod is one of the Deployment's.
type pod struct {
	id       string
	revision int
	node     *node // nil until it is scheduled

	// On its node.
	running bool
	stopped bool // it refuses connections, or with hung leaves them unanswered
	hung    bool

	// What the API server has.
	createdAt            time.Duration
	address              netip.AddrPort
	ready                bool
	removedAt            time.Duration // when a hold set it not ready, or never
	terminating, deleted bool

	// What has been true, for the promises.
	listed  periods // it is a ready endpoint
	serves  periods
	answers periods // it serves, and the control plane can reach it
	removed periods // a hold has set it not ready
	// takenAt has the times at which a controller manager set it not ready, or evicted it while it was.
	takenAt []time.Duration
}

func (p *pod) serving() bool       { return p.running && !p.stopped }
func (p *pod) removedByHold() bool { return p.removedAt != never }
func (p *pod) reachable() bool     { return p.node.reachable() && !p.node.podsHidden }

// probe is what a connection from the control plane meets.
func (p *pod) probe() hold.Outcome {
	switch {
	case !p.running || p.hung || !p.reachable():
		return hold.Silent
	case p.stopped:
		return hold.Refused
	default:
		return hold.Answered
	}
}

func (c *Cluster) createPod() *pod {
	p := &pod{id: "pod-" + strconv.Itoa(len(c.allPods)), revision: c.deployment.revision, createdAt: c.now, removedAt: never}
	c.pods, c.allPods = append(c.pods, p), append(c.allPods, p)
	return p
}

func (c *Cluster) bind(p *pod, n *node) {
	p.node, n.pods, n.podsChanged = n, append(n.pods, p), true
}

func (c *Cluster) setReady(p *pod, ready bool) {
	if p.ready != ready || ready && p.removedByHold() {
		p.ready, p.removedAt = ready, never
		c.changed()
	}
}

// takeEndpoint is how a controller manager sets a pod not ready.
func (c *Cluster) takeEndpoint(p *pod) {
	if p.ready && !p.terminating {
		p.takenAt = append(p.takenAt, c.now)
	}
	c.setReady(p, false)
}

// deletePod begins a deletion, which only the pod's kubelet can finish.
func (c *Cluster) deletePod(p *pod) {
	if p.terminating {
		return
	}
	p.terminating = true
	c.changed()
	if p.node == nil {
		c.removePod(p)
		return
	}
	p.node.podsChanged = true
}

func (c *Cluster) removePod(p *pod) {
	p.deleted, p.running, p.removedAt = true, false, never
	p.serves.set(false, c.now)
	p.answers.set(false, c.now)
	p.removed.set(false, c.now)
	c.pods = slices.DeleteFunc(c.pods, func(other *pod) bool { return other == p })
	c.changed()
}

// schedule binds each pending pod to the node with the fewest, of those that take one.
func (c *Cluster) schedule() {
	for _, p := range c.pods {
		if p.node != nil {
			continue
		}
		var best *node
		for _, n := range c.nodes {
			tainted := !n.workload || n.notReady || n.unreachable || n.heldTaint || n.leaving || n.cordoned
			if n.registered && !tainted && (best == nil || len(n.pods) < len(best.pods)) {
				best = n
			}
		}
		if best == nil {
			return
		}
		c.bind(p, best)
	}
}
