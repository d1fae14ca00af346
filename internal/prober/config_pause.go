package prober

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// minLiftInterval keeps a pause from being lifted so often that it is none.
const minLiftInterval = time.Minute

// pause adds to d the keys that only a paused dependent may have. Scaling stays
// with one named workload in the tenant's own namespace.
func (p *problems) pause(path *field.Path, entry dependentFile, d *dependent.Dependent) {
	d.Pause, d.Selector, d.Outside = entry.Pause, entry.Selector, entry.Outside
	if d.Pause == nil {
		if d.Selector != "" {
			p.Refuse(path.Child("selector"), "needs pause; a workload that is scaled is named by ref.name")
		}
		if d.Outside != nil {
			p.Refuse(path.Child("outside"), "needs pause; only the tenant's own namespace is scaled")
		}
		if entry.LiftPauseEvery != nil {
			p.Refuse(path.Child("liftPauseEvery"), "needs pause")
		}
		return
	}

	if err := d.Pause.Check(); err != nil {
		p.Refuse(path.Child("pause"), err.Error())
	}
	d.LiftEvery = p.Positive(path.Child("liftPauseEvery"), entry.LiftPauseEvery, 0)
	if d.Selector != "" {
		p.checkSelector(path.Child("selector"), *d)
	}
	if d.Outside != nil {
		p.checkOutside(path.Child("outside"), *d)
	}
}

func (p *problems) checkSelector(path *field.Path, d dependent.Dependent) {
	switch selector, err := labels.Parse(d.For("tenant").Selector); {
	case d.Name != "":
		p.Refuse(path, "cannot be given with ref.name")
	case err != nil:
		p.Refuse(path, fmt.Sprintf("%q is not a label selector such as cluster=%s", d.Selector, dependent.TenantPlaceholder))
	case selector.Empty():
		p.Refuse(path, "would match everything")
	}
}

func (p *problems) checkOutside(path *field.Path, d dependent.Dependent) {
	check := func(key, value, filled string) {
		if value != "" && len(validation.IsDNS1123Label(filled)) > 0 {
			p.Refuse(path.Child(key), fmt.Sprintf("%q is not a namespace such as cluster-%s", value, dependent.TenantPlaceholder))
		}
	}
	sample := d.For("tenant").Outside
	check("namespace", d.Outside.Namespace, sample.Namespace)
	check("tenantNamespace", d.Outside.TenantNamespace, sample.TenantNamespace)

	if d.Outside.TenantNamespace == "" {
		p.Refuse(path.Child("tenantNamespace"), "is required, or a Secret in any namespace could pause this")
	}
	if !strings.Contains(d.Name+" "+d.Selector+" "+d.Outside.Namespace, dependent.TenantPlaceholder) {
		p.Refuse(path, "is the same object for every tenant; put "+dependent.TenantPlaceholder+" in ref.name, selector or outside.namespace")
	}
}

func (p *problems) checkLifts(cfg Config) {
	for i, d := range cfg.Dependents {
		switch path, length := dependentsPath.Index(i), dependent.LiftLength(d.LiftEvery, cfg.Grace); {
		case d.LiftEvery == 0:
		case d.LiftEvery < minLiftInterval:
			p.Refuse(path.Child("liftPauseEvery"), fmt.Sprintf("must be at least %v, not %v", minLiftInterval, d.LiftEvery))
		case d.Up.Delay >= length:
			p.Refuse(path.Child("scaleUp", "initialDelay"), fmt.Sprintf("must be less than the %v that a lift lasts, or the pause is never lifted", length))
		}
	}
}

// checkPauseOrder cannot know which operator runs which workload, but a pause
// takes no time, so there is never a reason for it to come later.
func (p *problems) checkPauseOrder(all []dependent.Dependent) {
	for i, d := range all {
		earlier := slices.IndexFunc(all, func(o dependent.Dependent) bool { return o.Pause == nil && o.Down.Level < d.Down.Level })
		if d.Pause != nil && earlier >= 0 {
			p.Warn(dependentsPath.Index(i).Child("scaleDown", "level"), fmt.Sprintf(
				"is after that of %s, which an operator that is not yet paused would scale up again", dependentsPath.Index(earlier)))
		}
	}
}
