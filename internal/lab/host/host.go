// Package host runs a cluster that hosts the control planes of others. A tenant's
// controller manager is a Deployment there, whose replicas start and stop the
// real process.
package host

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
)

// A Host is a cluster in which Deployments run. Its methods may be called concurrently.
type Host struct {
	*lab.Cluster

	mu        sync.Mutex
	workloads map[types.NamespacedName]*workload
}

// Start starts a host with a controller manager, a scheduler and one node, so
// that Deployments have real ReplicaSets and pods.
//
// As in any cluster, a pod that is stopping counts only in its Deployment's
// status.terminatingReplicas.
func Start(ctx context.Context, l *lab.Lab, name string) (*Host, error) {
	return start(ctx, l, name, &lab.ControllerManagerOptions{}, 1)
}

// StartUnmanaged is Start with several nodes, and leaves the controller manager to the caller.
func StartUnmanaged(ctx context.Context, l *lab.Lab, name string, nodes int) (*Host, error) {
	return start(ctx, l, name, nil, nodes)
}

func start(ctx context.Context, l *lab.Lab, name string, manager *lab.ControllerManagerOptions, nodes int) (*Host, error) {
	h, err := newHost(ctx, l, name, lab.ClusterOptions{ControllerManager: manager, Scheduler: true})
	if err != nil {
		return nil, err
	}
	_, err = fleet.Start(ctx, h.Cluster, fleet.Options{Count: nodes, Programs: map[string]fleet.Program{image: h.runPod}})
	return h, err
}

// StartLight starts a host that is only an API server. A stand-in for the
// Deployment controller makes the status of every Deployment follow its spec,
// without pods. That is cheap enough for hundreds of tenants.
//
// A replica that is stopping still counts as ready.
func StartLight(ctx context.Context, l *lab.Lab, name string) (*Host, error) {
	h, err := newHost(ctx, l, name, lab.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	if err := h.startStandIn(); err != nil {
		return nil, fmt.Errorf("start the Deployment controller of %s: %w", name, err)
	}
	return h, nil
}

func newHost(ctx context.Context, l *lab.Lab, name string, opts lab.ClusterOptions) (*Host, error) {
	cluster, err := l.StartCluster(ctx, name, opts)
	if err != nil {
		return nil, err
	}
	return &Host{Cluster: cluster, workloads: map[types.NamespacedName]*workload{}}, nil
}

// SetPace sets how slowly a Deployment starts and stops, also for a start or stop
// that is under way. The Deployment need not exist yet.
func (h *Host) SetPace(namespace, name string, pace Pace) {
	h.workload(namespace, name).setPace(pace)
}

// Process returns the process that a Deployment started last, which may have
// exited, or nil if it has started none.
func (h *Host) Process(namespace, name string) *lab.Process {
	return h.workload(namespace, name).process.Load()
}

func (h *Host) workload(namespace, name string) *workload {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.workloads[key] == nil {
		h.workloads[key] = newWorkload()
	}
	return h.workloads[key]
}
