package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// An outage is a way in which kubelets lose their API server.
type outage struct {
	nodes int
	hang  bool
}

var meltdowns = []outage{{nodeCount, false}, {nodeCount, true}, {nodeCount * 7 / 10, false}}

// blip is too few nodes for a hold, for too short a time for any to be marked.
var blip = outage{nodes: nodeCount * 4 / 10}

const blipLength = 12 * time.Second

// begin cuts the nodes off, and returns the function that heals them.
func (e *environment) begin(o outage, cluster *lab.Cluster, f lab.Nodes, d *random) (heal func() error, err error) {
	nodes := f.Names()
	d.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	cut, how := f.Cut, "are refused"
	if o.hang {
		cut, how = f.Hang, "get no answer"
	}
	e.printf("%s: %d of %d kubelets %s", cluster.Name, o.nodes, nodeCount, how)
	return func() error {
		e.printf("%s: the kubelets are healed", cluster.Name)
		e.count(cuts)
		return f.Heal(nodes...)
	}, cut(nodes[:o.nodes]...)
}

// cutHosted is a meltdown that the prober has to stop. Now and then a blip, which it
// has to let pass, comes first.
func (e *environment) cutHosted(ctx context.Context, d *random) error {
	if d.IntN(3) == 0 {
		if err := e.race.run(ctx, func() error { return e.blipHosted(ctx, d) }); err != nil {
			return err
		}
	}
	var heal func() error
	var end time.Time
	err := e.race.run(ctx, func() (err error) {
		if err := await(ctx, timeout, "a leading prober that sees the tenant", e.checkProtected); err != nil {
			return err
		}
		if err := e.dependents.expectHold(ctx, 1+d.Int32N(4)); err != nil {
			return err
		}
		end = time.Now().Add(d.between(grace+5*time.Second, 2*grace))
		if heal, err = e.begin(choose(d, meltdowns...), e.hosted.Cluster, e.hosted.Nodes, d); err != nil {
			return err
		}
		return await(ctx, grace, "the dependents to stop", e.dependents.checkStopped)
	})
	if err != nil {
		return err
	}
	e.printf("%s: the dependents have stopped", e.hosted.Name)

	if err := errors.Join(lab.Wait(ctx, time.Until(end)), heal()); err != nil {
		return err
	}
	if err := await(ctx, releaseTimeout, "every dependent to return to its count", e.dependents.checkRestored); err != nil {
		return err
	}
	e.printf("%s: the dependents are back", e.hosted.Name)
	e.count(restorations)
	return nil
}

func (e *environment) blipHosted(ctx context.Context, d *random) error {
	heal, err := e.begin(blip, e.hosted.Cluster, e.hosted.Nodes, d)
	if err != nil {
		return err
	}
	if err := errors.Join(lab.Wait(ctx, blipLength), heal()); err != nil {
		return err
	}
	return awaitRenewals(ctx, e.hosted.Cluster, e.hosted.Nodes)
}

func (e *environment) checkProtected(ctx context.Context) error {
	leader, _, err := e.prober.roles(ctx)
	if err != nil {
		return err
	}
	return leader.shows(ctx, `holdfast_prober_tenant_state{state="healthy"}`)
}

// cutStandalone is a meltdown under holdfast's controller manager. That has no race
// to win, so any other fault may come at any moment of it.
func (e *environment) cutStandalone(ctx context.Context, d *random) error {
	heal, err := e.begin(choose(d, meltdowns...), e.standalone, e.nodes, d)
	if err != nil {
		return err
	}
	if err := errors.Join(lab.Wait(ctx, d.between(grace+5*time.Second, 2*grace)), heal()); err != nil {
		return err
	}
	if err := awaitRenewals(ctx, e.standalone, e.nodes); err != nil {
		return err
	}
	return await(ctx, releaseTimeout, "the controller manager's hold to end", func(ctx context.Context) error {
		lease, err := e.standalone.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-controller-manager", metav1.GetOptions{})
		if state, held := lease.Annotations[nodehold.StateAnnotation]; err == nil && held {
			return fmt.Errorf("it is %s", state)
		}
		return err
	})
}

// awaitRenewals returns when each kubelet that is not cut off has renewed its lease.
func awaitRenewals(ctx context.Context, cluster *lab.Cluster, f lab.Nodes) error {
	since := time.Now()
	return await(ctx, timeout, "the kubelets of "+cluster.Name, func(ctx context.Context) error {
		leases, err := cluster.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, lease := range leases.Items {
			if lease.Spec.RenewTime.Time.Before(since) && !slices.Contains(f.CutOff(), lease.Name) {
				return fmt.Errorf("%s has not renewed", lease.Name)
			}
		}
		return nil
	})
}
