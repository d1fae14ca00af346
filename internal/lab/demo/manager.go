package demo

import (
	"context"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
)

const electionLease = "kube-controller-manager"

// ControllerManager shows two clusters, of which one runs holdfast's controller
// manager and the other the stock one. It returns nil if the first lost no
// request, the other did, and the hold has ended.
func ControllerManager(ctx context.Context, l *lab.Lab, out io.Writer) error {
	return show(ctx, out, simulatedSchedule, func(ctx context.Context, o *outage) error {
		o.view.say(fmt.Sprintf("Starting two clusters of %d nodes: %s with %s, %s with %s",
			nodeCount, protected, lab.HoldfastControllerManager, unprotected, lab.ControllerManager))
		err := o.startSides(ctx, func(ctx context.Context, name string) (*side, error) {
			manager := lab.ControllerManagerOptions{Grace: grace, AsKubeadm: true}
			if name == protected {
				manager.Component = lab.HoldfastControllerManager
			}
			cluster, err := l.StartCluster(ctx, name, lab.ClusterOptions{ControllerManager: &manager, Scheduler: true})
			if err != nil {
				return nil, err
			}
			nodes, err := fleet.Simulated(ctx, cluster, nodeOptions)
			if err != nil {
				return nil, err
			}
			return newSide(ctx, cluster, nodes)
		})
		if err == nil {
			o.protection = newManagerHold(o.protected.cluster)
		}
		return err
	})
}

func newManagerHold(cluster *lab.Cluster) *hold {
	return newHold(cluster, "controller manager", metav1.NamespaceSystem, electionLease)
}

// A hold is that of the controller manager or the sentinel, as its election Lease shows it.
type hold struct {
	cluster                *lab.Cluster
	part, namespace, lease string
	events                 *eventFeed
}

func newHold(cluster *lab.Cluster, part, namespace, lease string) *hold {
	return &hold{cluster, part, namespace, lease, newEventFeed(cluster, namespace, "Lease", lease)}
}

func (h *hold) observe(ctx context.Context) (steps, pending []string, err error) {
	lease, err := h.cluster.Client.CoordinationV1().Leases(h.namespace).Get(ctx, h.lease, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("read the election Lease: %w", err)
	}
	if state, held := lease.Annotations[nodehold.StateAnnotation]; held {
		pending = []string{"the hold, which is " + state}
	}
	steps, err = h.events.next(ctx, h.part)
	return steps, pending, err
}
