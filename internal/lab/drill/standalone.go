package drill

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// An outage brings about faults of nodes, and returns when it is time to heal them.
type outage func(*site, context.Context, *random) error

// witnessedOutages are for a hold that can probe the pods: the controller manager's, and the sentinel's.
func witnessedOutages(steady exclusion) []outage {
	return []outage{
		(*site).deathBesideACutZone,
		(*site).rebootInATotalCut,
		(*site).longCutOfAZone,
		(*site).deathOfZones,
		(*site).slowCut,
		(*site).refusalInACutHalf,
		(*site).deathOfZonesInATotalCut,
		longCutOfOneNode(steady),
		(*site).cutOfMost,
	}
}

// standaloneOutage has no race to win, so other faults may come at any moment of it.
func (e *environment) standaloneOutage(ctx context.Context, d *random) error {
	s, play := e.standalone, inTurn(d, witnessedOutages(e.managerStart)...)
	g, playing := errgroup.WithContext(ctx)
	// While leaders are killed, every second outage has a change of leader in its middle.
	if delay := d.between(renewal, grace+renewal); !e.freezeOnly && d.turns%2 == 0 {
		g.Go(func() error {
			if err := lab.Wait(playing, delay); err != nil {
				return err
			}
			if err := e.replaceManager(playing, syscall.SIGKILL); err != nil {
				return err
			}
			return lab.Wait(playing, stockTime) // By then the new leader would have marked the nodes.
		})
	}
	g.Go(func() error { return play(s, playing, d) })
	if err := g.Wait(); err != nil {
		return err
	}
	return s.endOutage(ctx, types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: "kube-controller-manager"})
}

// endOutage heals the nodes, and returns when nothing is left of the hold that is recorded on a Lease.
func (s *site) endOutage(ctx context.Context, record types.NamespacedName) error {
	if err := s.heal(ctx); err != nil {
		return err
	}
	err := await(ctx, releaseTimeout, "the hold of "+s.Name+" to end", func(ctx context.Context) error {
		lease, err := s.Client.CoordinationV1().Leases(record.Namespace).Get(ctx, record.Name, metav1.GetOptions{})
		if state, held := lease.Annotations[nodehold.StateAnnotation]; err == nil && held {
			return fmt.Errorf("it is %s", state)
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.awaitWhole(ctx)
}

// cutFor returns when the cut has lasted so long.
func (s *site) cutFor(ctx context.Context, length time.Duration, how failure, nodes ...string) error {
	if err := s.cut(how, nodes...); err != nil {
		return err
	}
	return lab.Wait(ctx, length)
}

// during has a fault strike the victims early in a cut, and returns when their endpoints have gone.
func (s *site) during(ctx context.Context, d *random, how failure, cut []string, fault func(time.Duration, ...string) error, victims ...string) error {
	if err := s.cutFor(ctx, d.between(0, 2*renewal), how, cut...); err != nil {
		return err
	}
	if err := fault(stockTime, victims...); err != nil {
		return err
	}
	return s.awaitGone(ctx, stockTime, victims...)
}

func (s *site) mortals() []string { return s.nodes.InZone(mortalZones...) }

// totalCut returns the most nodes that can be cut off while dead endpoints still go.
func (s *site) totalCut() []string {
	return slices.DeleteFunc(s.nodes.Names(), func(name string) bool { return name == s.lastConnected })
}

func (s *site) deathBesideACutZone(ctx context.Context, d *random) error {
	return s.during(ctx, d, d.failure(), s.nodes.InZone("a"), s.kill, d.some(1+d.IntN(3), s.mortals())...)
}

func (s *site) rebootInATotalCut(ctx context.Context, d *random) error {
	// After a refusal, a rebooted kubelet would take up to a minute more to return.
	return s.during(ctx, d, unanswered, s.totalCut(), s.reboot, d.some(1+d.IntN(2), s.mortals())...)
}

func (s *site) deathOfZonesInATotalCut(ctx context.Context, d *random) error {
	return s.during(ctx, d, d.failure(), s.totalCut(), s.kill, s.mortals()...)
}

func (s *site) deathOfZones(ctx context.Context, d *random) error {
	dead := s.nodes.InZone(d.some(1+d.IntN(2), mortalZones)...)
	if err := s.kill(stockTime, dead...); err != nil {
		return err
	}
	return s.awaitGone(ctx, stockTime, dead...)
}

func (s *site) longCutOfAZone(ctx context.Context, d *random) error {
	return s.cutFor(ctx, partialTimeout+grace+stockTime, d.failure(), s.nodes.InZone(d.some(1, nodeOptions.Zones)...)...)
}

// longCutOfOneNode is the exception: after the partial timeout, the node is handed back to Kubernetes.
// That timeout starts again with a new leader, and whenever many nodes are late, so steady keeps both away.
func longCutOfOneNode(steady exclusion) outage {
	return func(s *site, ctx context.Context, d *random) error {
		return steady.run(ctx, func() error {
			for s.allowance.restarting() {
				if err := lab.Wait(ctx, time.Second); err != nil {
					return err
				}
			}
			node := d.some(1, s.mortals())
			if err := s.cutFor(ctx, partialTimeout-renewal, d.failure(), node...); err != nil {
				return err
			}
			s.excuse(node...)
			return s.awaitGone(ctx, renewal+grace+stockTime, node...)
		})
	}
}

func (s *site) slowCut(ctx context.Context, d *random) error {
	if err := s.cutSlowly(ctx, d.failure(), d.some(nodeCount*8/10, s.nodes.Names())); err != nil {
		return err
	}
	return lab.Wait(ctx, grace)
}

// cutSlowly cuts one more node off every 1.5 renewals, and returns that long after the last.
func (s *site) cutSlowly(ctx context.Context, how failure, nodes []string) error {
	for _, node := range nodes {
		if err := s.cutFor(ctx, 3*renewal/2, how, node); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) refusalInACutHalf(ctx context.Context, d *random) error {
	victim := d.some(1, s.mortals())[0]
	others := slices.DeleteFunc(s.nodes.Names(), func(name string) bool { return name == victim })
	if err := s.cutFor(ctx, d.between(0, grace), d.failure(), append(d.some(nodeCount/2-1, others), victim)...); err != nil {
		return err
	}
	if err := s.refuse(ctx, victim); err != nil {
		return err
	}
	return lab.Wait(ctx, grace)
}

func (s *site) cutOfMost(ctx context.Context, d *random) error {
	return s.cutFor(ctx, d.cutLength(), d.failure(), d.most(s.nodes.Names())...)
}

// most returns 70% of the nodes, or all.
func (d *random) most(nodes []string) []string {
	return d.some([]int{len(nodes) * 7 / 10, len(nodes)}[d.IntN(2)], nodes)
}
