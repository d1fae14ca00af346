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
func (s *site) begin(o outage, cluster *lab.Cluster, f lab.Nodes, d *dice) (heal func() error, err error) {
	nodes := f.Names()
	d.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	cut, how := f.Cut, "are refused"
	if o.hang {
		cut, how = f.Hang, "get no answer"
	}
	s.say("%s: %d of %d kubelets %s", cluster.Name, o.nodes, nodeCount, how)
	return func() error {
		s.say("%s: the kubelets are healed", cluster.Name)
		s.count(cuts)
		return f.Heal(nodes...)
	}, cut(nodes[:o.nodes]...)
}

// cutHosted is a meltdown that the prober has to stop. Now and then a blip, which it
// has to let pass, comes first.
func (s *site) cutHosted(ctx context.Context, d *dice) error {
	if d.IntN(3) == 0 {
		if err := s.race.hold(ctx, func() error { return s.blipHosted(ctx, d) }); err != nil {
			return err
		}
	}
	var heal func() error
	var end time.Time
	err := s.race.hold(ctx, func() (err error) {
		if err := await(ctx, patience, "a leading prober that sees the tenant", s.checkProtected); err != nil {
			return err
		}
		if err := s.dependents.expectHold(ctx, 1+d.Int32N(4)); err != nil {
			return err
		}
		end = time.Now().Add(d.between(grace+5*time.Second, 2*grace))
		if heal, err = s.begin(deal(d, meltdowns...), s.hosted.Cluster, s.hosted.Nodes, d); err != nil {
			return err
		}
		return await(ctx, grace, "the dependents to stop", s.dependents.checkStopped)
	})
	if err != nil {
		return err
	}
	s.say("%s: the dependents have stopped", s.hosted.Name)

	if err := errors.Join(sleep(ctx, time.Until(end)), heal()); err != nil {
		return err
	}
	if err := await(ctx, releasePatience, "every dependent to return to its count", s.dependents.checkRestored); err != nil {
		return err
	}
	s.say("%s: the dependents are back", s.hosted.Name)
	s.count(restorations)
	return nil
}

func (s *site) blipHosted(ctx context.Context, d *dice) error {
	heal, err := s.begin(blip, s.hosted.Cluster, s.hosted.Nodes, d)
	if err != nil {
		return err
	}
	if err := errors.Join(sleep(ctx, blipLength), heal()); err != nil {
		return err
	}
	return awaitRenewals(ctx, s.hosted.Cluster, s.hosted.Nodes)
}

func (s *site) checkProtected(ctx context.Context) error {
	leader, _, err := s.prober.roles(ctx)
	if err != nil {
		return err
	}
	return leader.shows(ctx, `holdfast_prober_tenant_state{state="healthy"`)
}

// cutStandalone is a meltdown under holdfast's controller manager. That has no race
// to win, so any other fault may come at any moment of it.
func (s *site) cutStandalone(ctx context.Context, d *dice) error {
	heal, err := s.begin(deal(d, meltdowns...), s.standalone, s.nodes, d)
	if err != nil {
		return err
	}
	if err := errors.Join(sleep(ctx, d.between(grace+5*time.Second, 2*grace)), heal()); err != nil {
		return err
	}
	if err := awaitRenewals(ctx, s.standalone, s.nodes); err != nil {
		return err
	}
	return await(ctx, releasePatience, "the controller manager's hold to end", func(ctx context.Context) error {
		lease, err := s.standalone.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-controller-manager", metav1.GetOptions{})
		if state, held := lease.Annotations[nodehold.StateAnnotation]; err == nil && held {
			return fmt.Errorf("it is %s", state)
		}
		return err
	})
}

// awaitRenewals returns when each kubelet that is not cut off has renewed its lease.
func awaitRenewals(ctx context.Context, cluster *lab.Cluster, f lab.Nodes) error {
	since := time.Now()
	return await(ctx, patience, "the kubelets of "+cluster.Name, func(ctx context.Context) error {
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
