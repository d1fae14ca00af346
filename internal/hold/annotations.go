package hold

// The annotations by which one part sees another's hold.
const (
	// ActiveAnnotation, whatever its value, says that a hold has scaled the workload down.
	// dependency-watchdog writes it too, and Gardener leaves such a workload at zero.
	ActiveAnnotation = "dependency-watchdog.gardener.cloud/meltdown-protection-active"
	// SinceAnnotation is when the hold began, in RFC 3339.
	SinceAnnotation = "holdfast.dev/held-since"
)
