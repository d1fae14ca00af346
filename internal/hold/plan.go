package hold

import (
	"net/netip"
	"time"
)

// Snapshot is a cluster as a caller that watches it sees it now.
type Snapshot struct {
	// Leases must have Seen set.
	Leases    []Lease
	Nodes     map[string]Node
	Overrides Overrides
}

// Pod is a pod that a Service selects, and that is ready or would be but for a hold.
type Pod struct {
	// ID tells it from any other pod, also from an earlier one of the same name.
	ID   string
	Node string
	// Owner is the same for the pods of one controller. Empty means none.
	Owner string
	// Addresses has its TCP ports that Services target. Without any, it follows its node.
	Addresses []netip.AddrPort
	// Services are those in which it is an endpoint.
	Services    []string
	HostNetwork bool
	// Ready is false while a hold has removed its endpoints.
	Ready bool
	// FailedOver means that a [Failover] has removed them, for its node's silence.
	FailedOver bool
}

// Targets are the addresses that can be probed.
type Targets struct {
	Pods []Pod
	// Kubelets has the kubelet's address by node.
	Kubelets map[string]netip.AddrPort
}

// Plan is the verdict on a cluster, and on each of its nodes.
type Plan struct {
	// Verdict is held while any node is, also if too few are late for a meltdown.
	Verdict
	// Nodes has all nodes with a lease but those that are known to renew.
	Nodes map[string]NodeVerdict
	// NowhereToRun means that nodes are held, or not yet seen to renew, and that no
	// connected node can take a pod. A pod that is deleted cannot be replaced.
	NowhereToRun bool
}

// NodeState says what has become of a node.
type NodeState string

// The values of NodeState, which are also the reasons of [HeldCondition].
const (
	// NodeUnseen is neither late nor known to renew, since the [Evaluator] is new.
	// What an earlier process did to it is left as it is.
	NodeUnseen NodeState = "Unseen"
	// NodeCutOff is alive, and cannot reach the API server.
	NodeCutOff NodeState = "CutOff"
	// NodeDead runs no pod that serves.
	NodeDead NodeState = "Dead"
	// NodeLeaving is being removed on purpose.
	NodeLeaving NodeState = "Leaving"
	// NodeUnknown is late, and there is no evidence why.
	NodeUnknown NodeState = "Unknown"
)

// NodeVerdict says what is to become of a node.
type NodeVerdict struct {
	State    NodeState
	Evidence Evidence
	// Held means that it must not be marked NotReady.
	Held bool
	// Exception says why Held is not what State implies, if it is not.
	Exception Exception
	// DueAt is when Kubernetes would mark it.
	DueAt time.Time
	// Taint means that new pods must avoid it. Once it has [HeldTaint], that stays
	// for as long as it is held.
	Taint bool
	// Remove has the IDs of its ready pods that are to lose their endpoints, and
	// Restore those of the pods that get them back.
	Remove, Restore []string
}

// Evidence is the ground of a [NodeState], as a sentence for an operator.
type Evidence string

// The values of Evidence.
const (
	EvidenceNone           Evidence = "its probes prove nothing"
	EvidenceNotProbed      Evidence = "it is not probed"
	EvidencePending        Evidence = "it is being probed"
	EvidencePodsAnswer     Evidence = "its pods answer"
	EvidencePodsRefuse     Evidence = "its pods refuse connections, so they exist but do not serve"
	EvidencePodsGone       Evidence = "its pods do not answer, while others do"
	EvidenceKubeletAnswers Evidence = "its kubelet answers, and no pod gives evidence"
	EvidenceKubeletRefuses Evidence = "its kubelet's port refuses connections, so the machine is up"
	EvidenceKubeletGone    Evidence = "its kubelet fell silent, while others answered"
	EvidenceRemoved        Evidence = "it is being deleted, scaled down or taken out of service"
	EvidenceDrained        Evidence = "it has been drained"
)

// Exception is a reason, other than the evidence, to hold a node or to let it go.
type Exception string

// The values of Exception. Empty means none.
const (
	ExceptionKept       Exception = "an operator keeps it"
	ExceptionReleased   Exception = "an operator has released it"
	ExceptionHandedBack Exception = "few nodes are cut off, so Kubernetes may move its pods"
	ExceptionMeltdown   Exception = "too many nodes are late for it to have died alone"
	ExceptionNewGrace   Exception = "the hold is over, and it has one more grace period to renew"
)
