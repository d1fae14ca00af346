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
	// podsByNodeIndex is added to the pods' informer by the node lifecycle controller.
	podsByNodeIndex = "spec.nodeName"
	// sliceController writes the EndpointSlices of Services with a selector. Anyone
	// who may write the others could name any pod and port in them.
	sliceController = "endpointslice-controller.k8s.io"

	defaultKubeletPort = 10250
	// maxPodAddresses bounds the probes that one pod can ask for.
	maxPodAddresses = 4
)

// caches turns cached objects into the input of package hold.
type caches struct {
	leases coordinationlisters.LeaseLister
	nodes  corelisters.NodeLister
	pods   cache.Indexer
	slices discoverylisters.EndpointSliceLister // nil without the witness
	// local has the addresses of the machine that this process runs on.
	local []netip.Addr
}

func list[T any](lister interface {
	List(labels.Selector) ([]T, error)
}) []T {
	items, _ := lister.List(labels.Everything()) // a cache does not fail
	return items
}

func (c caches) nodeLeases() coordinationlisters.LeaseNamespaceLister {
	return c.leases.Leases(corev1.NamespaceNodeLease)
}

func (c caches) podsOn(node string) []*corev1.Pod {
	items, _ := c.pods.ByIndex(podsByNodeIndex, node) // see podsByNodeIndex
	pods := make([]*corev1.Pod, 0, len(items))
	for _, item := range items {
		if pod, ok := item.(*corev1.Pod); ok {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (c caches) readNodes(nodes []*corev1.Node) map[string]hold.Node {
	read := make(map[string]hold.Node, len(nodes))
	for _, node := range nodes {
		n := hold.ReadNode(node)
		n.Drained = n.Cordoned && !slices.ContainsFunc(c.podsOn(node.Name), drainEvicts)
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

func (c caches) readTargets() hold.Targets {
	targets := hold.Targets{Kubelets: map[string]netip.AddrPort{}}
	for _, node := range list(c.nodes) {
		if address, ok := kubeletAddress(node); ok {
			targets.Kubelets[node.Name] = address
		}
	}

	index := map[*corev1.Pod]int{}
	for _, slice := range list(c.slices) {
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
func (c caches) podBehind(namespace string, endpoint discoveryv1.Endpoint) *corev1.Pod {
	if endpoint.TargetRef == nil || len(endpoint.Addresses) == 0 {
		return nil
	}
	item, _, _ := c.pods.GetByKey(namespace + "/" + endpoint.TargetRef.Name) // a cache does not fail
	pod, ok := item.(*corev1.Pod)
	if !ok || pod.DeletionTimestamp != nil || !slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: endpoint.Addresses[0]}) {
		return nil
	}
	if !podReady(pod) && !removedByHold(pod) {
		return nil
	}
	return pod
}

func readPod(pod *corev1.Pod) hold.Pod {
	p := hold.Pod{ID: string(pod.UID), Node: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork, Ready: podReady(pod)}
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
	ip, ok := probeAddress(address)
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
			if ip, ok := probeAddress(address.Address); ok {
				return netip.AddrPortFrom(ip, port), true
			}
		}
	}
	return netip.AddrPort{}, false
}

// probeAddress takes IP addresses only, since DNS may be what has failed, and
// none that is link-local or cannot be a machine's.
func probeAddress(text string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(text)
	return ip, err == nil && (ip.IsGlobalUnicast() || ip.IsLoopback())
}
