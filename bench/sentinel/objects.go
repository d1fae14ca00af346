package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

const (
	// measured is the number of the node whose agent is the shipped program.
	measured = 0

	// As a kubelet renews its lease.
	renewalsPerLease = 4
	renewalJitter    = 0.04
)

// These are in netns.Fleets, and so are local. No fleet runs beside them.
var (
	nodeRange   = netip.MustParseAddr("100.65.0.1")
	agentRange  = netip.MustParseAddr("100.66.0.1")
	writerRange = netip.MustParseAddr("100.67.0.1")
)

func address(first netip.Addr, i int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, binary.BigEndian.Uint32(first.AsSlice())+uint32(i))))
}

func nodeName(i int) string { return fmt.Sprint("node-", i) }

// addNode creates a Node and its Lease, and returns what keeps renewing that.
func (b *lightTestbed) addNode(ctx context.Context, i int) (renew func(context.Context), err error) {
	name, zone := nodeName(i), "a"
	if i == measured && b.alone {
		zone = "b"
	}
	node, err := b.cluster.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: zone}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address(nodeRange, i).String()}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	// A controller manager would lift the taint that each node begins with.
	node.Spec.Taints = nil
	if _, err := b.cluster.Client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}
	leases := b.cluster.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease, err := leases.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: new(int32(renewalsPerLease * b.renewal.Seconds())), RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{})
	return func(ctx context.Context) {
		lab.Sleep(ctx, rand.N(b.renewal))
		wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
			lease.Spec.RenewTime = new(metav1.NowMicro())
			// A lease that stays behind fails checkAtRest.
			if renewed, err := leases.Update(ctx, lease, metav1.UpdateOptions{}); err == nil {
				lease = renewed
			}
		}, b.renewal, renewalJitter, true)
	}, err
}

func (b *lightTestbed) addPod(ctx context.Context, account string, node int) (*corev1.Pod, error) {
	container := corev1.Container{Name: "main", Image: "holdfast.invalid/holdfast"}
	if account == agentAccount {
		container.Ports = []corev1.ContainerPort{{Name: wire.AgentPortName, ContainerPort: wire.AgentPort}}
	}
	return b.cluster.Client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(account, "-", node)},
		Spec:       corev1.PodSpec{NodeName: nodeName(node), ServiceAccountName: account, Containers: []corev1.Container{container}},
	}, metav1.CreateOptions{})
}

func (b *lightTestbed) setRunning(ctx context.Context, pod *corev1.Pod, addr netip.Addr) error {
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, addr.String()
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	_, err := b.cluster.Client.CoreV1().Pods(namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// agentToken returns the one that a kubelet would project.
func (b *lightTestbed) agentToken(ctx context.Context, pod *corev1.Pod) (string, error) {
	request, err := b.cluster.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, agentAccount, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			Audiences:      []string{wire.Audience},
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		},
	}, metav1.CreateOptions{})
	return request.Status.Token, err
}
