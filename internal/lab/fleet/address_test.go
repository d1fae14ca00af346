package fleet_test

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
)

func testAddressesInside(t *testing.T, r rig) {
	labtest.NeedNamespace(t)
	pod := r.runPod(t, r.Names()[0])
	kubelet := r.kubeletAddr(t, pod.Spec.NodeName)
	if !netns.Fleets.Contains(podAddr(pod).Addr()) || !netns.Fleets.Contains(kubelet.Addr()) || kubelet.Port() != 10250 {
		t.Fatalf("the pod is at %s and its kubelet at %s, want both in %s and the usual port", podAddr(pod), kubelet, netns.Fleets)
	}
	if pod.Status.HostIP != kubelet.Addr().String() {
		t.Errorf("the pod's hostIP is %s, and its node's address %s", pod.Status.HostIP, kubelet.Addr())
	}
	r.expect(t, refused, refused, netip.AddrPortFrom(kubelet.Addr(), 80))
	r.publish(t, pod)
}

func testAddressesOutside(t *testing.T, r rig) {
	labtest.NeedNamespace(t)
	pod := r.runPod(t, r.Names()[0])
	first, second := r.kubeletAddr(t, r.Names()[0]).Addr(), r.kubeletAddr(t, r.Names()[1]).Addr()
	if !first.IsLoopback() || !second.IsLoopback() || first == second {
		t.Errorf("the nodes are at %s and %s, want two loopback addresses", first, second)
	}
	r.publish(t, pod)
	labtest.Must(t, r.get(t.Context(), pod))
	expectNoPacket(t, podAddr(pod))
}

// publish fails if an EndpointSlice cannot have the pod's address.
func (r rig) publish(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	_, err := r.cluster.Client.DiscoveryV1().EndpointSlices(pod.Namespace).Create(t.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: pod.Name},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{pod.Status.PodIP}}},
	}, metav1.CreateOptions{})
	labtest.Must(t, err)
}

func TestFleetsShareNoAddress(t *testing.T) {
	seen := sets.New[netip.Addr]()
	for range 3 {
		next := fleet.PodAddresses(labtest.New(t))
		for range 1000 { // Several blocks.
			ip, err := next()
			labtest.Must(t, err)
			if seen.Has(ip) || !netns.Fleets.Contains(ip) {
				t.Fatalf("got %s, want an unused address of %s", ip, netns.Fleets)
			}
			seen.Insert(ip)
		}
	}
}
