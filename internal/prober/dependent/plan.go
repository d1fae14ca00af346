package dependent

import (
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	planVersion = 1

	// DefaultTimeout is that of a step which names none.
	DefaultTimeout = 30 * time.Second
)

// plan is the part of a record that says when to restore the object.
type plan struct {
	Version int `json:"version"`
	// APIVersion and Kind tell the object from those that its controller copies
	// its annotations to.
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Level      int             `json:"level"`
	Delay      metav1.Duration `json:"delay"`
	Timeout    metav1.Duration `json:"timeout"`
}

func newPlan(kind schema.GroupVersionKind, up Step) plan {
	return plan{
		Version: planVersion, APIVersion: kind.GroupVersion().String(), Kind: kind.Kind,
		Level: up.Level, Delay: metav1.Duration{Duration: up.Delay}, Timeout: metav1.Duration{Duration: up.Timeout},
	}
}

func (p plan) kind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(p.APIVersion, p.Kind)
}

func (p plan) step() Step {
	return Step{Level: p.Level, Delay: p.Delay.Duration, Timeout: p.Timeout.Duration}
}

func (p plan) check() error {
	switch {
	case p.Version != planVersion:
		return fmt.Errorf("its version is %d, and this holdfast reads %d", p.Version, planVersion)
	case p.Timeout.Duration <= 0:
		return fmt.Errorf("its timeout is %v", p.Timeout.Duration)
	default:
		return nil
	}
}

// decode reads a record that an annotation has in JSON.
func decode[T interface{ check() error }](text string) (T, error) {
	var stored T
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return stored, err
	}
	return stored, stored.check()
}

// defaultStep is the step of a workload whose record has no plan, as
// dependency-watchdog writes it. The order is the one that Gardener configures.
func defaultStep(name string) Step {
	switch name {
	case "machine-controller-manager":
		return Step{Level: 1, Delay: 30 * time.Second, Timeout: DefaultTimeout}
	case "cluster-autoscaler":
		return Step{Level: 2, Timeout: DefaultTimeout}
	default:
		return Step{Timeout: DefaultTimeout}
	}
}
