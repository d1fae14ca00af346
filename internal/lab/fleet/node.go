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
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// statusReportInterval is how often a kubelet reports a status that has not changed.
const statusReportInterval = 5 * time.Minute

// A Node describes one machine.
type Node struct {
	Name string
	// Zone is its topology.kubernetes.io/zone. Empty means none.
	Zone   string
	Labels map[string]string
	// Skew is how far ahead its clock is.
	Skew time.Duration
}

// ControlPlaneLabel puts a node on the control plane's side of [Fleet.Isolate].
const ControlPlaneLabel = "node-role.kubernetes.io/control-plane"

func (n Node) isControlPlane() bool {
	_, ok := n.Labels[ControlPlaneLabel]
	return ok
}

func healthyConditions() []corev1.NodeCondition {
	return []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID"},
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"},
	}
}

func (m *machine) nodeObject() *corev1.Node {
	labels := map[string]string{
		corev1.LabelHostname:   m.node.Name,
		corev1.LabelOSStable:   "linux",
		corev1.LabelArchStable: "amd64",
	}
	if m.node.Zone != "" {
		labels[corev1.LabelTopologyZone] = m.node.Zone
	}
	maps.Copy(labels, m.node.Labels)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("16"),
		corev1.ResourceMemory: resource.MustParse("64Gi"),
		corev1.ResourcePods:   resource.MustParse("500"),
	}
	conditions, _ := m.conditionsAfter(nil)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.node.Name, Labels: labels},
		Status: corev1.NodeStatus{
			Capacity:        capacity,
			Allocatable:     capacity,
			Conditions:      conditions,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: m.addr.Addr().String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(m.addr.Port())}},
			NodeInfo:        corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "amd64", KubeletVersion: "simulated"},
		},
	}
	if m.fleet.opts.Padded {
		pad(node)
	}
	return node
}

func (m *machine) setCondition(c corev1.NodeCondition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.conditions = append(slices.DeleteFunc(m.conditions, func(old corev1.NodeCondition) bool { return old.Type == c.Type }), c)
	m.unreported = m.unreported.Union(sets.New(c.Type))
	m.wake()
}

// conditionsAfter returns the node's true conditions as they would follow the
// reported ones, and whether the two differ.
func (m *machine) conditionsAfter(reported []corev1.NodeCondition) (conditions []corev1.NodeCondition, changed bool) {
	m.mu.Lock()
	conditions = slices.Clone(m.conditions)
	m.mu.Unlock()

	now := metav1.NewTime(m.clock.Now())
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

// syncNode reports the conditions that have changed on the node. A periodic sync also
// reports if that is due, or if the kubelet sees that the API server has others, as
// it does after the controller manager has marked the node.
func (k *kubelet) syncNode(ctx context.Context, periodic bool) {
	node, ok := k.fleet.nodes.Get(cache.ObjectName{Name: k.node.Name})
	if !ok {
		return
	}
	k.mu.Lock()
	// A real kubelet that has no copy of its Node yet reads it from the API server.
	current, own := k.nodeWatch.open || !k.listed, k.unreported
	k.unreported = nil
	k.mu.Unlock()

	conditions, changed := k.conditionsAfter(node.Status.Conditions)
	switch {
	case !current:
		// A patch has only what differs from the stale copy, in which the node is Ready.
		conditions = slices.DeleteFunc(conditions, func(c corev1.NodeCondition) bool { return !own.Has(c.Type) })
	case len(own) > 0, periodic && (changed || time.Now().After(k.nextReport)):
	default:
		return
	}
	if len(conditions) == 0 {
		return
	}
	if err := k.patchConditions(ctx, conditions); err != nil {
		klog.FromContext(ctx).Error(err, "Could not report the node's status")
		k.mu.Lock()
		defer k.mu.Unlock()
		k.unreported = k.unreported.Union(own)
		return
	}
	k.nextReport = time.Now().Add(statusReportInterval)
}

func (k *kubelet) patchConditions(ctx context.Context, conditions []corev1.NodeCondition) error {
	var patch struct {
		Status struct {
			Conditions []corev1.NodeCondition `json:"conditions"`
		} `json:"status"`
	}
	patch.Status.Conditions = conditions
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = k.fleet.uplink.client.CoreV1().Nodes().PatchStatus(ctx, k.node.Name, data)
	}
	return err
}
