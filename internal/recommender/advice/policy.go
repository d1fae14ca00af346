// Package advice turns what the model recommends into the status of a
// VerticalPodAutoscaler. It does no I/O and reads no clock.
package advice

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// MaxAmount is more millicores or bytes than any machine has, and leaves room for
// arithmetic. Larger quantities are read as this.
const MaxAmount = 1 << 50

// Settings are what the command line says for all containers.
type Settings struct {
	// Floor is shared among the containers of a pod.
	Floor sizing.Resources
	// Max applies where a policy has no maxAllowed. Zero means none.
	Max sizing.Resources
	// Step is what amounts are rounded up to. Zero means 1.
	Step sizing.Resources
	// WholeCPUs honours the annotation that asks for them.
	WholeCPUs bool
	// Bump applies where a policy has no OOM fields.
	Bump Bump
}

// A Policy is all that bears on one container.
type Policy struct {
	CPU, Memory Rule
	Bump        Bump
	// ScalesLimits says that the limits keep their ratio to the requests.
	ScalesLimits bool
}

// A Rule is the part of a Policy for one resource. Zero amounts have no effect.
type Rule struct {
	Controlled     bool
	Min, Max, Step int64
}

// Off reports whether the container gets no recommendation.
func (p Policy) Off() bool { return !p.CPU.Controlled && !p.Memory.Controlled }

// Policy returns the policy of a container, given the VPA's policies and annotations.
// A container's own entry replaces the entry for "*"; the two are not merged.
func (s Settings) Policy(container string, policies []vpav1.ContainerResourcePolicy, annotations map[string]string) Policy {
	entry := new(vpav1.ContainerResourcePolicy)
	for i := range policies {
		if name := policies[i].ContainerName; name == container {
			entry = &policies[i]
			break
		} else if name == vpav1.DefaultContainerResourcePolicy {
			entry = &policies[i]
		}
	}
	p := Policy{
		CPU:    rule(entry, corev1.ResourceCPU, s.Max.CPU, s.Step.CPU),
		Memory: rule(entry, corev1.ResourceMemory, s.Max.Memory, s.Step.Memory),
		Bump:   s.Bump,

		ScalesLimits: entry.ControlledValues == nil || *entry.ControlledValues != vpav1.ContainerControlledValuesRequestsOnly,
	}
	if s.WholeCPUs && annotations[AnnotationPrefix+container+"_integerCPU"] == "true" {
		p.CPU.Step = 1000
	}
	if ratio := entry.OOMBumpUpRatio; ratio != nil {
		p.Bump.Ratio = ratio.AsApproximateFloat64()
	}
	if least := entry.OOMMinBumpUp; least != nil {
		p.Bump.Least = Amount(corev1.ResourceMemory, *least)
	}
	return p
}

// AnnotationPrefix begins the annotations of a VPA that [Settings.Policy] reads.
const AnnotationPrefix = "vpa-post-processor.kubernetes.io/"

func rule(entry *vpav1.ContainerResourcePolicy, name corev1.ResourceName, globalMax, step int64) Rule {
	off := entry.Mode != nil && *entry.Mode == vpav1.ContainerScalingModeOff
	r := Rule{
		Controlled: !off && (entry.ControlledResources == nil || slices.Contains(*entry.ControlledResources, name)),
		Min:        Amount(name, entry.MinAllowed[name]),
		Max:        globalMax,
		Step:       step,
	}
	if most, ok := entry.MaxAllowed[name]; ok {
		// 0.1Gi is no whole number of bytes, and a cap must not be rounded up.
		if r.Max = Amount(name, most); r.Max > 1 && most.Cmp(quantity(name, r.Max)) < 0 {
			r.Max--
		}
	}
	return r
}

// Amount returns q in millicores or bytes, rounded up, from 0 to MaxAmount.
func Amount(name corev1.ResourceName, q resource.Quantity) int64 {
	scale := scaleOf(name)
	switch {
	case q.Sign() <= 0:
		return 0
	case q.AsApproximateFloat64() >= MaxAmount*math.Pow10(int(scale)):
		return MaxAmount
	}
	return q.ScaledValue(scale)
}

func scaleOf(name corev1.ResourceName) resource.Scale {
	if name == corev1.ResourceCPU {
		return resource.Milli
	}
	return 0
}

func quantity(name corev1.ResourceName, amount int64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	return *resource.NewQuantity(amount, resource.BinarySI)
}

// Resources returns the amounts of a list. Zero stands for one that it lacks.
func Resources(list corev1.ResourceList) sizing.Resources {
	return sizing.Resources{CPU: Amount(corev1.ResourceCPU, *list.Cpu()), Memory: Amount(corev1.ResourceMemory, *list.Memory())}
}

// AtMost returns the policy with further caps. Zero means none.
func (p Policy) AtMost(most sizing.Resources) Policy {
	p.CPU.Max, p.Memory.Max = lesserCap(p.CPU.Max, most.CPU), lesserCap(p.Memory.Max, most.Memory)
	return p
}

func lesserCap(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }
