package drill

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

type kind string

const (
	nodeKind     kind = "node"
	podKind      kind = "pod"
	endpointKind kind = "endpoint"
)

// An object is a node, or a pod or an endpoint of the web Service. An endpoint's name is its address.
type object struct {
	kind       kind
	name, node string
}

func (o object) String() string {
	if o.kind == nodeKind {
		return "node " + o.name
	}
	return fmt.Sprintf("%s %s on %s", o.kind, o.name, o.node)
}

// A view is one reading of a cluster.
type view struct {
	// ready says since when each object has been so. Endpoints have no such time.
	ready map[object]metav1.Time
	// held are the objects that have a hold's taint, condition or readiness.
	held sets.Set[object]
}

func readView(ctx context.Context, cluster *lab.Cluster) (view, error) {
	nodes, nodesErr := cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	pods, podsErr := cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "app=" + web.Name})
	endpoints, endpointsErr := cluster.Client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).
		List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + web.Name})
	if err := errors.Join(nodesErr, podsErr, endpointsErr); err != nil {
		return view{}, unreadable{err}
	}
	v := view{ready: map[object]metav1.Time{}, held: sets.New[object]()}
	for i := range nodes.Items {
		v.addNode(&nodes.Items[i])
	}
	for i := range pods.Items {
		v.addPod(&pods.Items[i])
	}
	for _, slice := range endpoints.Items {
		for _, e := range slice.Endpoints {
			if ptr.Deref(e.Conditions.Ready, true) {
				addr := net.JoinHostPort(e.Addresses[0], strconv.Itoa(int(*slice.Ports[0].Port)))
				v.ready[object{endpointKind, addr, ptr.Deref(e.NodeName, "")}] = metav1.Time{}
			}
		}
	}
	return v, nil
}

func (v view) addNode(node *corev1.Node) {
	o := object{nodeKind, node.Name, node.Name}
	others := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return t.Key == hold.HeldTaint })
	if len(others) < len(node.Spec.Taints) {
		v.held.Insert(o)
	}
	for _, c := range node.Status.Conditions {
		switch {
		case c.Type == hold.HeldCondition:
			v.held.Insert(o)
		case c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && len(others) == 0:
			v.ready[o] = c.LastTransitionTime
		}
	}
}

func (v view) addPod(pod *corev1.Pod) {
	o := object{podKind, pod.Name, pod.Spec.NodeName}
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Reason == hold.NotAnsweringReason, c.Reason == hold.NodeSilentReason:
			v.held.Insert(o)
		case c.Type == corev1.PodReady && lab.PodReady(pod):
			v.ready[o] = c.LastTransitionTime
		}
	}
}

// list returns the ready objects of a kind.
func (v view) list(k kind) (objects []object) {
	for o := range v.ready {
		if o.kind == k {
			objects = append(objects, o)
		}
	}
	return objects
}

// endpointsOn returns the ready endpoints on some nodes.
func (v view) endpointsOn(nodes []string) []object {
	return slices.DeleteFunc(v.list(endpointKind), func(o object) bool { return !slices.Contains(nodes, o.node) })
}

// checkWhole fails unless all is as if there had been no outage.
func (v view) checkWhole() error {
	for _, k := range []kind{nodeKind, podKind, endpointKind} {
		if ready := len(v.list(k)); ready != nodeCount {
			return fmt.Errorf("%d %ss are ready, and not %d", ready, k, nodeCount)
		}
	}
	if v.held.Len() > 0 {
		return fmt.Errorf("a hold's taint, condition or readiness is left on %v", v.held.UnsortedList())
	}
	return nil
}
