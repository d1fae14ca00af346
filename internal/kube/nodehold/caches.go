package nodehold

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coordinationlisters "k8s.io/client-go/listers/coordination/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

const (
	// PodsByNodeIndex is the name under which the node lifecycle controller indexes pods.
	PodsByNodeIndex = "spec.nodeName"
	// sliceController writes the EndpointSlices of Services with a selector. Anyone
	// who may write the others could name any pod and port in them.
	sliceController = "endpointslice-controller.k8s.io"

	defaultKubeletPort = 10250
	// maxPodAddresses bounds the probes that one pod can ask for.
	maxPodAddresses = 4
)

// Caches are the cluster as a caller's informers have it, and make the input of package hold.
type Caches struct {
	// Leases must have those of the nodes, and the election Lease.
	Leases coordinationlisters.LeaseLister
	Nodes  corelisters.NodeLister
	// Pods needs [PodsByNodeIndex].
	Pods cache.Indexer
	// Slices is nil without the witness.
	Slices discoverylisters.EndpointSliceLister
	// Agents, unless nil, returns pods that no Service selects, and that give evidence all the same.
	Agents func() map[*corev1.Pod]netip.AddrPort

	// local has the addresses of the machine that this process runs on.
	local []netip.Addr
}

func list[T any](lister interface {
	List(labels.Selector) ([]T, error)
}) []T {
	items, _ := lister.List(labels.Everything()) // a cache does not fail
	return items
}

func (c Caches) nodeLeases() coordinationlisters.LeaseNamespaceLister {
	return c.Leases.Leases(corev1.NamespaceNodeLease)
}

// PodsOn returns the pods of a node.
func (c Caches) PodsOn(node string) []*corev1.Pod {
	items, _ := c.Pods.ByIndex(PodsByNodeIndex, node) // see PodsByNodeIndex
	pods := make([]*corev1.Pod, 0, len(items))
	for _, item := range items {
		if pod, ok := item.(*corev1.Pod); ok {
			pods = append(pods, pod)
		}
	}
	return pods
}

// ReadNodes returns the nodes by name.
func (c Caches) ReadNodes() map[string]hold.Node {
	nodes := list(c.Nodes)
	read := make(map[string]hold.Node, len(nodes))
	for _, node := range nodes {
		n := hold.ReadNode(node)
		n.Drained = n.Cordoned && !slices.ContainsFunc(c.PodsOn(node.Name), drainEvicts)
		if address, ok := kubeletAddress(node); ok {
			n.Local = slices.Contains(c.local, address.Addr())
		}
		read[node.Name] = n
	}
	return read
}

// drainEvicts reports whether a drain would still have to move pod.
func drainEvicts(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !mirror && !finished && pod.DeletionTimestamp == nil && (owner == nil || owner.Kind != "DaemonSet")
}

// ReadTargets takes time for each endpoint in the cluster.
func (c Caches) ReadTargets() hold.Targets {
	targets := hold.Targets{Kubelets: map[string]netip.AddrPort{}}
	for _, node := range list(c.Nodes) {
		if address, ok := kubeletAddress(node); ok {
			targets.Kubelets[node.Name] = address
		}
	}

	index := map[*corev1.Pod]int{}
	if c.Agents != nil {
		for pod, address := range c.Agents() {
			if servesButForHold(pod) {
				index[pod] = len(targets.Pods)
				targets.Pods = append(targets.Pods, readPod(pod, address))
			}
		}
	}
	for _, slice := range list(c.Slices) {
		if slice.Labels[discoveryv1.LabelManagedBy] != sliceController {
			continue
		}
		service := slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]
		for _, endpoint := range slice.Endpoints {
			pod := c.podBehind(slice.Namespace, endpoint)
			if pod == nil {
				continue
			}
			i, known := index[pod]
			if !known {
				i, index[pod] = len(targets.Pods), len(targets.Pods)
				targets.Pods = append(targets.Pods, readPod(pod))
			}
			addEndpoint(&targets.Pods[i], service, endpoint.Addresses[0], slice.Ports)
		}
	}
	return targets
}

// podBehind returns the pod of an endpoint, if it is ready, or would be but for a hold.
func (c Caches) podBehind(namespace string, endpoint discoveryv1.Endpoint) *corev1.Pod {
	if endpoint.TargetRef == nil || len(endpoint.Addresses) == 0 {
		return nil
	}
	item, _, _ := c.Pods.GetByKey(namespace + "/" + endpoint.TargetRef.Name) // a cache does not fail
	pod, ok := item.(*corev1.Pod)
	if !ok || !servesButForHold(pod) || !slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: endpoint.Addresses[0]}) {
		return nil
	}
	return pod
}

func servesButForHold(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && (PodReady(pod) || removedByHold(pod))
}

func readPod(pod *corev1.Pod, addresses ...netip.AddrPort) hold.Pod {
	p := hold.Pod{ID: string(pod.UID), Node: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork, Ready: PodReady(pod), Addresses: addresses}
	p.FailedOver = removedByHold(pod) && readyCondition(pod).Reason == hold.NodeSilentReason
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.Owner = pod.Namespace + "/" + string(owner.UID)
	}
	return p
}

// addEndpoint keeps the lowest addresses, so that the order of the slices does not matter.
func addEndpoint(pod *hold.Pod, service, address string, ports []discoveryv1.EndpointPort) {
	if !slices.Contains(pod.Services, service) {
		pod.Services = append(pod.Services, service)
	}
	ip, ok := ProbeAddress(address)
	for _, port := range ports {
		if ok && port.Port != nil && ptr.Deref(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
			pod.Addresses = append(pod.Addresses, netip.AddrPortFrom(ip, uint16(*port.Port)))
		}
	}
	slices.SortFunc(pod.Addresses, netip.AddrPort.Compare)
	pod.Addresses = slices.Compact(pod.Addresses)
	pod.Addresses = pod.Addresses[:min(len(pod.Addresses), maxPodAddresses)]
}

func kubeletAddress(node *corev1.Node) (netip.AddrPort, bool) {
	port := uint16(cmp.Or(node.Status.DaemonEndpoints.KubeletEndpoint.Port, defaultKubeletPort))
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if address.Type != kind {
				continue
			}
			if ip, ok := ProbeAddress(address.Address); ok {
				return netip.AddrPortFrom(ip, port), true
			}
		}
	}
	return netip.AddrPort{}, false
}

// ProbeAddress takes IP addresses only, since DNS may be what has failed, and
// none that is link-local or cannot be a machine's.
func ProbeAddress(text string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(text)
	return ip, err == nil && (ip.IsGlobalUnicast() || ip.IsLoopback())
}
