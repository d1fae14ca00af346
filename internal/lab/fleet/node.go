package fleet

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

const (
	// statusReportInterval is how often a kubelet reports a status that has not changed.
	statusReportInterval = 5 * time.Minute
	// nodeIP is every node's address: macOS has no other on loopback.
	nodeIP = "127.0.0.1"
)

// A Node describes one machine.
type Node struct {
	Name string
	// Zone is its topology.kubernetes.io/zone. Empty means none.
	Zone   string
	Labels map[string]string
	// Skew is how far ahead its clock is.
	Skew time.Duration
}

func healthyConditions() []corev1.NodeCondition {
	return []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID"},
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"},
	}
}

func (k *kubelet) nodeObject() *corev1.Node {
	labels := map[string]string{
		corev1.LabelHostname:   k.node.Name,
		corev1.LabelOSStable:   "linux",
		corev1.LabelArchStable: "amd64",
	}
	if k.node.Zone != "" {
		labels[corev1.LabelTopologyZone] = k.node.Zone
	}
	maps.Copy(labels, k.node.Labels)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("16"),
		corev1.ResourceMemory: resource.MustParse("64Gi"),
		corev1.ResourcePods:   resource.MustParse("500"),
	}
	conditions, _ := k.conditionsAfter(nil)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: k.node.Name, Labels: labels},
		Status: corev1.NodeStatus{
			Capacity:        capacity,
			Allocatable:     capacity,
			Conditions:      conditions,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeIP}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(k.port.addr.Port())}},
			NodeInfo:        corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "amd64", KubeletVersion: "simulated"},
		},
	}
	if k.fleet.opts.Padded {
		pad(node)
	}
	return node
}

func (k *kubelet) setCondition(c corev1.NodeCondition) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.conditions = append(slices.DeleteFunc(k.conditions, func(old corev1.NodeCondition) bool { return old.Type == c.Type }), c)
	k.wake()
}

// conditionsAfter returns the node's true conditions as they would follow the
// reported ones, and whether the two differ.
func (k *kubelet) conditionsAfter(reported []corev1.NodeCondition) (conditions []corev1.NodeCondition, changed bool) {
	k.mu.Lock()
	conditions = slices.Clone(k.conditions)
	k.mu.Unlock()

	now := metav1.NewTime(k.clock.Now())
	for i := range conditions {
		c := &conditions[i]
		c.LastHeartbeatTime, c.LastTransitionTime = now, now
		if c.Message == "" {
			c.Message = "reported by a simulated kubelet" // A patch would keep the old one.
		}
		j := slices.IndexFunc(reported, func(r corev1.NodeCondition) bool { return r.Type == c.Type && r.Status == c.Status })
		if j >= 0 {
			c.LastTransitionTime = reported[j].LastTransitionTime
		}
		changed = changed || j < 0 || c.Reason != "" && c.Reason != reported[j].Reason
	}
	return conditions, changed
}

// syncNode reports the node's conditions if they are due, or if the API server
// has others, as it does after the controller manager has marked the node.
func (k *kubelet) syncNode(ctx context.Context) {
	node, ok := k.fleet.view.node(k.node.Name)
	if !ok {
		return
	}
	conditions, changed := k.conditionsAfter(node.Status.Conditions)
	if !changed && time.Now().Before(k.nextReport) {
		return
	}
	var patch struct {
		Status struct {
			Conditions []corev1.NodeCondition `json:"conditions"`
		} `json:"status"`
	}
	patch.Status.Conditions = conditions
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = k.fleet.uplink.client.CoreV1().Nodes().PatchStatus(ctx, node.Name, data)
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Could not report the node's status")
		return
	}
	k.nextReport = time.Now().Add(statusReportInterval)
}
