// Package realnodes runs nodes with a real kubelet, containerd, kube-proxy and CNI, each
// on a [machine.Machine]. They can join any cluster of the lab, or come with a control
// plane that kubeadm sets up on one more machine.
//
// The calling process must come from [netns.RerunAsRoot], and run in the checkout.
package realnodes

import (
	"context"
	_ "embed" // for the manifest
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
)

//go:embed join.yaml
var joinManifest string

// Nodes are the real workers of one cluster. Beside the faults of [lab.Nodes] they have
// CutClients, Partition, LosePackets and Freeze.
type Nodes struct {
	cluster *lab.Cluster
	// servers has an address of the API server for each kind of client.
	servers map[Client]netip.AddrPort
	// controlPlane is nil if the control plane is processes of the lab.
	controlPlane *machine.Machine
	names        []string
	nodes        map[string]*node
	filter       machine.Filter

	mu sync.Mutex // guards the nodes' faults
}

type node struct {
	*machine.Machine
	zone   string
	faults faults
}

// Start adds nodes to a cluster that has a controller manager and a scheduler, and no
// other nodes. It returns when they are Ready, and Services and cluster DNS work.
func Start(ctx context.Context, cluster *lab.Cluster, opts lab.NodeOptions) (*Nodes, error) {
	disk, err := stockDisk(ctx, cluster.Lab())
	if err != nil {
		return nil, err
	}
	server := netip.MustParseAddrPort(cluster.Addr())
	n, err := newNodes(ctx, server)
	if err != nil {
		return nil, err
	}
	if n.servers[Pods], err = machine.Forward(ctx, server); err != nil {
		return nil, err
	}
	if err := cluster.Apply(ctx, render(joinManifest, n.servers[Pods])); err != nil {
		return nil, err
	}
	return n, n.start(ctx, cluster, disk, opts)
}

// Real is Start as a [lab.NodeKind].
func Real(ctx context.Context, cluster *lab.Cluster, opts lab.NodeOptions) (lab.Nodes, error) {
	return Start(ctx, cluster, opts)
}

func newNodes(ctx context.Context, server netip.AddrPort) (*Nodes, error) {
	kubelets, kubeletErr := machine.Forward(ctx, server)
	proxies, proxyErr := machine.Forward(ctx, server)
	return &Nodes{
		servers: map[Client]netip.AddrPort{Kubelets: kubelets, KubeProxies: proxies, Pods: server},
		nodes:   map[string]*node{},
		filter:  machine.NewFilter(),
	}, errors.Join(kubeletErr, proxyErr)
}

func (n *Nodes) start(ctx context.Context, cluster *lab.Cluster, disk machine.Disk, opts lab.NodeOptions) error {
	n.cluster = cluster
	for i := range opts.Count {
		name := fmt.Sprint("node-", i)
		m, err := machine.New(ctx, cluster.Lab(), name, cluster.Name+"-"+name, disk)
		if err != nil {
			return err
		}
		n.names, n.nodes[name] = append(n.names, name), &node{Machine: m, zone: opts.Zone(i)}
	}
	// Before other machines get these addresses.
	cluster.Lab().OnClose(func() { _ = n.filter.Set(context.Background(), nil) })
	err := n.each(n.names, func(node *node) error {
		return boot(node.Machine, cluster, n.servers[Kubelets], node.zone, opts.LeaseDurationSeconds)
	})
	if err == nil {
		err = n.startAddons(ctx)
	}
	if err != nil {
		return fmt.Errorf("start the nodes of %s: %w", cluster.Name, err)
	}
	return nil
}

// Names implements [lab.Nodes].
func (n *Nodes) Names() []string { return slices.Clone(n.names) }

// InZone implements [lab.Nodes].
func (n *Nodes) InZone(zones ...string) []string {
	return slices.DeleteFunc(n.Names(), func(name string) bool { return !slices.Contains(zones, n.nodes[name].zone) })
}

// DialContext implements [lab.Nodes].
func (n *Nodes) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return machine.DialContext(ctx, network, address)
}

// Machine returns that of a node, or nil. Its log has the kubelet's.
func (n *Nodes) Machine(name string) *machine.Machine {
	if node := n.nodes[name]; node != nil {
		return node.Machine
	}
	return nil
}

func (n *Nodes) lookup(names ...string) ([]*node, error) {
	nodes := make([]*node, len(names))
	for i, name := range names {
		if nodes[i] = n.nodes[name]; nodes[i] == nil {
			return nil, fmt.Errorf("cluster %s has no worker %q", n.cluster.Name, name)
		}
	}
	return nodes, nil
}

// each does something to the nodes, all at once.
func (n *Nodes) each(names []string, do func(*node) error) error {
	nodes, err := n.lookup(names...)
	if err != nil {
		return err
	}
	var g errgroup.Group
	for _, node := range nodes {
		g.Go(func() error { return do(node) })
	}
	return g.Wait()
}
