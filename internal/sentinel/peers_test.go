package sentinel

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

func addressOf(i int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), wire.AgentPort)
}

func newMembers(n int, zone func(i int) int) []member {
	members := make([]member, n)
	for i := range members {
		members[i] = member{fmt.Sprint("node-", i), fmt.Sprint("zone-", zone(i)), addressOf(i)}
	}
	return members
}

func TestPeersAreFewAndInOtherZones(t *testing.T) {
	for name, zone := range map[string]func(int) int{
		"three zones":        func(i int) int { return i % 3 },
		"one zone":           func(int) int { return 0 },
		"one node in a zone": func(i int) int { return min(i, 1) },
	} {
		for _, n := range []int{1, 2, 3, 9, 100, 5000} {
			members := newMembers(n, zone)
			peers := choosePeers(members)
			observers, elsewhere := map[string]int{}, map[string]int{}
			for _, m := range members {
				if len(peers[m.node]) > wire.MaxPeers || slices.Contains(peers[m.node], m) {
					t.Fatalf("%s, %d nodes: %s watches %v", name, n, m.node, peers[m.node])
				}
				for _, peer := range peers[m.node] {
					observers[peer.node]++
					if peer.zone != m.zone {
						elsewhere[peer.node]++
					}
				}
			}
			outlastZone := 0
			for _, m := range members {
				if observers[m.node] != min(observersPerNode, n-1) {
					t.Fatalf("%s, %d nodes: %s has %d observers", name, n, m.node, observers[m.node])
				}
				if elsewhere[m.node] >= 2 {
					outlastZone++
				}
			}
			if name == "three zones" && n >= 3 && outlastZone < n*98/100 {
				t.Errorf("only %d of %d nodes keep a quorum of observers when their zone dies", outlastZone, n)
			}
		}
	}
}

func TestANewNodeChangesOnlyItsNeighbours(t *testing.T) {
	zone := func(i int) int { return i % 3 }
	before, after, changed := choosePeers(newMembers(5000, zone)), choosePeers(newMembers(5001, zone)), 0
	for node := range before {
		if !slices.Equal(before[node], after[node]) {
			changed++
		}
	}
	if changed == 0 || changed > 2*wire.MaxPeers {
		t.Errorf("%d agents have other peers", changed)
	}
}

func TestOneNodeIsOneObserverOfItsOwnPeers(t *testing.T) {
	a, members := newAgents(time.Second), newMembers(100, func(int) int { return 0 })
	peers := choosePeers(members)
	a.setMembers(members)
	var lie wire.Report
	for _, m := range members {
		lie.Silent = append(lie.Silent, m.address, m.address)
	}
	for _, pod := range []types.UID{"old", "new"} {
		a.receive(a.open(pod, "node-0", func() {}), lie, time.Now())
	}

	o := a.observations()
	for _, peer := range peers["node-0"] {
		if o.Silent[peer.node] != 1 {
			t.Errorf("%s has %d reports", peer.node, o.Silent[peer.node])
		}
	}
	if suspects := new(hold.Failover).Suspects(o, time.Now()); len(o.Silent) != len(peers["node-0"]) || len(suspects) > 0 {
		t.Errorf("silent are %v, and suspect %v", o.Silent, suspects)
	}
}

// The leader's side reports only the few nodes that it watches, however many it cannot reach.
func TestNoFailoverFromTheSmallSideOfAPartition(t *testing.T) {
	for _, c := range []struct{ side, nodes int }{{3, 15}, {3, 53}, {15, 100}, {30, 100}} {
		a, members := newAgents(time.Second), newMembers(c.nodes, func(i int) int { return i % 3 })
		farSide := func(address netip.AddrPort) bool { return address.Compare(addressOf(c.side)) >= 0 }
		a.setMembers(slices.Clone(members))
		targets := hold.Targets{Kubelets: map[string]netip.AddrPort{}}
		for _, m := range members {
			if targets.Kubelets[m.node] = m.address; !farSide(m.address) {
				s := a.open(types.UID(m.node), m.node, func() {})
				a.receive(s, wire.Report{Silent: slices.DeleteFunc(a.nextAssignment(s, time.Now()).Peers, func(p netip.AddrPort) bool { return !farSide(p) })}, time.Now())
			}
		}

		// The controls are random, so a wrong verdict is possible, but it must be rare.
		wrong := 0
		for range 200 {
			var rules hold.Failover
			o := a.observations()
			suspects := rules.Suspects(o, time.Now())
			probes := append(hold.ConfirmingProbes(targets, suspects), a.controls(o)...)
			silent := slices.DeleteFunc(slices.Clone(probes), func(p hold.Probe) bool { return !farSide(p.Address) })
			wrong += min(1, len(rules.Decide(suspects, hold.Confirmation{Observations: o, Probes: probes, Silent: silent}, time.Now())))
		}
		if wrong > 20 {
			t.Errorf("with %d of %d nodes on the leader's side, %d of 200 verdicts are wrong", c.side, c.nodes, wrong)
		}
	}
}
