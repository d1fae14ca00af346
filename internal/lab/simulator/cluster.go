// Package simulator plays outages on a model of a cluster, on a fake clock.
//
// Kubelets, pods, the network and Kubernetes' controllers are models. Every verdict
// comes from the real package hold, whose two callers are modelled only as far as they
// gather its input and carry out its result. Nothing here does I/O or reads a clock, so
// the same scenario always has the same outcome.
//
// A [Cluster] plays the scenarios of package outage. [Draw] makes random ones, [Check]
// holds them against holdfast's promises, and [Shrink] cuts a failure down.
package simulator

import (
	"context"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// Cluster is a simulated [outage.Cluster].
type Cluster struct {
	clock
	layout  outage.Layout
	setup   outage.Setup
	timings outage.Timings

	nodes      []*node
	pods       []*pod // those that the API server has
	allPods    []*pod // and those that it once had
	deployment deployment
	addresses  uint32 // given to pods so far

	apiServerStopped, etcdStopped bool
	routeBlocked                  bool
	apiUp                         periods

	manager     *manager // nil while none runs
	managerRuns periods
	record      holdRecord // on the controller manager's Lease
	host        *host      // nil unless the setup is the prober
	// restarts are the times at which a process that runs the hold lost its memory.
	restarts []time.Duration

	dirty       bool // something has changed since the last call of settle
	observation outage.Observation
}

// New returns a cluster at rest, whose controllers have seen every node renew.
func New(layout outage.Layout, setup outage.Setup, timings outage.Timings) *Cluster {
	c := &Cluster{layout: layout, setup: setup, timings: timings, deployment: deployment{replicas: layout.Replicas()}}
	c.apiUp.set(true, 0)
	for range layout.Workers + layout.ControlPlane {
		n := c.addNode()
		n.registered = true
		if n.workload {
			for range layout.PodsPerNode {
				c.bind(c.createPod(), n)
			}
		}
		n.syncPods()
		n.boot(n.random(n.period()))
	}
	c.startManager()
	if setup == outage.Prober {
		c.host = newHost(c)
	}
	c.settle()
	c.run(c.period() + timings.Renewal/2)
	return c
}

func (c *Cluster) rules() hold.Config {
	return hold.Config{Grace: c.timings.Grace, FailureFraction: hold.DefaultFailureFraction, PartialTimeout: c.timings.Partial}
}

// Now implements [outage.Cluster].
func (c *Cluster) Now() time.Time { return c.time() }

// Advance implements [outage.Cluster].
func (c *Cluster) Advance(_ context.Context, limit time.Duration) error {
	c.advance(c.now + limit)
	return nil
}

// advance returns after the next change, or at the deadline.
func (c *Cluster) advance(deadline time.Duration) {
	for c.step(deadline) {
		if c.dirty {
			c.settle()
			return
		}
	}
}

func (c *Cluster) run(d time.Duration) {
	for deadline := c.now + d; c.now < deadline; {
		c.advance(deadline)
	}
}

func (c *Cluster) changed() { c.dirty = true }

// settle lets everything react that watches the API server, and notes the result.
func (c *Cluster) settle() {
	if c.apiUp.now() {
		if c.manager != nil {
			c.manager.reconcile()
		}
		c.schedule()
	}
	for _, n := range c.nodes {
		n.noticePods()
		n.on.set(n.kubelet != nil, c.now)
		n.answers.set(n.probe() == hold.Answered, c.now)
		for _, p := range n.pods {
			p.serves.set(p.serving(), c.now)
			p.answers.set(p.probe() == hold.Answered, c.now)
			p.removed.set(p.removedByHold() && !p.terminating, c.now)
		}
	}
	c.dirty = false
}

// Observe implements [outage.Cluster].
func (c *Cluster) Observe(context.Context) (outage.Observation, error) {
	o := outage.Observation{Pods: c.observation.Pods[:0], Nodes: c.observation.Nodes[:0], ManagerRunning: c.manager != nil}
	for _, p := range c.allPods {
		if p.deleted && !p.listed.now() {
			continue
		}
		observed := outage.Pod{
			ID: p.id, Node: -1, Endpoint: p.listed.now(), Serves: p.serving(),
			Terminating: p.terminating, Outdated: p.revision != c.deployment.revision, Removed: p.removedByHold(),
		}
		if p.node != nil {
			observed.Node = p.node.number
		}
		o.Pods = append(o.Pods, observed)
	}
	for _, n := range c.nodes {
		o.Nodes = append(o.Nodes, outage.Node{Marked: n.marked.now(), HeldTaint: n.heldTaint})
		if n.unsigned {
			o.Unsigned++
		}
	}
	if c.host != nil {
		c.host.observe(&o)
	} else if c.manager.hold != nil {
		o.Holding, o.Late = c.manager.hold.plan.Held(), c.manager.hold.plan.Late
	}
	c.observation = o
	return o, nil
}
