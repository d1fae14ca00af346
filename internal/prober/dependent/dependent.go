// Package dependent scales down the workloads that would harm a tenant during a
// meltdown, level by level, and restores them afterwards. Here, scaling down means
// setting the replicas to zero, or setting a pause.
//
// The record of a hold lives in annotations on each workload. It is written
// with or before the scale-down and cleared with or after the restore, and
// every write is conditional on the version that was read. So a process can die
// between any two writes, and the next one carries on from the workloads alone.
package dependent

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// TenantPlaceholder in a dependent's name, selector or namespaces stands for the
// name of the tenant.
const TenantPlaceholder = "$(TENANT)"

// Dependent is what a hold scales down: one object, or all that a selector matches.
type Dependent struct {
	Kind schema.GroupVersionKind
	// Either Name or Selector, a label selector, is set.
	Name, Selector string
	// Pause is nil for a workload that is scaled, which needs a scale subresource.
	Pause *Pause
	// LiftEvery is the interval at which the pause is lifted during a hold, so that
	// its operator can do its other work. Zero means never.
	LiftEvery time.Duration
	// RestoreOnGiveWay marks the controller manager. A hold that gives way restores it,
	// and a short run scales it up, unless it is paused.
	RestoreOnGiveWay bool
	// Outside is nil for a dependent in the tenant's namespace.
	Outside *Outside
	// Optional makes it no error that the workload, or its kind, does not exist.
	Optional bool
	Down, Up Step
}

// For returns the dependent as it is for one tenant, without placeholders.
func (d Dependent) For(tenant string) Dependent {
	fill := strings.NewReplacer(TenantPlaceholder, tenant).Replace
	d.Name, d.Selector = fill(d.Name), fill(d.Selector)
	if d.Outside != nil {
		// A tenant's name can have dots, and a namespace's cannot.
		fill := strings.NewReplacer(TenantPlaceholder, strings.ReplaceAll(tenant, ".", "-")).Replace
		d.Outside = &Outside{Namespace: fill(d.Outside.Namespace), TenantNamespace: fill(d.Outside.TenantNamespace)}
	}
	return d
}

// MayDeleteMachines reports whether a dependent must not run while nodes are NotReady that
// may only be cut off. What is paused is a health check or an operator, and either can
// replace a machine.
func (d Dependent) MayDeleteMachines() bool {
	return d.Pause != nil || slices.ContainsFunc([]string{"machine", "autoscaler", "karpenter", "cluster-api", "capi-"},
		func(name string) bool { return strings.Contains(d.Name, name) })
}

// HasPods reports whether the prober could stop its pods itself, were it the controller manager.
func (d Dependent) HasPods() bool { return d.Pause == nil && d.Kind.Group == appsv1.GroupName }

func (d Dependent) String() string {
	if d.Selector != "" {
		return d.Kind.Kind + "[" + d.Selector + "]"
	}
	return d.Kind.Kind + "/" + d.Name
}

// Outside places a dependent outside its tenant's namespace.
type Outside struct {
	// Namespace is empty for a cluster-scoped kind.
	Namespace string `json:"namespace"`
	// TenantNamespace is the only one whose tenants have this dependent. A tenant's
	// name proves nothing: whoever labels its Secret chooses it.
	TenantNamespace string `json:"tenantNamespace"`
}

// Step places a dependent in the order of scaling down or of restoring.
type Step struct {
	// Level orders the steps, lowest first. Those of one level run together.
	Level int
	// Delay passes between the end of the level before and this step.
	Delay time.Duration
	// Timeout bounds each request of the step, and then the wait for the workload
	// to stop or to become ready.
	Timeout time.Duration
}

// An Observer is told what a [Set] does. Calls come from several goroutines at once.
type Observer interface {
	// Scaled follows each change of a workload's replicas.
	Scaled(workload string, from, to int32)
	// Paused follows each setting of a pause, and each putting back.
	Paused(workload string, paused bool)
	// Problem follows each failure. The Set has gone on, or will try again.
	Problem(workload string, err error)
}
