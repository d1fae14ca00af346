package prober

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/holdfast-k8s/holdfast/internal/daemon/configfile"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// problems is what is wrong with a config, and the checks that find it.
type problems struct{ configfile.Problems }

// nearPlaceholder matches the placeholder in the syntax of a shell or of a template.
var nearPlaceholder = regexp.MustCompile(`(?i)\$?[({<]+ *\.?tenant *[)}>]+|\$tenant\b`)

// appsKinds are all that the group apps has. No CRD can add one.
var appsKinds = []string{"Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "ControllerRevision"}

// checkSpelling refuses a reference that is a slip away from a right one. The prober would
// run with it, and leave that dependent up in a meltdown.
func (p *problems) checkSpelling(path *field.Path, d dependent.Dependent) {
	if meant := nearPlaceholder.ReplaceAllLiteralString(d.Name, dependent.TenantPlaceholder); meant != d.Name {
		p.Refuse(path.Child("name"), fmt.Sprintf("%q has no placeholder that is filled in; did you mean %q?", d.Name, meant))
	}
	known := slices.ContainsFunc(appsKinds, func(kind string) bool { return strings.EqualFold(kind, d.Kind.Kind) })
	if hint := configfile.Suggestion(d.Kind.Kind, appsKinds...); d.Kind.Group == appsv1.GroupName && !known && hint != "" {
		p.Refuse(path.Child("kind"), fmt.Sprintf("the group apps has no kind %q%s", d.Kind.Kind, hint))
	}
	version := d.Kind.GroupVersion().String()
	if known && d.Kind.Group != appsv1.GroupName && !strings.Contains(d.Kind.Group, ".") && version != "" {
		p.Refuse(path.Child("apiVersion"), fmt.Sprintf("%q has no kind %s; did you mean apps/v1?", version, d.Kind.Kind))
	}
}

// checkRef reports whether a reference could name a workload. dependency-watchdog
// starts with one that cannot, and may still scale the other dependents.
func (p *problems) checkRef(path *field.Path, d dependent.Dependent) bool {
	version, kind := d.Kind.GroupVersion(), d.Kind.Kind
	before := len(p.Problems)
	check := func(key, value, want string, faults ...[]string) {
		if len(slices.Concat(faults...)) > 0 {
			p.Warn(path.Child(key), fmt.Sprintf("%q is not %s; this dependent is ignored", value, want))
		}
	}
	check("apiVersion", version.String(), "a group and version such as apps/v1",
		validation.IsDNS1123Subdomain(cmp.Or(version.Group, "core")), validation.IsDNS1035Label(version.Version))
	check("kind", kind, "a kind such as Deployment", validation.IsDNS1035Label(strings.ToLower(kind)))
	if d.Selector == "" {
		check("name", d.Name, "a name such as kube-controller-manager or "+dependent.TenantPlaceholder+"-manager",
			validation.IsDNS1123Subdomain(d.For("tenant").Name))
	}
	return len(p.Problems) == before
}

func (p *problems) delay(path *field.Path, text *string, fallback time.Duration) time.Duration {
	d, ok := p.Duration(path, text, fallback)
	if ok && d < 0 {
		p.Warn(path, fmt.Sprintf("%s is negative, and is taken as 0", *text))
	}
	return max(d, 0)
}

func (p *problems) probeTimeout(path *field.Path, text *string, fallback time.Duration) time.Duration {
	d, ok := p.Duration(path, text, fallback)
	if ok && d <= 0 {
		p.Warn(path, fmt.Sprintf("%s would let a request hang for ever, and is taken as %v", *text, fallback))
		return fallback
	}
	return d
}

func (p *problems) jitter(path *field.Path, value *float64, fallback float64) float64 {
	if value == nil {
		return fallback
	}
	if *value < 0 {
		p.Warn(path, fmt.Sprintf("%v is negative, and is taken as 0", *value))
	}
	return max(*value, 0)
}

func (p *problems) fraction(path *field.Path, value *float64, fallback float64) float64 {
	if value == nil {
		return fallback
	}
	if *value <= 0 || *value > 1 {
		p.Refuse(path, fmt.Sprintf("must be more than 0 and at most 1, not %v", *value))
	}
	return *value
}

var gracePath = field.NewPath("kcmNodeMonitorGraceDuration")

func graceSuffices(grace, renewal time.Duration) error {
	if needed := hold.VerdictWithin(renewal); needed > hold.ScaleDownWithin(grace) {
		return fmt.Errorf("%v is too short to be sure of stopping in time when kubelets renew every %v; that takes %v",
			grace, renewal, (needed * 4 / 3).Round(time.Second))
	}
	return nil
}

// checkTiming assumes kubelets with default settings: a config does not say how
// often they renew.
func (p *problems) checkTiming(cfg Config) {
	const renewal = hold.DefaultRenewal
	if err := graceSuffices(cfg.Grace, renewal); err != nil {
		p.Warn(gracePath, err.Error())
		return
	}
	if cfg.Timeout < 100*time.Millisecond {
		p.Warn(field.NewPath("probeTimeout"), fmt.Sprintf("%v is too short for an API server to answer in", cfg.Timeout))
	}

	// Even if nodes fall silent at once, none is late before one and a half periods.
	spare := hold.ScaleDownWithin(cfg.Grace) - hold.LateAfter(renewal)
	for i, d := range cfg.Dependents {
		longest := map[int]time.Duration{}
		for _, o := range cfg.Dependents {
			if o.Down.Level < d.Down.Level {
				longest[o.Down.Level] = max(longest[o.Down.Level], o.Down.Delay)
			}
		}
		total := d.Down.Delay
		for _, delay := range longest {
			total += delay
		}
		if d.Down.Delay > 0 && total > spare {
			p.Warn(dependentsPath.Index(i).Child("scaleDown", "initialDelay"), fmt.Sprintf(
				"the delays up to this one come to %v, and will be cut short: a grace of %v leaves at most %v for all levels", total, cfg.Grace, spare))
		}
	}
}
