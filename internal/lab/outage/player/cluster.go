// Package player builds a scenario's cluster in the lab, with real API servers, so that
// [outage.Play] can play the scenario on it.
//
// The controller manager reaches simulated pods only in a namespace of package netns.
package player

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const (
	tenantName = "tenant"
	nodePrefix = "node-"
)

// Options say how a scenario is played.
type Options struct {
	Setup outage.Setup
	// Timings must have a Renewal of whole seconds.
	Timings outage.Timings
	// Nodes is the kind of the workers. Control-plane nodes, nodes that join, skewed clocks,
	// slow renewals, the lack of a route and the sentinel need simulated ones.
	Nodes    lab.NodeKind
	Binaries Binaries
	// ManagerArgs are added to the flags of the controller manager, unless a host runs it.
	ManagerArgs []string
	// Serving, unless nil, is called once the control plane's processes have started, which
	// is the part of [Start] that keeps a core busy.
	Serving func()
}

// A Cluster is an [outage.Cluster] in a lab. It is for one goroutine.
type Cluster struct {
	scenario outage.Scenario
	opts     Options

	lab     *lab.Lab
	tenant  *lab.Cluster
	version string
	nodes   lab.Nodes
	access  *access
	// Under the prober, its host runs the controller manager, and manager is nil.
	manager *supervisor
	prober  *prober
	// metrics is nil unless the scenario has an autoscaler.
	metrics *podmetrics.Server

	caches       caches
	changed      worker.Signal
	caller       *caller
	certificates certificates
	latency      latency

	// revision counts the changes of the Deployment's template.
	revision int
	// nextNode is the number of the next node to join.
	nextNode int
	// stoppedPods has the name of the pod that was last told to stop answering, by its node.
	stoppedPods map[string]string
	unrouted    bool
}

var _ outage.Cluster = (*Cluster)(nil)

// Start builds the cluster in an empty lab, and returns when it is at rest.
func Start(ctx context.Context, l *lab.Lab, scenario outage.Scenario, opts Options) (*Cluster, error) {
	if opts.Setup == outage.Manager && !netns.IsLocal(netns.Fleets) {
		return nil, errors.New("the controller manager has a route to the pods only in the lab's network namespace")
	}
	c := &Cluster{scenario: scenario, opts: opts, lab: l, changed: worker.NewSignal(), stoppedPods: map[string]string{}}
	for _, start := range []func(context.Context) error{
		c.startControlPlane, c.startNodes, c.startWorkload, c.startSentinel, c.finishControlPlane, c.startObserving,
	} {
		if err := start(ctx); err != nil {
			return nil, err
		}
	}
	// A process that has just started has seen no node renew, which is an outage of its own.
	return c, lab.Wait(ctx, opts.Timings.Renewal)
}

// Play plays the scenario that the cluster was built for.
func (c *Cluster) Play(ctx context.Context) (outage.Result, error) {
	c.latency.reset()
	return outage.Play(ctx, c, c.scenario, c.opts.Setup, c.opts.Timings)
}

func (c *Cluster) startWorkload(ctx context.Context) error {
	if _, err := web.Deploy(ctx, c.tenant, c.nodes, c.scenario.Replicas()); err != nil {
		return err
	}
	if c.uses(outage.Autoscale) {
		return c.startAutoscaler(ctx)
	}
	return nil
}

func (c *Cluster) uses(verbs ...outage.Verb) bool { return c.scenario.Uses(c.opts.Setup, verbs...) }

// Now implements [outage.Cluster].
func (c *Cluster) Now() time.Time { return time.Now() }

// Advance implements [outage.Cluster].
func (c *Cluster) Advance(ctx context.Context, limit time.Duration) error {
	const (
		// Processes and calls send no signal.
		longest = 250 * time.Millisecond
		// An observation takes time for each pod, and must leave the cores to the cluster.
		restPerPod = 100 * time.Microsecond
	)
	rest := min(limit, restPerPod*time.Duration(c.scenario.Replicas()))
	if err := lab.Wait(ctx, rest); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-c.changed:
	case <-time.After(min(longest, limit-rest)):
	}
	return context.Cause(ctx)
}

func nodeName(number int) string { return fmt.Sprint(nodePrefix, number) }

// nodeNumber returns -1 for a name that nodeName did not give.
func nodeNumber(name string) int {
	number, err := strconv.Atoi(strings.TrimPrefix(name, nodePrefix))
	if err != nil {
		return -1
	}
	return number
}
