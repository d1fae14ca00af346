package sentinel

import (
	"errors"
	"net/netip"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryv1client "k8s.io/client-go/kubernetes/typed/discovery/v1"
	coordinationlisters "k8s.io/client-go/listers/coordination/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// caches have the cluster. Of the pods in the sentinel's namespace, they also keep the
// ServiceAccount and the agent's port.
type caches struct {
	nodehold.Caches
	leases *informer.Informer[*coordinationv1.Lease]
	nodes  *informer.Informer[*corev1.Node]
	pods   *informer.Informer[*corev1.Pod]
	slices *informer.Informer[*discoveryv1.EndpointSlice]

	namespace, agentAccount string
	renewals                *renewals
	agentsChanged           worker.Signal

	mu        sync.Mutex
	agentPods map[types.UID]*corev1.Pod
}

func newCaches(cluster *rest.Config, namespace string, cfg Config, nodeChanged func(informer.Change[*corev1.Node])) (*caches, error) {
	core, coreErr := corev1client.NewForConfig(cluster)
	coordination, coordinationErr := coordinationv1client.NewForConfig(cluster)
	discovery, discoveryErr := discoveryv1client.NewForConfig(cluster)
	if err := errors.Join(coreErr, coordinationErr, discoveryErr); err != nil {
		return nil, err
	}
	c := &caches{
		namespace: namespace, agentAccount: cfg.AgentAccount, renewals: newRenewals(cfg.period(), namespace),
		agentsChanged: worker.NewSignal(), agentPods: map[types.UID]*corev1.Pod{},
	}
	c.leases = informer.New(informer.Source(coordination.Leases(""), "", ""), &coordinationv1.Lease{}, trimLease, informer.Options[*coordinationv1.Lease]{
		ByNamespace: true,
		Changed:     func(change informer.Change[*coordinationv1.Lease]) { c.renewals.observe(change, time.Now()) },
	})
	c.nodes = informer.New(informer.Source(core.Nodes(), "", ""), &corev1.Node{}, nodehold.TrimNode, informer.Options[*corev1.Node]{Changed: nodeChanged})
	c.pods = informer.New(informer.Source(core.Pods(""), "", "spec.nodeName!="), &corev1.Pod{}, c.trimPod, informer.Options[*corev1.Pod]{
		IndexName: nodehold.PodsByNodeIndex,
		Index:     func(pod *corev1.Pod) string { return pod.Spec.NodeName },
		Changed:   c.trackAgent,
	})
	c.slices = informer.New(informer.Source(discovery.EndpointSlices(""), "", ""), &discoveryv1.EndpointSlice{}, nodehold.TrimSlice,
		informer.Options[*discoveryv1.EndpointSlice]{})
	c.Caches = nodehold.Caches{
		Leases: coordinationlisters.NewLeaseLister(c.leases.Indexer()),
		Nodes:  corelisters.NewNodeLister(c.nodes.Indexer()),
		Pods:   c.pods.Indexer(),
		Slices: discoverylisters.NewEndpointSliceLister(c.slices.Indexer()),
		Agents: c.agentAddresses,
	}
	return c, nil
}

func (c *caches) informers() []informer.Runner {
	return []informer.Runner{c.leases, c.nodes, c.pods, c.slices}
}

func trimLease(lease *coordinationv1.Lease) *coordinationv1.Lease {
	lease.ManagedFields, lease.OwnerReferences = nil, nil
	return lease
}

func (c *caches) trimPod(pod *corev1.Pod) *corev1.Pod {
	kept := nodehold.TrimPod(pod)
	if pod.Namespace != c.namespace {
		return kept
	}
	kept.Spec.ServiceAccountName = pod.Spec.ServiceAccountName
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == wire.AgentPortName {
				kept.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{port}}}
			}
		}
	}
	return kept
}

// isAgent goes by the ServiceAccount, which a kubelet cannot give to a pod.
func (c *caches) isAgent(pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.ServiceAccountName == c.agentAccount && len(pod.Spec.Containers) > 0
}

func (c *caches) trackAgent(change informer.Change[*corev1.Pod]) {
	if !c.isAgent(change.Old) && !c.isAgent(change.New) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if change.Old != nil {
		delete(c.agentPods, change.Old.UID)
	}
	if c.isAgent(change.New) {
		c.agentPods[change.New.UID] = change.New
	}
	c.agentsChanged.Send()
}

// agent returns nil if there is no such pod.
func (c *caches) agent(uid types.UID) *corev1.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.agentPods[uid]
}

func (c *caches) agentCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.agentPods)
}

func (c *caches) agentAddresses() map[*corev1.Pod]netip.AddrPort {
	c.mu.Lock()
	defer c.mu.Unlock()
	addresses := make(map[*corev1.Pod]netip.AddrPort, len(c.agentPods))
	for _, pod := range c.agentPods {
		if ip, ok := podIP(pod); ok {
			addresses[pod] = netip.AddrPortFrom(ip, uint16(pod.Spec.Containers[0].Ports[0].ContainerPort))
		}
	}
	return addresses
}

// ownPod returns one in the sentinel's namespace, unless it is being deleted.
func (c *caches) ownPod(name string) (*corev1.Pod, bool) {
	pod, found := c.pods.Get(cache.NewObjectName(c.namespace, name))
	return pod, found && pod.DeletionTimestamp == nil
}

func podIP(pod *corev1.Pod) (netip.Addr, bool) {
	if len(pod.Status.PodIPs) == 0 {
		return netip.Addr{}, false
	}
	return nodehold.ProbeAddress(pod.Status.PodIPs[0].IP)
}
