package simulator

import (
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

const (
	autoscalerPeriod = 15 * time.Second // --horizontal-pod-autoscaler-sync-period
	renewDeadline    = 10 * time.Second // --leader-elect-renew-deadline
)

// manager is one run of a controller manager.
type manager struct {
	*Cluster
	process   process
	lifecycle lifecycle
	hold      *nodeHold // nil in the stock one
}

func (c *Cluster) startManager() {
	m := &manager{Cluster: c, process: process{clock: &c.clock}}
	m.lifecycle = lifecycle{manager: m}
	c.manager = m
	c.changed()
	m.awaitCaches()
}

// awaitCaches starts the controllers when the API server has answered.
func (m *manager) awaitCaches() {
	if !m.apiUp.now() {
		m.process.after(time.Second, m.awaitCaches)
		return
	}
	m.managerRuns.set(true, m.now)
	m.changed()
	if m.setup == outage.Manager || m.setup == outage.NoRoute {
		m.hold = startNodeHold(m)
	}
	m.process.every(0, m.timings.Monitor, m.lifecycle.monitor)
	m.process.every(autoscalerPeriod, autoscalerPeriod, m.autoscale)
}

func (c *Cluster) stopManager() {
	if c.manager != nil {
		c.manager.process.stopped, c.manager = true, nil
		c.managerRuns.set(false, c.now)
		c.changed()
	}
}

func (c *Cluster) restartManager() {
	if c.manager != nil {
		c.restarts = append(c.restarts, c.now)
		c.stopManager()
		c.startManager()
	}
}

// setAPIUp notes whether the API server works. A leader that cannot renew its Lease
// exits, and is started again.
func (c *Cluster) setAPIUp(up bool) {
	if lostAt := c.now; c.apiUp.now() && !up {
		c.after(renewDeadline, func() {
			if !c.apiUp.sometime(lostAt, c.now) {
				c.restartManager()
			}
		})
	}
	c.apiUp.set(up, c.now)
}

// reconcile runs the controllers that act on a change at once.
func (m *manager) reconcile() {
	if !m.managerRuns.now() {
		return
	}
	for _, n := range m.nodes {
		n.unsigned = n.unsigned && !n.requestsCertificate()
		n.notReady = !n.ready()
	}
	m.syncDeployment()
	if m.hold != nil {
		m.hold.targetsStale = true
	}
	for _, p := range m.allPods {
		p.listed.set(p.ready && !p.terminating, m.now)
	}
}
