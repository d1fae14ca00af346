// Package fleet simulates nodes. Their kubelets register, renew their leases with
// Kubernetes' own lease controller, run pods, and report status. They have the
// faults of real nodes, and recover from them at the same pace.
package fleet

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
)

const (
	defaultLeaseDurationSeconds = 40
	concurrentRegistrations     = 16
)

// Options describe a fleet.
type Options struct {
	// Count is the number of nodes to start with.
	Count int
	// Prefix starts the nodes' names, which end in -0, -1 and so on. Empty means "node".
	Prefix string
	// Zones are given to the nodes in turn. Empty means no zone label.
	Zones []string
	// Labels go on every node.
	Labels map[string]string
	// LeaseDurationSeconds is four times the renewal interval. Zero means 40.
	LeaseDurationSeconds int32
	// Renewal, unless zero, is the true interval, whatever the Leases say. Up to Kubernetes
	// 1.33, a kubelet that is given a longer one leaves the duration in its Lease as it was.
	Renewal time.Duration
	// Skew returns how far ahead the clock of node i is. Nil means that all are right.
	Skew func(i int) time.Duration
	// Padded makes each Node about 5 KB, as in a real cluster.
	Padded bool
	// Via is the loopback host:port of a load balancer for the kubelets to go through.
	// Empty means none.
	Via string
	// API, if not nil, is served to anyone on each kubelet's port.
	API http.Handler
	// Programs says what a pod does, by the image of its first container. Pods of
	// any other image answer HTTP.
	Programs map[string]Program
}

// A Fleet is a set of simulated nodes in one cluster. Its methods may be called
// concurrently. Those that take names fail, and change nothing, if one is unknown.
type Fleet struct {
	ctx     context.Context // ends with the lab
	opts    Options
	cluster *lab.Cluster
	log     klog.Logger
	uplink  *uplink
	// nodes and pods stand for the watches that each real kubelet has. They are shared, so a
	// kubelet must mind the state of its own [watch].
	nodes   *informer.Informer[*corev1.Node]
	pods    *informer.Informer[*corev1.Pod]
	network *network

	kubeletTLS *tls.Config

	programsMu sync.Mutex
	programs   map[string]Program

	mu       sync.Mutex
	machines map[string]*machine
	names    []string // in the order of joining
	next     int      // the number in the next generated name
}

var _ lab.Nodes = (*Fleet)(nil)

// Start starts a fleet, and returns when each node and its lease exist.
//
// In a namespace of package netns, nodes and pods listen on addresses of their own,
// where any process reaches them. Elsewhere only the nodes do, on loopback, and only
// [Fleet.DialContext] reaches the pods.
func Start(ctx context.Context, cluster *lab.Cluster, opts Options) (*Fleet, error) {
	return start(ctx, cluster, opts, netns.IsLocal(netns.Fleets))
}

func start(ctx context.Context, cluster *lab.Cluster, opts Options, local bool) (*Fleet, error) {
	opts.Prefix = cmp.Or(opts.Prefix, "node")
	opts.LeaseDurationSeconds = cmp.Or(opts.LeaseDurationSeconds, defaultLeaseDurationSeconds)
	f := &Fleet{opts: opts, cluster: cluster, network: newNetwork(cluster.Lab(), local), machines: map[string]*machine{}, programs: map[string]Program{}}
	maps.Copy(f.programs, opts.Programs)
	if err := f.start(ctx); err != nil {
		return nil, fmt.Errorf("start the kubelets of %s: %w", cluster.Name, err)
	}
	return f, nil
}

func (f *Fleet) start(ctx context.Context) (err error) {
	if f.log, err = f.cluster.Lab().Logger(f.cluster.Name + "-kubelets"); err != nil {
		return err
	}
	if f.uplink, err = newUplink(f.cluster, cmp.Or(f.opts.Via, f.cluster.Addr()), f.Renewal()); err != nil {
		return err
	}
	if f.kubeletTLS, err = newKubeletTLS(); err != nil {
		return err
	}
	f.ctx = f.cluster.Lab().Context()
	core := f.uplink.watcher.CoreV1()
	if f.nodes, err = lab.Watch(ctx, f.cluster, informer.Source(core.Nodes(), "", ""), &corev1.Node{}, informer.Options[*corev1.Node]{}); err != nil {
		return err
	}
	f.pods, err = lab.Watch(ctx, f.cluster, informer.Source(core.Pods(""), "", "spec.nodeName!="), &corev1.Pod{}, informer.Options[*corev1.Pod]{
		Index:   func(pod *corev1.Pod) string { return pod.Spec.NodeName },
		Changed: func(c informer.Change[*corev1.Pod]) { f.wake(cmp.Or(c.New, c.Old).Spec.NodeName) },
	})
	if err != nil {
		return err
	}
	// A new API server is ready a moment before its system namespaces are.
	if err := f.cluster.EnsureNamespace(ctx, corev1.NamespaceNodeLease); err != nil {
		return err
	}
	_, err = f.Add(ctx, f.opts.Count)
	return err
}

// Simulated is Start as a [lab.NodeKind].
func Simulated(ctx context.Context, cluster *lab.Cluster, opts lab.NodeOptions) (lab.Nodes, error) {
	return Start(ctx, cluster, Options{Count: opts.Count, Zones: opts.Zones, LeaseDurationSeconds: opts.LeaseDurationSeconds, Renewal: opts.Renewal})
}

// Renewal returns the interval at which leases are renewed.
func (f *Fleet) Renewal() time.Duration {
	return cmp.Or(f.opts.Renewal, time.Duration(f.opts.LeaseDurationSeconds)*time.Second/4)
}

// Names returns the nodes, killed ones included, in the order in which they joined.
func (f *Fleet) Names() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.names)
}

// InZone returns those of Names that are in one of the zones.
func (f *Fleet) InZone(zones ...string) []string {
	return f.filter(func(m *machine) bool { return slices.Contains(zones, m.node.Zone) })
}

// CutOff returns those of Names that are cut off, hung or isolated.
func (f *Fleet) CutOff() []string {
	return f.filter(func(m *machine) bool { return !m.connected() })
}

// Add starts count more nodes as the options describe, and returns their names.
func (f *Fleet) Add(ctx context.Context, count int) ([]string, error) {
	f.mu.Lock()
	first := f.next
	f.next += count
	f.mu.Unlock()

	var nodes []Node
	var names []string
	for i := first; i < first+count; i++ {
		node := Node{Name: fmt.Sprintf("%s-%d", f.opts.Prefix, i), Labels: f.opts.Labels}
		if len(f.opts.Zones) > 0 {
			node.Zone = f.opts.Zones[i%len(f.opts.Zones)]
		}
		if f.opts.Skew != nil {
			node.Skew = f.opts.Skew(i)
		}
		nodes, names = append(nodes, node), append(names, node.Name)
	}
	return names, f.Join(ctx, nodes...)
}

// Join is like Add for nodes that the caller describes.
func (f *Fleet) Join(ctx context.Context, nodes ...Node) error {
	machines := make([]*machine, len(nodes))
	var g errgroup.Group
	g.SetLimit(concurrentRegistrations)
	for i, node := range nodes {
		g.Go(func() (err error) {
			machines[i], err = f.startMachine(ctx, node)
			return err
		})
	}
	err := g.Wait()

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range machines {
		if m != nil {
			f.machines[m.node.Name] = m
			f.names = append(f.names, m.node.Name)
			m.wake() // Pods may have been bound to it meanwhile.
		}
	}
	return err
}

// Remove kills the nodes and deletes them and their leases, as a machine
// controller does in a rolling update.
func (f *Fleet) Remove(ctx context.Context, names ...string) error {
	if err := f.Kill(names...); err != nil {
		return err
	}
	client := f.cluster.Client
	for _, name := range names {
		for _, remove := range []func(context.Context, string, metav1.DeleteOptions) error{
			client.CoreV1().Nodes().Delete,
			client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Delete,
		} {
			if err := remove(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("remove node %s: %w", name, err)
			}
		}
		f.mu.Lock()
		delete(f.machines, name)
		f.names = slices.DeleteFunc(f.names, func(n string) bool { return n == name })
		f.mu.Unlock()
	}
	return nil
}

// SetCondition has the nodes report a condition from now on, as soon as they can.
func (f *Fleet) SetCondition(condition corev1.NodeCondition, names ...string) error {
	machines, err := f.lookup(names...)
	for _, m := range machines {
		m.setCondition(condition)
	}
	return err
}

// SetSkew sets the nodes' clocks ahead of the true time, or behind if negative.
func (f *Fleet) SetSkew(skew time.Duration, names ...string) error {
	machines, err := f.lookup(names...)
	for _, m := range machines {
		m.clock.skew.Store(int64(skew))
	}
	return err
}

// each calls do for every node, unless one is unknown.
func (f *Fleet) each(names []string, do func(*machine) error) error {
	machines, err := f.lookup(names...)
	for _, m := range machines {
		err = errors.Join(err, do(m))
	}
	return err
}

func (f *Fleet) lookup(names ...string) ([]*machine, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	machines := make([]*machine, len(names))
	for i, name := range names {
		if machines[i] = f.machines[name]; machines[i] == nil {
			return nil, fmt.Errorf("cluster %s has no node %q", f.cluster.Name, name)
		}
	}
	return machines, nil
}

func (f *Fleet) filter(keep func(*machine) bool) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.names), func(name string) bool { return !keep(f.machines[name]) })
}

// wake tells a node's kubelet, if it is of this fleet, that its pods have changed.
func (f *Fleet) wake(name string) {
	if machines, err := f.lookup(name); err == nil {
		machines[0].wake()
	}
}
