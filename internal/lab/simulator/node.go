package simulator

import (
	"math/rand/v2"
	"net/netip"
	"strconv"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// node is a machine, and its Node and Lease.
type node struct {
	*Cluster
	number           int
	name, zone       string
	worker, workload bool
	// jitter is the node's own, so that it renews at the same times under every setup.
	jitter rand.PCG

	// The machine and its network.
	kubelet             *kubelet // nil while it is off
	cut, hung, isolated bool
	podsHidden          bool
	unsigned            bool // it waits for a certificate
	skew                time.Duration
	podsChanged         bool // the kubelet has something to do or to report

	// What the API server has.
	registered           bool
	heartbeats           int
	renewTime, writeTime time.Time // by the node's clock, and by the server's
	markedAt             time.Time // zero while it is Ready
	cordoned, leaving    bool
	// The taints: NoSchedule for not being Ready, NoExecute for being unreachable, and the hold's.
	notReady, unreachable, heldTaint bool
	pods                             []*pod

	// What has been true, for the promises.
	on, renews, marked periods
	answers            periods // its kubelet's port, to the control plane
}

func (c *Cluster) addNode() *node {
	number := len(c.nodes)
	worker := number < c.layout.Workers || number >= c.layout.Workers+c.layout.ControlPlane
	n := &node{
		Cluster: c, number: number, name: "node-" + strconv.Itoa(number), jitter: *rand.NewPCG(uint64(number), 1),
		worker: worker, workload: worker || c.layout.ControlPlaneWorkloads,
	}
	if zones := c.layout.ZoneNames(); worker && len(zones) > 0 {
		n.zone = zones[number%len(zones)]
	}
	c.nodes = append(c.nodes, n)
	return n
}

func (n *node) random(limit time.Duration) time.Duration {
	return time.Duration(n.jitter.Uint64() % uint64(limit+1))
}

func (n *node) ready() bool { return !n.marked.now() }

// reachable reports whether the control plane's packets get to it.
func (n *node) reachable() bool { return !n.isolated && !n.routeBlocked && n.setup != outage.NoRoute }

// probe is what a connection from the control plane to the kubelet's port meets.
func (n *node) probe() hold.Outcome {
	if n.kubelet == nil || !n.reachable() {
		return hold.Silent
	}
	return hold.Answered
}

func (n *node) address() netip.AddrPort { return address(192, uint32(n.number), 10250) }

func address(network byte, host uint32, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{network, byte(host >> 16), byte(host >> 8), byte(host)}), port)
}

// read is [hold.ReadNode].
func (n *node) read() hold.Node {
	return hold.Node{
		Worker: n.worker, Workload: n.workload && !n.leaving, Cordoned: n.cordoned, Leaving: n.leaving,
		Ready: n.ready(), MarkedAt: n.markedAt,
	}
}
