// Package dependent lowers the workloads that would harm a tenant during a
// meltdown, level by level, and restores them afterwards.
//
// The record of a hold lives in annotations on each workload. It is written
// with or before the lowering and cleared with or after the restoring, and
// every write is conditional on the version that was read. So a process can die
// between any two writes, and the next one carries on from the workloads alone.
package dependent

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// TenantPlaceholder in a dependent's name stands for the name of the tenant.
const TenantPlaceholder = "$(TENANT)"

// Dependent is a workload with a scale subresource, in the tenant's namespace.
type Dependent struct {
	Kind schema.GroupVersionKind
	Name string
	// Optional makes it no error that the workload, or its kind, does not exist.
	Optional bool
	Down, Up Step
}

// Step places a dependent in the order of lowering or of restoring.
type Step struct {
	// Level orders the steps, lowest first. Those of one level run together.
	Level int
	// Delay passes between the end of the level before and this step.
	Delay time.Duration
	// Timeout bounds each request of the step, and then the wait for the workload
	// to stop or to become ready.
	Timeout time.Duration
}

// Observer hears what a [Set] does. Calls come from several goroutines at once.
type Observer interface {
	// Scaled follows each change of a workload's replicas.
	Scaled(workload string, from, to int32)
	// Problem follows each failure. The Set has gone on, or will try again.
	Problem(workload string, err error)
}
