package simulator

import (
	"context"
	"errors"
	"slices"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// Do implements [outage.Cluster].
func (c *Cluster) Do(_ context.Context, action outage.Step) error {
	if err := c.do(action); err != nil {
		return err
	}
	c.setAPIUp(!c.apiServerStopped && !c.etcdStopped)
	c.settle()
	if action.Verb == outage.Drain {
		return c.awaitDrain(action.Nodes)
	}
	return nil
}

func (c *Cluster) do(action outage.Step) error {
	switch verb := action.Verb; verb {
	case outage.Join:
		for range action.Count {
			n := c.addNode()
			n.unsigned = true
			n.boot(0)
		}
	case outage.StopAPIServer, outage.StartAPIServer:
		c.apiServerStopped = verb == outage.StopAPIServer
	case outage.StopEtcd, outage.StartEtcd:
		c.etcdStopped = verb == outage.StopEtcd
	case outage.BlockRoute, outage.UnblockRoute:
		c.routeBlocked = verb == outage.BlockRoute
	case outage.RestartManager:
		c.restartManager()
	case outage.Scale:
		c.deployment.replicas = action.Count
	case outage.Autoscale:
		c.deployment.autoscaleTo = action.Count
	case outage.Roll, outage.Recreate:
		c.deployment.revision++
		c.deployment.recreate = verb == outage.Recreate
	default:
		if len(action.Nodes) == 0 {
			return c.host.do(verb)
		}
		for _, number := range action.Nodes {
			if err := c.nodes[number].do(action); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *node) do(action outage.Step) error {
	switch verb := action.Verb; verb {
	case outage.Cut:
		n.cut = true
	case outage.Hang:
		n.hung = true
	case outage.Isolate:
		n.cut, n.isolated = true, true
	case outage.Heal:
		n.cut, n.hung, n.isolated = false, false, false
	case outage.Kill:
		n.powerOff()
	case outage.Reboot:
		n.powerOff()
		n.boot(n.timings.Renewal / 4)
	case outage.Skew:
		n.skew = action.Span.At(n.timings)
	case outage.StopPod, outage.HangPod:
		if i := slices.IndexFunc(n.pods, (*pod).serving); i >= 0 {
			n.pods[i].stopped, n.pods[i].hung, n.podsChanged = true, verb == outage.HangPod, true
		}
	case outage.ResumePod:
		for _, p := range n.pods {
			p.stopped, p.hung, n.podsChanged = false, false, true
		}
	case outage.HidePods, outage.ShowPods:
		n.podsHidden = verb == outage.HidePods
	case outage.Drain:
		n.cordoned = true
		for _, p := range n.pods {
			n.deletePod(p)
		}
	case outage.TaintForDeletion:
		n.leaving = true
	case outage.ExpireCertificates:
		n.unsigned = true
	default:
		return errors.ErrUnsupported
	}
	return nil
}

func (c *Cluster) awaitDrain(nodes []int) error {
	deadline := c.now + c.timings.Grace
	for slices.ContainsFunc(nodes, func(number int) bool { return len(c.nodes[number].pods) > 0 }) {
		if c.now >= deadline {
			return errors.New("pods are still terminating")
		}
		c.advance(deadline)
	}
	return nil
}
