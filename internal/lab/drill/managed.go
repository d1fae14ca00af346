package drill

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/sentinellab"
)

// failoverTime is the most that fast failover may take. Stock cannot take less than twice that.
// The sentinel's target of 5 s is for a benchmark to measure, on a machine that is not busy.
const failoverTime = (grace - renewal) / 2

// managed is a site under the stock controller manager, which the sentinel protects.
type managed struct {
	*site
	manager  *lab.Process
	sentinel *sentinellab.Sentinel
	// steady keeps the API server, the writers and the agents from being killed.
	steady exclusion
}

func startManaged(ctx context.Context, l *lab.Lab, j *progress) (*managed, error) {
	c, err := l.StartCluster(ctx, "managed", lab.ClusterOptions{Scheduler: true})
	if err != nil {
		return nil, err
	}
	m := &managed{steady: newExclusion()}
	// With a Lease, it would exit when the API server restarts.
	m.manager, err = c.StartControllerManager(ctx, lab.ControllerManagerOptions{AsKubeadm: true, Grace: grace, Args: []string{"--leader-elect=false"}})
	if err != nil {
		return nil, err
	}
	nodes, err := fleet.Start(ctx, c, fleet.Options{Count: nodeOptions.Count, Zones: nodeOptions.Zones})
	if err != nil {
		return nil, err
	}
	if m.sentinel, err = sentinellab.Install(ctx, c, nodes, sentinellab.Options{Grace: grace, PartialTimeout: partialTimeout}); err != nil {
		return nil, err
	}
	if m.site, err = newSite(ctx, j, c, nodes); err != nil {
		return nil, err
	}
	// One without a writer, so that those have to go through its agent.
	immortals := slices.DeleteFunc(nodes.InZone("a"), m.hasWriter)
	m.lastConnected = immortals[0]
	return m, nil
}

func (m *managed) hasWriter(node string) bool {
	return slices.ContainsFunc(m.sentinel.Writers(), func(w *sentinellab.Writer) bool { return w.Pod.Spec.NodeName == node })
}

// checkAtRest also wants a writer that outlives every outage. With none, the agents end the hold.
func (m *managed) checkAtRest(ctx context.Context) error {
	if !slices.ContainsFunc(m.nodes.InZone("a"), m.hasWriter) {
		return errors.New("no writer of the sentinel runs in zone a")
	}
	return m.sentinel.CheckAtRest(ctx)
}

func (m *managed) awaitRest(ctx context.Context) error {
	return await(ctx, timeout, "the sentinel to be at rest", m.checkAtRest)
}

// outage is one of standalone's, or of the sentinel's own two.
func (m *managed) outage(ctx context.Context, d *random) error {
	own := func(play func(context.Context, *random) error) outage {
		return func(_ *site, ctx context.Context, d *random) error { return play(ctx, d) }
	}
	outages := witnessedOutages(m.steady)
	// A short drill gets to the first two.
	play := inTurn(d, slices.Concat([]outage{own(m.failoverThenTotalCut)}, outages[1:], outages[:1], []outage{own(m.deathWithNoneConnected)})...)

	g, playing := errgroup.WithContext(ctx)
	// Every second outage loses its leading writer, after its deaths have shown which writers are left.
	if delay := d.between(5*renewal/2, grace); d.turns%2 == 0 {
		g.Go(func() error {
			if err := lab.Wait(playing, delay); err != nil {
				return err
			}
			if err := m.steady.run(playing, func() error { return m.killWriter(playing) }); err != nil {
				return err
			}
			return lab.Wait(playing, 2*renewal) // By then the next leader has acted.
		})
	}
	g.Go(func() error { return play(m.site, playing, d) })
	if err := g.Wait(); err != nil {
		return err
	}
	if err := m.endOutage(ctx, sentinellab.Lease()); err != nil {
		return err
	}
	return m.awaitRest(ctx)
}

// failoverThenTotalCut spares the leading writer's node, whose death may take as long as under stock.
func (m *managed) failoverThenTotalCut(ctx context.Context, d *random) error {
	err := m.steady.run(ctx, func() error {
		var leader *sentinellab.Writer
		err := await(ctx, timeout, "the sentinel to be at rest", func(ctx context.Context) (err error) {
			leader, err = m.sentinel.Leader(ctx)
			return errors.Join(err, m.checkAtRest(ctx))
		})
		if err != nil {
			return err
		}
		victim := d.some(1, slices.DeleteFunc(m.mortals(), func(name string) bool { return name == leader.Pod.Spec.NodeName }))
		if err := m.kill(failoverTime, victim...); err != nil {
			return err
		}
		if err := m.awaitGone(ctx, failoverTime, victim...); err != nil {
			return err
		}
		m.count(failovers)
		return nil
	})
	if err != nil {
		return err
	}
	return m.cutFor(ctx, grace+renewal, d.failure(), m.nodes.Names()...)
}

// deathWithNoneConnected keeps a dead endpoint until the sentinel can write again.
func (m *managed) deathWithNoneConnected(ctx context.Context, d *random) error {
	all, victim := m.nodes.Names(), d.some(1, m.mortals())
	if err := m.cutFor(ctx, d.between(0, 2*renewal), d.failure(), all...); err != nil {
		return err
	}
	if err := m.kill(never, victim...); err != nil {
		return err
	}
	if err := lab.Wait(ctx, stockTime); err != nil {
		return err
	}
	m.printf("%s: the nodes that have power are healed", m.Name)
	if err := m.nodes.Heal(all...); err != nil {
		return err
	}
	return m.awaitGone(ctx, stockTime, victim...)
}

// killWriter kills the leader, or any if none leads. It spares the last writer: one that starts
// on a cut-off node cannot tell the agents its new key.
func (m *managed) killWriter(ctx context.Context) error {
	writers := m.sentinel.Writers()
	if len(writers) < 2 {
		return nil
	}
	victim, leaderless := m.sentinel.Leader(ctx)
	if leaderless != nil {
		victim = writers[0]
	}
	m.count(writerKills)
	// An election, and a renewal interval in which the next leader finds its evidence.
	return m.allowance.during(2*renewal, func() error { return m.crash(ctx, "the writer", victim.Pod) })
}

// disturb may come at any moment of an outage.
func (m *managed) disturb(ctx context.Context, d *random) error {
	restart := func(ctx context.Context, d *random) error {
		return m.allowance.duringRestart(m.restartOf(ctx, m.Cluster, d))
	}
	fault := inTurn(d, m.killAgent, restart)
	return m.steady.run(ctx, func() error { return fault(ctx, d) })
}

func (m *managed) killAgent(ctx context.Context, d *random) error {
	node := d.some(1, m.nodes.InZone("a"))[0]
	pods, err := m.Client.CoreV1().Pods(sentinellab.Namespace).
		List(ctx, metav1.ListOptions{LabelSelector: "app=" + sentinellab.AgentName, FieldSelector: "spec.nodeName=" + node})
	if err != nil || len(pods.Items) == 0 {
		return errors.Join(errors.New("no agent is found on "+node), err)
	}
	m.count(agentKills)
	var recovery time.Duration
	if node == m.lastConnected { // The writers may lose their only way to the API server.
		recovery = 2 * renewal
	}
	return m.allowance.during(recovery, func() error { return m.crash(ctx, "the agent", &pods.Items[0]) })
}

func (m *managed) crash(ctx context.Context, what string, pod *corev1.Pod) error {
	m.printf("%s: %s on %s is killed", m.Name, what, pod.Spec.NodeName)
	return m.nodes.CrashContainer(ctx, pod)
}
