package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A powerLoss follows the cut in some demos: in each cluster a node with a pod of the Service dies.
type powerLoss struct {
	// limit is how long the protected cluster may keep its endpoint.
	limit time.Duration
	// candidates are the nodes that may die in the protected cluster.
	candidates func(context.Context) ([]string, error)
}

// losePower returns when both clusters have removed the endpoint, or at the deadline.
func (o *outage) losePower(ctx context.Context, deadline time.Time, result *comparison) error {
	candidates, err := o.powerLoss.candidates(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(o.protected.victims, func(name string) bool { return slices.Contains(candidates, name) })
	if i < 0 {
		return errors.New("no node with a pod of the Service may lose power")
	}
	protectedNode, unprotectedNode := o.protected.victims[i], o.unprotected.victims[i]

	o.view.say("POWER LOSS: in each cluster a worker with a pod of the Service dies. It does not run the leading writer")
	protectedAt, protectedErr := time.Now(), o.protected.nodes.Kill(protectedNode)
	unprotectedAt, unprotectedErr := time.Now(), o.unprotected.nodes.Kill(unprotectedNode)
	if err := errors.Join(protectedErr, unprotectedErr); err != nil {
		return err
	}
	result.failoverLimit = o.powerLoss.limit
	return o.watch(ctx, deadline, func() bool {
		result.protected.failover, _ = o.protected.service.RemovedAfter(protectedNode, protectedAt)
		result.unprotected.failover, _ = o.unprotected.service.RemovedAfter(unprotectedNode, unprotectedAt)
		return result.protected.failover > 0 && result.unprotected.failover > 0
	})
}

// checkFailover passes if there was no power loss.
func (c comparison) checkFailover() error {
	switch took := c.protected.failover; {
	case c.failoverLimit == 0:
	case took == 0:
		return errors.New("the protected cluster kept the dead node's endpoint")
	case took > c.failoverLimit:
		return fmt.Errorf("the protected cluster kept the dead node's endpoint for %s, which is over %s", took.Round(time.Millisecond), c.failoverLimit)
	}
	return nil
}
