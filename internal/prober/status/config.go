package status

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// Config is what the commands need of the prober's config.
type Config struct {
	SecretName string        `json:"secretName"`
	Grace      time.Duration `json:"grace"`
	Entries    []entry       `json:"dependents"`
}

// entry is a dependent without its scaleDown step.
type entry struct {
	APIVersion      string           `json:"apiVersion"`
	Kind            string           `json:"kind"`
	Name            string           `json:"name,omitempty"`
	Selector        string           `json:"selector,omitempty"`
	Pause           *dependent.Pause `json:"pause,omitempty"`
	Namespace       string           `json:"namespace,omitempty"`
	TenantNamespace string           `json:"tenantNamespace,omitempty"`
	Optional        bool             `json:"optional,omitempty"`
	Level           int              `json:"level"`
	Delay           time.Duration    `json:"delay,omitempty"`
	Timeout         time.Duration    `json:"timeout"`
}

// NewConfig returns the Config of a prober with these settings.
func NewConfig(secretName string, grace time.Duration, dependents []dependent.Dependent) *Config {
	c := &Config{SecretName: secretName, Grace: grace}
	for _, d := range dependents {
		e := entry{
			APIVersion: d.Kind.GroupVersion().String(), Kind: d.Kind.Kind, Name: d.Name, Selector: d.Selector,
			Pause: d.Pause, Optional: d.Optional, Level: d.Up.Level, Delay: d.Up.Delay, Timeout: d.Up.Timeout,
		}
		if d.Outside != nil {
			e.Namespace, e.TenantNamespace = d.Outside.Namespace, d.Outside.TenantNamespace
		}
		c.Entries = append(c.Entries, e)
	}
	return c
}

// Dependents returns the dependents, without their scaleDown steps. A nil Config has none.
func (c *Config) Dependents() (dependents []dependent.Dependent) {
	if c == nil {
		return nil
	}
	for _, e := range c.Entries {
		d := dependent.Dependent{
			Kind: schema.FromAPIVersionAndKind(e.APIVersion, e.Kind), Name: e.Name, Selector: e.Selector,
			Pause: e.Pause, Optional: e.Optional, Up: dependent.Step{Level: e.Level, Delay: e.Delay, Timeout: e.Timeout},
		}
		if e.TenantNamespace != "" {
			d.Outside = &dependent.Outside{Namespace: e.Namespace, TenantNamespace: e.TenantNamespace}
		}
		dependents = append(dependents, d)
	}
	return dependents
}
