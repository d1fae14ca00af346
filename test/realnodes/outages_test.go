package realnodes

import (
	"context"
	"net"
	"net/netip"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage/player"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

const kubeletPort = 10250

// TestRealOutages plays the scenarios that are meant for real nodes: under holdfast's
// controller manager, or else under the prober.
//
// It runs beside no other test, and every cluster starts before any is played, because the
// scenarios' deadlines leave no time for a busy machine.
func TestRealOutages(t *testing.T) {
	labtest.NeedNamespace(t)
	groups := realScenarios(t)
	// They need a core only while they start, and t.Parallel would queue them for all their time.
	var started, finished sync.WaitGroup
	started.Add(len(groups))
	defer finished.Wait()
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	for _, g := range groups {
		finished.Go(func() {
			cores <- struct{}{}
			hasStarted := sync.OnceFunc(func() {
				<-cores
				started.Done()
			})
			defer hasStarted() // also if -run leaves it out
			t.Run(g.name(), func(t *testing.T) {
				c := g.start(t)
				hasStarted()
				started.Wait()
				for _, scenario := range g.scenarios {
					c.play(t, scenario)
				}
				c.expectQuietKubelets(t)
			})
		})
	}
}

// A group of scenarios shares one cluster.
type group struct {
	setup     outage.Setup
	scenarios []outage.Scenario
}

func realScenarios(t *testing.T) (groups []*group) {
	all, err := outage.Scenarios()
	labtest.Must(t, err)
	for _, s := range slices.DeleteFunc(all, func(s outage.Scenario) bool { return !s.Real }) {
		setup := outage.Prober
		if slices.Contains(s.Setups, outage.Manager) {
			setup = outage.Manager
		}
		i := slices.IndexFunc(groups, func(g *group) bool { return g.setup == setup && g.scenarios[0].Layout == s.Layout })
		if i < 0 {
			i, groups = len(groups), append(groups, &group{setup: setup})
		}
		groups[i].scenarios = append(groups[i].scenarios, s)
	}
	if len(groups) == 0 {
		t.Fatal("no scenario is meant for real nodes")
	}
	return groups
}

func (g *group) name() string {
	var names []string
	for _, s := range g.scenarios {
		names = append(names, s.Name)
	}
	return strings.Join(names, ",")
}

type playedCluster struct {
	*player.Cluster
	*group
	nodes *realnodes.Nodes
	// accepted counts the connections to each kubelet.
	accepted []machine.Counter
}

func (g *group) start(t *testing.T) *playedCluster {
	c, ctx := &playedCluster{group: g}, starting(t)
	kind := func(ctx context.Context, cluster *lab.Cluster, opts lab.NodeOptions) (_ lab.Nodes, err error) {
		c.nodes, err = realnodes.Start(ctx, cluster, opts)
		return c.nodes, err
	}
	var err error
	c.Cluster, err = player.Start(ctx, labtest.New(t), g.scenarios[0], player.Options{Setup: g.setup, Timings: outage.ShortTimings(), Nodes: kind})
	labtest.Must(t, err)
	for _, name := range c.nodes.Names() {
		counter, err := c.nodes.Machine(name).CountAccepted(ctx, kubeletPort)
		labtest.Must(t, err)
		c.accepted = append(c.accepted, counter)
	}
	return c
}

func (c *playedCluster) play(t *testing.T, scenario outage.Scenario) {
	// An earlier scenario may have ended before its last pod was back.
	labtest.Within(t, 2*labtest.Patience, "every pod to be a working endpoint", func(ctx context.Context) error {
		o, err := c.Observe(ctx)
		whole := len(o.Pods) == scenario.Replicas() && !slices.ContainsFunc(o.Pods, func(p outage.Pod) bool { return !p.Endpoint || !p.Serves })
		return labtest.Expect(err, whole, "the pods are %+v", o.Pods)
	})
	start := time.Now()
	result, err := outage.Play(t.Context(), c, scenario, c.setup, outage.ShortTimings())
	labtest.Must(t, err)
	t.Logf("%s took %v, and its endpoints were %+v", scenario.Name, time.Since(start).Round(time.Second), result.Endpoints)
	for _, failure := range result.Wrong {
		t.Errorf("%s under %s: %v", scenario.Name, c.setup, failure)
	}
}

// expectQuietKubelets shows that probes have left no line in a kubelet's log, and that a bare
// connection would have.
func (c *playedCluster) expectQuietKubelets(t *testing.T) {
	ctx, probes := t.Context(), 0
	for i, name := range c.nodes.Names() {
		count, err := c.accepted[i].Value(ctx)
		labtest.Must(t, err)
		probes += count
		labtest.Must(t, quiet(c.nodes.Machine(name))(ctx))
	}
	t.Logf("the kubelets accepted %d connections", probes)
	// A kubelet is probed when its pods do not answer.
	if probes == 0 && slices.ContainsFunc(c.scenarios, func(s outage.Scenario) bool { return c.setup == outage.Manager && s.Uses(c.setup, outage.Reboot) }) {
		t.Error("no kubelet was probed, so their logs show nothing")
	}

	m := c.nodes.Machine(c.nodes.Names()[0])
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(m.Addr, kubeletPort).String())
	labtest.Must(t, err)
	labtest.Must(t, conn.Close())
	labtest.Eventually(t, "a bare connection to be logged", not(quiet(m)))
}

// quiet looks for what a kubelet's server says of a connection, and for any line with the
// address from which the lab's processes connect.
func quiet(m *machine.Machine) labtest.Check {
	complaint := regexp.MustCompile(`.*(?:TLS handshake|http2?: (?:server|Accept)|` + regexp.QuoteMeta(m.Gateway.String()) + `:\d).*`)
	return func(context.Context) error {
		log, err := m.Log()
		lines := complaint.FindAllString(log, 3)
		return labtest.Expect(err, len(lines) == 0, "%s has logged %q", m.Name, lines)
	}
}
