package simulator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// longestSettling is how long the prober may keep machine controllers down after a
// cut that has returned again and again.
const longestSettling = 5 * time.Minute

// checker states the promises. It goes by what was true of machines, pods and the
// API server's objects in two runs of one history, and never by a verdict.
//
// The runs replace pods at different times. So a pod is compared with its node under
// stock, which takes the endpoints of all pods on a node that it marks.
type checker struct {
	outage.Timings
	run, stock *Cluster
	start      time.Duration
	report     Report
}

func (c *checker) violate(promise Promise, at time.Duration, format string, args ...any) {
	c.report.Violations = append(c.report.Violations, Violation{promise, at - c.start, fmt.Sprintf(format, args...)})
}

func (c *checker) markedUnderStock(n *node) periods { return c.stock.nodes[n.number].marked }

func (c *checker) checkTraffic() {
	// working has the times at which a process of holdfast could act, each with its memory.
	working := c.run.apiUp.and(periods{{0, c.run.now}}).splitAt(c.run.restarts)
	if c.run.host != nil {
		working = working.and(c.run.host.works)
	} else {
		working = working.and(c.run.managerRuns)
	}
	for _, n := range c.run.nodes {
		c.checkHoldEnds(n, working)
	}
	for _, p := range c.run.allPods {
		if p.node == nil {
			continue
		}
		c.checkNoWorseThanStock(p)
		if c.run.setup == outage.Manager {
			c.checkKept(p)
			c.checkRestored(p, working)
			c.checkRemoved(p, working)
		}
	}
}

// checkKept gives a pod that has only just begun to answer one R to be noticed.
func (c *checker) checkKept(p *pod) {
	for _, marked := range c.markedUnderStock(p.node) {
		if p.answers.at(marked.start) && p.listed.at(marked.start) {
			c.report.Exercised[KeepsEndpoint]++
		}
	}
	for _, at := range p.takenAt {
		switch {
		case !p.answers.throughout(at-c.Renewal, at):
		case p.node.marked.throughout(at-c.Partial, at):
			// The kubelet is back, and has reported the pod before the node. Kubernetes then
			// still evicts it, for a marking that was judged when it was made.
			c.report.Exempted[Evicted]++
		case c.handedBack(p.node, at):
			c.report.Exempted[HandedBack]++
		default:
			c.violate(KeepsEndpoint, at, "%s on %s answered probes, and lost its endpoint", p.id, p.node.name)
		}
	}
}

// handedBack reports whether n, marked at that time, meets the one exception to the
// first promise: it has been silent for P, the cut-off nodes are at most a tenth of
// the workers or one, they go one at a time, and the Service keeps an endpoint.
func (c *checker) handedBack(n *node, at time.Duration) bool {
	// A node that has only just fallen silent, or begun to answer, cannot be known to be cut off.
	cutOff := func(other *node) bool {
		return !other.renews.sometime(at-c.Renewal, at) && !other.marked.at(at-1) &&
			slices.ContainsFunc(c.run.allPods, func(p *pod) bool {
				return p.node == other && p.listed.at(at-1) && p.answers.throughout(at-2*c.Renewal, at)
			})
	}
	count, workers := 0, 0
	for _, other := range c.run.nodes {
		if other.worker {
			workers++
		}
		if other == n || cutOff(other) {
			count++
		}
		if other != n && cutOff(other) && other.marked.at(at) {
			return false
		}
	}
	// The pods are read twice in each R, so an endpoint that has only just gone still counts.
	keepsEndpoint := slices.ContainsFunc(c.run.allPods, func(p *pod) bool {
		return p.node != n && p.listed.sometime(at-c.Renewal/2-1, at)
	})
	return !n.renews.sometime(at-c.Partial, at) && count <= max(1, workers/10) && keepsEndpoint
}

func (c *checker) checkRestored(p *pod, working periods) {
	for _, waits := range p.removed.and(p.answers, p.node.marked.not(), p.node.renews.not(), working) {
		c.report.Exercised[RestoresEndpoint]++
		if waits.end > waits.start+c.Grace {
			c.violate(RestoresEndpoint, waits.start+c.Grace, "%s on %s had answered for G, and had no endpoint", p.id, p.node.name)
		}
	}
}

func (c *checker) checkNoWorseThanStock(p *pod) {
	n := p.node
	for _, at := range p.takenAt {
		if !p.serves.throughout(at-1, at) {
			continue
		}
		c.report.Exercised[NoWorseThanStock]++
		// Stock marks a node between G and G + 2 M after its last renewal, depending on
		// when its passes fall. The same controller, started a moment later, would have
		// marked this one before the renewal, restart or outage that came in between.
		by := at + 2*c.Monitor
		overdue := !n.renews.sometime(at-c.Grace+c.run.renewalLasts(), at)
		interrupted := n.renews.sometime(at, by) || !c.stock.apiUp.splitAt(c.stock.restarts).throughout(at, by)
		silentSince := at
		if silence, ok := n.renews.not().around(at); ok {
			silentSince = silence.start
		}
		switch {
		case c.markedUnderStock(n).sometime(silentSince, by):
		case overdue && interrupted:
			c.report.Exempted[MonitorPhase]++
		case overdue && c.renewedLaterUnderStock(n, at):
			// A kubelet that got its certificate at another time also renews at other times.
			c.report.Exempted[RenewalPhase]++
		default:
			c.violate(NoWorseThanStock, at, "%s on %s served, and lost its endpoint", p.id, n.name)
		}
	}
}

// renewedLaterUnderStock reports whether n is silent at that time in both runs, and
// made its last renewal under stock up to one period later.
func (c *checker) renewedLaterUnderStock(n *node, at time.Duration) bool {
	here, _ := n.renews.not().around(at)
	there, silent := c.stock.nodes[n.number].renews.not().around(at)
	return silent && there.start > here.start && there.start <= here.start+n.renewalLasts()
}

// evidence has the times at which the control plane can tell that p is gone: a pod of
// the same owner answers, or p's machine is off and another's kubelet answers. Only
// workload nodes that are not marked count.
func (c *checker) evidence(p *pod) periods {
	var sibling, kubelet periods
	for _, other := range c.run.allPods {
		if other != p && other.node != nil && other.revision == p.revision {
			sibling = sibling.or(other.answers.and(other.listed))
		}
	}
	for _, other := range c.run.nodes {
		if other != p.node && other.workload {
			kubelet = kubelet.or(other.answers.and(other.marked.not()))
		}
	}
	return sibling.or(kubelet.and(p.node.on.not()))
}

func (c *checker) checkRemoved(p *pod, working periods) {
	n := p.node
	// Stock too keeps an endpoint that a kubelet has reported while its node was marked.
	dead := p.listed.and(p.serves.not(), working, n.silences(), n.marked.not())
	if len(dead) == 0 {
		return
	}
	for _, listed := range dead.and(c.evidence(p)) {
		underStock := c.markedUnderStock(n).first(listed.start)
		promise, deadline := RemovesAsStock, underStock+c.Monitor
		if !n.renews.at(listed.start) || underStock == listed.start {
			// It went, or the evidence came, when its node was already silent.
			promise, deadline = RemovesInHold, max(deadline, listed.start+c.Grace)
		}
		switch {
		case listed.end <= deadline:
			if !p.listed.at(listed.end) && underStock <= listed.end+2*c.Monitor {
				c.report.Exercised[promise]++
			}
		case underStock == listed.start && listed.end <= c.graceBegan(n, listed.start)+c.Grace+2*c.Monitor:
			// Stock marked the node long ago, and has no pass to be compared with. A grace
			// period that has begun since ends as late as it can under stock.
			c.report.Exempted[NewGrace]++
		default:
			c.violate(promise, deadline, "%s on %s was gone, with evidence since %s, and still had its endpoint",
				p.id, n.name, (listed.start - c.start).Round(10*time.Millisecond))
		}
	}
}

// graceBegan returns the last time, up to t, at which n renewed or a controller manager started.
func (c *checker) graceBegan(n *node, t time.Duration) time.Duration {
	silence, _ := n.silences().around(t)
	run, _ := c.run.managerRuns.splitAt(c.run.restarts).around(t)
	return max(silence.start, run.start)
}

// checkHoldEnds counts from the last restart, since only the start of a hold is recorded.
func (c *checker) checkHoldEnds(n *node, working periods) {
	joined := periods{{n.renews.first(0), never}}
	held := n.renews.not().and(n.marked.not(), joined, working)
	if c.run.setup == outage.Manager {
		held = held.and(n.answers.not())
	}
	if !slices.ContainsFunc(held, func(p period) bool { return p.end-p.start > c.Partial }) {
		return
	}
	var workloadRenews periods
	for _, other := range c.run.nodes {
		if other.workload {
			workloadRenews = workloadRenews.or(other.renews)
		}
	}
	for _, p := range held.and(workloadRenews) {
		switch longest := 3*c.Partial + 2*c.Grace; {
		case p.end > c.lastOutage(p)+longest:
			c.violate(HoldEnds, c.lastOutage(p)+longest, "%s was still held", n.name)
		case p.end > p.start+longest:
			// Others failed before this node's grace had run out. A hold's timeout runs
			// from its own start, and it covers this node too.
			c.report.Exempted[NewOutage]++
		case p.end > p.start+c.Partial && n.marked.at(p.end):
			c.report.Exercised[HoldEnds]++
		}
	}
}

// lastOutage returns the last time in p at which a node fell silent, or else its start.
func (c *checker) lastOutage(p period) time.Duration {
	last := p.start
	for _, n := range c.run.nodes {
		for _, renews := range n.renews {
			if renews.end < p.end {
				last = max(last, renews.end)
			}
		}
	}
	return last
}

// checkRecovery runs the healed cluster until it is whole again.
func (c *checker) checkRecovery() {
	run, healedAt := c.run, c.run.now
	if run.leftover() != "" {
		c.report.Exercised[LeavesNothing]++
	}
	// Kubelets take up to R + 7 s to renew and 4 R more to report, and a hold 2 R to end.
	deadline := healedAt + 7*c.Renewal + maxBackoff + 2*c.Monitor
	if run.host != nil && slices.ContainsFunc(run.nodes, (*node).requestsCertificate) {
		deadline += c.Partial + 2*c.Grace // for the next short run
	}
	for run.now < deadline && (run.leftover() != "" || !run.whole()) {
		run.run(c.Renewal)
	}
	if run.host != nil && !run.host.managerDown {
		for run.now < deadline+longestSettling && run.host.machinesDown {
			run.run(c.Renewal)
		}
	}
	if left := run.leftover(); left != "" {
		c.violate(LeavesNothing, run.now, "%s after the heal %s was left", run.now-healedAt, left)
	} else if !run.whole() {
		c.violate(LeavesNothing, run.now, "%s after the heal a node was not Ready, or a pod had no endpoint", run.now-healedAt)
	}
}

// leftover names something that a hold has added, if there is any.
func (c *Cluster) leftover() string {
	o, _ := c.Observe(context.Background()) // it does not fail
	switch {
	case slices.ContainsFunc(o.Nodes, func(n outage.Node) bool { return n.HeldTaint }):
		return "a taint"
	case slices.ContainsFunc(o.Pods, func(p outage.Pod) bool { return p.Removed }):
		return "a pod that the hold had set not ready"
	case o.Lowered > 0:
		return "a dependent at zero"
	case o.Holding || !c.record.since.IsZero():
		return "the report of a hold"
	default:
		return ""
	}
}

// whole reports whether every node renews and is Ready, and every replica is a working endpoint.
func (c *Cluster) whole() bool {
	return len(c.pods) == c.deployment.replicas &&
		!slices.ContainsFunc(c.pods, func(p *pod) bool { return !p.listed.now() || !p.serving() }) &&
		!slices.ContainsFunc(c.nodes, func(n *node) bool { return !n.ready() || !n.renews.at(c.now) })
}
