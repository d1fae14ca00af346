// Package present reads what workloads request now, from a cluster or from kube-state-metrics.
package present

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A Resource is CPU, in millicores, or memory, in bytes.
type Resource int

// The resources that are sized.
const (
	CPU Resource = iota
	Memory
)

// Resources lists them.
var Resources = Each[Resource]{CPU, Memory}

// Each has a value for each [Resource].
type Each[T any] [2]T

// Name returns what Kubernetes calls the resource.
func (r Resource) Name() corev1.ResourceName {
	return Each[corev1.ResourceName]{corev1.ResourceCPU, corev1.ResourceMemory}[r]
}

// Of returns the resource's amount.
func (r Resource) Of(amounts sizing.Resources) int64 {
	return Each[int64]{amounts.CPU, amounts.Memory}[r]
}

// A Size is the request and the limit for a resource. Zero means none.
type Size struct{ Request, Limit int64 }

// A Range is what the LimitRanges of a namespace allow a container. Zero means anything.
type Range struct {
	Min, Max int64
	// Ratio is the most that a limit may be, as a multiple of the request.
	Ratio float64
}

// A Role says when a container runs.
type Role int

// A Sidecar is an init container that keeps running.
const (
	Regular Role = iota
	Sidecar
	Init
)

// A Workload is what its next pod would get.
type Workload struct {
	Namespace, Kind, Name string
	// Replicas is how many pods it is to have, or has running.
	Replicas int
	// Containers start with the init containers.
	Containers []Container
	// Pod has the pod-level resources.
	Pod     Each[Size]
	Allowed Each[Range]
	// Patchable says that the workload has a pod template, and that no controller overrides it.
	Patchable bool
	// AllKillsKnown says that kills are known for pods that are gone too, which a cluster forgets.
	AllKillsKnown bool
}

// A Container is one of a [Workload].
type Container struct {
	Name  string
	Role  Role
	Sizes Each[Size]
	// Autoscaled says that an HPA scales the workload by usage as a share of this request.
	Autoscaled Each[bool]
	// Patchable is false for a container that is not in the pod template, such as one that a webhook adds.
	Patchable bool
	// KilledAt has the memory limit of each pod in which it was killed for want of memory, or zero for none.
	KilledAt []int64
}

// Requests returns sizing.Missing for one that is not set, and for a nil container.
func (c *Container) Requests() sizing.Resources {
	if c == nil {
		c = new(Container)
	}
	return sizing.Resources{CPU: cmp.Or(c.Sizes[CPU].Request, sizing.Missing), Memory: cmp.Or(c.Sizes[Memory].Request, sizing.Missing)}
}

// Container returns nil if there is no such container. Without a name, it returns the only regular one.
func (w *Workload) Container(name string) *Container {
	if w == nil {
		return nil
	}
	var found *Container
	for i, c := range w.Containers {
		if c.Name == name || name == "" && c.Role == Regular {
			if found != nil {
				return nil
			}
			found = &w.Containers[i]
		}
	}
	return found
}

// Batch reports whether pods run to completion, so that their number now says little.
func (w *Workload) Batch() bool { return w.Kind == "CronJob" || w.Kind == "Job" }
