package simulator

import (
	"errors"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// machineControllers is the number of the dependents beside the controller manager.
const machineControllers = 2

// host is the cluster that runs the prober, and the tenant's dependents.
type host struct {
	*Cluster
	prober *prober

	stopped                       bool
	blind, tokenExpired           bool
	secretDeleted                 bool
	tenantDeleted, clusterDeleted bool
	// works has the times at which the prober can read the tenant, and scale its dependents.
	works periods

	// The dependents, and what is recorded on them.
	managerDown, machinesDown bool
	inShortRun                bool
	since, lastRun            time.Time
}

func newHost(c *Cluster) *host {
	h := &host{Cluster: c}
	h.works.set(true, c.now)
	h.prober = startProber(h)
	return h
}

func (h *host) do(verb outage.Verb) error {
	if h == nil {
		return errors.ErrUnsupported
	}
	switch verb {
	case outage.RestartProber:
		h.prober.process.stopped = true
		h.restarts = append(h.restarts, h.now)
		h.prober = startProber(h)
	case outage.Blind, outage.Unblind:
		h.blind = verb == outage.Blind
	case outage.StopHost, outage.StartHost:
		h.stopped = verb == outage.StopHost
	case outage.ExpireToken:
		h.tokenExpired = true
	case outage.DeleteSecret:
		h.secretDeleted = true
	case outage.DeleteTenant:
		h.tenantDeleted = true
		h.prober.process.stopped = true
	case outage.DeleteCluster:
		h.clusterDeleted = true
	default:
		return errors.ErrUnsupported
	}
	h.works.set(!h.blind && !h.stopped && !h.tokenExpired && !h.secretDeleted && !h.tenantDeleted, h.now)
	h.prober.process.after(0, h.prober.decide)
	return nil
}

// scaleManager starts the controller manager at once, and stops it after a while.
func (h *host) scaleManager(down bool) {
	if down == h.managerDown {
		return
	}
	h.managerDown = down
	h.changed()
	if !down {
		h.stopManager()
		h.startManager()
		return
	}
	h.after(h.timings.Renewal/8, func() {
		if h.managerDown {
			h.stopManager()
		}
	})
}

func (h *host) scaleMachines(down bool) {
	if down != h.machinesDown {
		h.machinesDown = down
		h.changed()
	}
}

func (h *host) observe(o *outage.Observation) {
	o.Holding, o.Late = h.prober.verdict.Held(), h.prober.verdict.Late
	o.Paused = h.machinesDown && !h.clusterDeleted
	o.MachineControllers = machineControllers
	if h.machinesDown {
		o.MachineControllers, o.Lowered = 0, machineControllers
	}
	if h.managerDown {
		o.Lowered++
	}
}
