package hold_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// probed is a cluster under an Evaluator, with rounds that take no time. It marks a
// node that is due and not held. Whole outages are played by package simulator.
type probed struct {
	t         *testing.T
	evaluator *hold.Evaluator
	now       time.Time
	nodes     map[string]hold.Node
	leases    []hold.Lease
	targets   hold.Targets
	cut       func(node int) bool
	outcome   func(node int, probe hold.Probe) hold.Outcome
	plan      hold.Plan
	longest   int // round
}

func all(int) bool               { return true }
func first(n int) func(int) bool { return func(node int) bool { return node < n } }

// newProbed gives each node pods of one Deployment, and lets all renew.
func newProbed(t *testing.T, nodes, podsEach int) *probed {
	c := &probed{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), nodes: map[string]hold.Node{}, cut: first(0),
		evaluator: hold.NewEvaluator(hold.Config{Grace: 40 * time.Second, FailureFraction: 0.6, PartialTimeout: 5 * time.Minute}),
		outcome:   func(int, hold.Probe) hold.Outcome { return hold.Answered },
	}
	c.targets.Kubelets = map[string]netip.AddrPort{}
	for i := range nodes {
		name, ip := fmt.Sprint(i), netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)})
		c.nodes[name], c.targets.Kubelets[name] = hold.Node{Worker: true, Workload: true, Ready: true}, netip.AddrPortFrom(ip, 10250)
		c.leases = append(c.leases, hold.Lease{Node: name})
		for j := range podsEach {
			c.targets.Pods = append(c.targets.Pods, hold.Pod{
				ID: fmt.Sprint(i, "/", j), Node: name, Owner: "web", Services: []string{"web"}, Ready: true,
				Addresses: []netip.AddrPort{netip.AddrPortFrom(ip, 80)},
			})
		}
	}
	c.run(10 * time.Second)
	return c
}

func (c *probed) run(d time.Duration) {
	c.evaluator.SetTargets(c.targets)
	index := map[string]int{}
	for i, lease := range c.leases {
		index[lease.Node] = i
	}
	for end := c.now.Add(d); c.now.Before(end); c.now = c.now.Add(2500 * time.Millisecond) {
		for i := range c.leases {
			if !c.cut(i) {
				c.leases[i].RenewTime, c.leases[i].Seen = c.now, c.now
			}
		}
		c.plan = c.evaluator.Evaluate(hold.Snapshot{Leases: c.leases, Nodes: c.nodes}, c.now)
		for name, v := range c.plan.Nodes {
			if node := c.nodes[name]; !v.Held && !c.now.Before(v.DueAt) && !node.Marked() {
				node.MarkedAt, node.Ready = c.now, false
				c.nodes[name] = node
			}
		}
		var results []hold.ProbeResult
		for _, probe := range c.evaluator.Probes(c.now) {
			results = append(results, hold.ProbeResult{Probe: probe, Outcome: c.outcome(index[probe.Node], probe)})
		}
		if c.longest = max(c.longest, len(results)); len(results) > 0 {
			c.evaluator.ObserveProbes(results, c.now)
		}
	}
}

// after lets time pass, and checks the number of marked nodes, the evidence on the
// first node, and that no other pod is to lose its endpoint.
func (c *probed) after(d time.Duration, marked int, evidence hold.Evidence) {
	c.t.Helper()
	c.run(d)
	got, removed := 0, 0
	for name, node := range c.nodes {
		removed += len(c.plan.Nodes[name].Remove)
		if node.Marked() {
			got++
		}
	}
	if v := c.plan.Nodes["0"]; got != marked || v.Evidence != evidence || removed > 0 {
		c.t.Fatalf("%d marked, %d pods removed, and the first has %+v; want %d marked and %q", got, removed, v, marked, evidence)
	}
}

var silentIf, refusedIf = failsWith(hold.Silent), failsWith(hold.Refused)

type probeMatcher = func(node int, probe hold.Probe) bool

func failsWith(failure hold.Outcome) func(probeMatcher) func(int, hold.Probe) hold.Outcome {
	return func(fails probeMatcher) func(int, hold.Probe) hold.Outcome {
		return func(node int, probe hold.Probe) hold.Outcome {
			if fails(node, probe) {
				return failure
			}
			return hold.Answered
		}
	}
}

func TestThousandsOfNodesAreProbedInBoundedRounds(t *testing.T) {
	for name, dead := range map[string]int{"all answer": 0, "a third die": 1666} {
		t.Run(name, func(t *testing.T) {
			c := newProbed(t, 5000, 10)
			c.cut, c.outcome = first(3900), silentIf(func(node int, _ hold.Probe) bool { return node > 0 && node <= dead })
			c.after(6*time.Minute, dead, hold.EvidencePodsAnswer)
			if c.longest > hold.MaxProbes {
				t.Errorf("a round had %d probes", c.longest)
			}
		})
	}
}

func TestSilenceBehindANetworkPolicyProvesNothing(t *testing.T) {
	c := newProbed(t, 10, 1)
	// A node's own pods are always open to it.
	c.nodes["9"] = hold.Node{Workload: true, Ready: true, Local: true}
	c.cut, c.outcome = first(4), silentIf(func(node int, p hold.Probe) bool { return p.Pod != "" && node != 9 })
	c.after(20*time.Minute, 0, hold.EvidenceKubeletAnswers)
}

func TestKubeletThatComesBackWithoutPodsHasRebooted(t *testing.T) {
	c := newProbed(t, 10, 0)
	c.cut, c.outcome = first(1), silentIf(func(node int, _ hold.Probe) bool { return node == 0 })
	c.run(30 * time.Second)
	c.outcome = silentIf(func(int, hold.Probe) bool { return false })
	c.after(15*time.Second, 1, hold.EvidenceKubeletGone)
}

func TestCrashedKubeletLeavesItsMachineAlive(t *testing.T) {
	c := newProbed(t, 10, 0)
	c.cut, c.outcome = first(1), refusedIf(func(node int, _ hold.Probe) bool { return node == 0 })
	c.after(time.Minute, 0, hold.EvidenceKubeletRefuses)
}

func TestFirewallThatRefusesEverythingProvesNothing(t *testing.T) {
	c := newProbed(t, 10, 1)
	c.cut, c.outcome = first(1), func(int, hold.Probe) hold.Outcome { return hold.Refused }
	c.after(45*time.Second, 1, hold.EvidenceNone)
}

func TestRouteThatComesAndGoesProvesNoDeath(t *testing.T) {
	for probes := 1; probes < 100; probes++ { // that are lost, from the middle of a round on
		c := newProbed(t, 10, 1)
		c.cut = all
		c.run(time.Minute)
		made := 0
		c.outcome = silentIf(func(int, hold.Probe) bool { made++; return made > 4 && made <= 4+probes })
		c.after(2*time.Minute, 0, hold.EvidencePodsAnswer)
	}
}

func TestLossOfThePodNetworkInATotalCutProvesNoDeath(t *testing.T) {
	c := newProbed(t, 10, 1)
	c.targets.Pods[9].HostNetwork, c.targets.Pods[9].Owner = true, "exporter"
	c.cut = all
	c.run(time.Minute)
	c.outcome = silentIf(func(node int, p hold.Probe) bool { return p.Pod != "" && node != 9 })
	c.after(10*time.Minute, 0, hold.EvidenceKubeletAnswers)
}

func TestAnswerFromBeforeADeathDoesNotCount(t *testing.T) {
	c := newProbed(t, 2, 1)
	c.cut, c.outcome = func(node int) bool { return node == 1 }, silentIf(func(node int, _ hold.Probe) bool { return node == 1 })
	c.run(time.Minute) // in which the first answers, for comparison
	c.cut, c.outcome = all, silentIf(func(int, hold.Probe) bool { return true })
	for range 6 {
		if c.run(2500 * time.Millisecond); c.plan.Nodes["0"].State == hold.NodeCutOff {
			t.Fatal("a dead node is taken to be cut off")
		}
	}
}

func TestFewCutOffNodesAreHandedBackOneAtATime(t *testing.T) {
	c := newProbed(t, 20, 1)
	c.cut = first(3)
	c.after(20*time.Minute, 0, hold.EvidencePodsAnswer)
	c.cut = first(2) // and the timeout starts now
	c.after(295*time.Second, 0, hold.EvidencePodsAnswer)
	c.after(20*time.Second, 1, hold.EvidencePodsAnswer)
	c.after(40*time.Second, 2, hold.EvidencePodsAnswer)

}

func TestNodesThatWereHandedBackCountOnlyInTheirIncident(t *testing.T) {
	c := newProbed(t, 10, 1)
	c.cut = first(1)
	c.after(time.Hour, 1, hold.EvidencePodsAnswer)
	c.cut = first(2)
	c.after(6*time.Minute, 2, hold.EvidencePodsAnswer)
}

func TestLastEndpointIsNotHandedBack(t *testing.T) {
	c := newProbed(t, 20, 1)
	c.targets.Pods[0].Services, c.targets.Pods[1].Services = []string{"web", "db"}, []string{"db"}
	c.cut = first(2)
	c.after(time.Hour, 1, hold.EvidencePodsAnswer)
}

func TestLastEndpointThatNeverAnswersDoesNotHoldForEver(t *testing.T) {
	c := newProbed(t, 20, 1)
	c.targets.Pods[0].Owner, c.targets.Pods[0].Services = "db", []string{"db"}
	c.cut, c.outcome = first(1), silentIf(func(node int, p hold.Probe) bool { return node == 0 && p.Pod != "" })
	c.after(15*time.Minute, 0, hold.EvidenceKubeletAnswers)
	c.after(time.Minute, 1, hold.EvidenceKubeletAnswers)
}

func TestLeavingNodeIsHeldOnlyForPodsThatAnswer(t *testing.T) {
	c := newProbed(t, 10, 1)
	c.nodes["0"] = hold.Node{Worker: true, Workload: true, Leaving: true}
	c.cut = all
	c.after(time.Minute, 0, hold.EvidencePodsAnswer)
	lost := 0
	c.outcome = silentIf(func(node int, p hold.Probe) bool {
		if node == 0 && p.Pod != "" {
			lost++
		}
		return node == 0 && p.Pod != "" && lost <= 2
	})
	c.after(time.Minute, 0, hold.EvidencePodsAnswer)
	c.nodes["0"] = hold.Node{Worker: true, Leaving: true, OutOfService: true}
	c.after(5*time.Second, 1, hold.EvidenceRemoved)
}

func TestHiddenPodsDoNotUseUpTheProbes(t *testing.T) {
	c := newProbed(t, 1000, 30)
	c.cut, c.outcome = first(333), silentIf(func(_ int, p hold.Probe) bool { return p.Pod != "" })
	c.after(70*time.Second, 0, hold.EvidenceKubeletAnswers)
}

func TestSampleOfItsPodsProvesANodeDead(t *testing.T) {
	c := newProbed(t, 1000, 30)
	c.cut, c.outcome = first(850), silentIf(func(node int, _ hold.Probe) bool { return node < 850 })
	c.after(42*time.Second, 850, hold.EvidencePodsGone)
}

func TestTaintedWorkersAreComparedWithEachOther(t *testing.T) {
	c := newProbed(t, 10, 1)
	for i := range 8 {
		c.nodes[fmt.Sprint(i)], c.targets.Pods[i].Owner = hold.Node{Worker: true, Ready: true}, "gpu"
	}
	c.cut, c.outcome = first(2), silentIf(func(node int, p hold.Probe) bool { return node < 2 && p.Pod != "" })
	c.after(45*time.Second, 2, hold.EvidencePodsGone)
}

func TestLossOfTheUntaintedNodesIsTotalOnlyWhereThoseAreMost(t *testing.T) {
	for untainted, phase := range map[int]hold.Phase{1: hold.Partial, 18: hold.Total} {
		c := newProbed(t, 20, 1)
		for i := untainted; i < 20; i++ {
			c.nodes[fmt.Sprint(i)] = hold.Node{Worker: true, Ready: true}
		}
		c.cut = first(untainted)
		if c.after(time.Minute, 0, hold.EvidencePodsAnswer); c.plan.Phase != phase || !c.plan.NowhereToRun {
			t.Errorf("with %d untainted nodes cut off, the hold is %v and NowhereToRun %v", untainted, c.plan.Phase, c.plan.NowhereToRun)
		}
	}
}

func TestRefusalsAloneDoNotHoldForEver(t *testing.T) {
	c := newProbed(t, 10, 0)
	c.cut, c.outcome = first(2), refusedIf(func(node int, _ hold.Probe) bool { return node < 2 })
	c.after(5*time.Minute, 0, hold.EvidenceKubeletRefuses)
	c.after(30*time.Second, 2, hold.EvidenceNone)
}

func TestRestartOfTheOnlyVisiblePodIsNoDeath(t *testing.T) {
	c := newProbed(t, 10, 1)
	for i := range c.targets.Pods {
		c.targets.Pods[i].HostNetwork = true
	}
	c.cut = all
	c.run(time.Minute)
	c.outcome = refusedIf(func(node int, p hold.Probe) bool { return node == 0 && p.Pod != "" })
	if c.run(time.Minute); c.nodes["0"].Marked() || len(c.plan.Nodes["0"].Remove) != 1 {
		t.Errorf("the verdict is %+v", c.plan.Nodes["0"])
	}
}
