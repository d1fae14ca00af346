package hold

// The annotations by which one part sees another's hold.
const (
	// ActiveAnnotation, whatever its value, says that a hold has scaled the workload down.
	// dependency-watchdog writes it too, and Gardener leaves such a workload at zero.
	ActiveAnnotation = "dependency-watchdog.gardener.cloud/meltdown-protection-active"
	// SinceAnnotation is when the hold began, in RFC 3339.
	SinceAnnotation = "holdfast.dev/held-since"
)

// UntilAnnotation is the end of a planned hold, in RFC 3339. An operator sets it on the
// object that enrols a tenant, or on the election Lease of a part that holds nodes.
const UntilAnnotation = "holdfast.dev/hold-until"

// What a hold puts on a node, and what it reads there.
const (
	// HeldTaint keeps new pods off a held node. cluster-autoscaler leaves a key
	// with this prefix out of its templates for new nodes.
	HeldTaint = "status-taint.cluster-autoscaler.kubernetes.io/holdfast-held"
	// HeldCondition is True on a held node, and False on one that was let go. Its
	// reason is the verdict, and its message the evidence.
	HeldCondition = "HeldByHoldfast"
	// OverrideAnnotation is set by an operator, to a [NodeOverride].
	OverrideAnnotation = "holdfast.dev/override"
	// NotAnsweringReason is on the Ready condition of a pod whose endpoint a hold has removed.
	NotAnsweringReason = "HoldfastNotAnswering"
	// NodeSilentReason is there instead if a [Failover] has.
	NodeSilentReason = "HoldfastNodeSilent"
)

// ControllerManagerSuffix ends the identity under which a controller manager that holds
// nodes takes its election Lease. The sentinel leaves the hold to such a one.
const ControllerManagerSuffix = "-holdfast"

// State is the name that metrics, annotations and holdfast status give a verdict.
type State string

// The values of [Verdict.State].
const (
	StateSteady     State = "steady"
	StateHolding    State = "holding"
	StatePartial    State = "partial"
	StateGaveWay    State = "gave_way"
	StateRecovering State = "recovering"
	StateResuming   State = "resuming"
	StatePlanned    State = "planned"
	StateReleased   State = "released"
)

// State names v, whether or not it is blind.
func (v Verdict) State() State {
	switch {
	case v.Planned:
		return StatePlanned
	case v.Released:
		return StateReleased
	case v.Resuming:
		return StateResuming
	default:
		return [...]State{StateSteady, StateSteady, StateHolding, StatePartial, StateGaveWay, StateRecovering}[v.Phase]
	}
}
