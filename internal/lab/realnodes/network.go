package realnodes

import (
	"context"
	"errors"
	"slices"

	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
)

// A Client is what on a node talks to the API server.
type Client string

// The kinds of client.
const (
	Kubelets    Client = "kubelets"
	KubeProxies Client = "kube-proxies"
	Pods        Client = "pods"
)

// Clients are all of them.
var Clients = []Client{Kubelets, KubeProxies, Pods}

// A Failure is how a connection fails.
type Failure int

const (
	// Refusal resets a connection at its next packet, and refuses new ones.
	Refusal Failure = iota + 1
	// Silence drops its packets.
	Silence
)

// faults are those of one node's network. The zero value has none.
type faults struct {
	cut      map[Client]Failure
	isolated bool
	// apart are the nodes that it cannot reach.
	apart []*node
	// loss is in percent.
	loss int
}

func (f *faults) cutOff(how Failure, clients ...Client) {
	if f.cut == nil {
		f.cut = map[Client]Failure{}
	}
	for _, client := range clients {
		f.cut[client] = how
	}
}

// CutClients cuts some of the nodes' clients off from the API server, and leaves the others
// as they are.
func (n *Nodes) CutClients(how Failure, clients []Client, names ...string) error {
	return n.change(names, func(node *node) { node.faults.cutOff(how, clients...) })
}

// Cut implements [lab.Nodes].
func (n *Nodes) Cut(names ...string) error {
	return n.CutClients(Refusal, []Client{Kubelets}, names...)
}

// Hang implements [lab.Nodes].
func (n *Nodes) Hang(names ...string) error {
	return n.CutClients(Silence, []Client{Kubelets}, names...)
}

// Isolate implements [lab.Nodes].
func (n *Nodes) Isolate(names ...string) error {
	return n.change(names, func(node *node) {
		node.faults.cutOff(Refusal, Clients...)
		node.faults.isolated = true
	})
}

// Partition drops all packets between these nodes and the other workers, their pods
// included. Both sides still reach the control plane.
func (n *Nodes) Partition(names ...string) error {
	others, _ := n.lookup(slices.DeleteFunc(n.Names(), func(name string) bool { return slices.Contains(names, name) })...)
	if len(others) == 0 {
		return errors.New("a partition needs a worker on the other side")
	}
	return n.change(names, func(node *node) { node.faults.apart = append(node.faults.apart, others...) })
}

// LosePackets has the nodes' links drop a share of the packets in each direction. A packet
// from one of these nodes to another passes two such links.
func (n *Nodes) LosePackets(percent int, names ...string) error {
	return n.change(names, func(node *node) { node.faults.loss = percent })
}

// Heal implements [lab.Nodes].
func (n *Nodes) Heal(names ...string) error {
	return n.change(names, func(healed *node) {
		healed.faults = faults{}
		for _, other := range n.nodes {
			other.faults.apart = slices.DeleteFunc(other.faults.apart, func(node *node) bool { return node == healed })
		}
	})
}

// CutOff implements [lab.Nodes].
func (n *Nodes) CutOff() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(n.Names(), func(name string) bool { return n.nodes[name].faults.cut[Kubelets] == 0 })
}

// change edits the nodes' faults, and puts them all in force at once.
func (n *Nodes) change(names []string, edit func(*node)) error {
	nodes, err := n.lookup(names...)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, node := range nodes {
		edit(node)
	}
	var blocks []machine.Block
	for _, node := range n.nodes {
		blocks = append(blocks, n.blocks(node)...)
	}
	return n.filter.Set(context.Background(), blocks)
}

func (n *Nodes) blocks(node *node) (blocks []machine.Block) {
	for client, how := range node.faults.cut {
		server := n.servers[client]
		blocks = append(blocks, machine.Block{Link: node.Link, Other: machine.Only(server.Addr()), Port: server.Port(), Refuse: how == Refusal})
	}
	var apart []*machine.Machine
	for _, other := range node.faults.apart {
		apart = append(apart, other.Machine)
	}
	if node.faults.isolated {
		// The lab's processes come from the node's gateway.
		blocks = append(blocks, machine.Block{Link: node.Link, Other: machine.Only(node.Gateway)})
		if n.controlPlane != nil {
			apart = append(apart, n.controlPlane)
		}
	}
	for _, other := range apart {
		for _, addrs := range other.Ranges() {
			blocks = append(blocks, machine.Block{Link: node.Link, Other: addrs})
		}
	}
	if node.faults.loss > 0 {
		blocks = append(blocks, machine.Block{Link: node.Link, Other: machine.Everything, Percent: node.faults.loss})
	}
	return blocks
}
