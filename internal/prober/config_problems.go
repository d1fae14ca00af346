package prober

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/holdfast-k8s/holdfast/internal/dependent"
	"github.com/holdfast-k8s/holdfast/internal/heartbeat"
)

// Problem is something wrong with a config.
type Problem struct {
	// Field is empty if the problem is with the file as a whole.
	Field   string
	Message string
	// Fatal means that the prober does not start. Nothing is fatal with which
	// dependency-watchdog would protect a tenant.
	Fatal bool
}

func (p Problem) String() string {
	if p.Field == "" {
		return p.Message
	}
	return p.Field + ": " + p.Message
}

// Problems is everything wrong with a config.
type Problems []Problem

// Fatal reports whether any of the problems is.
func (p Problems) Fatal() bool {
	return slices.ContainsFunc(p, func(p Problem) bool { return p.Fatal })
}

func (p *Problems) fatal(path *field.Path, message string) {
	*p = append(*p, Problem{Field: path.String(), Message: message, Fatal: true})
}

func (p *Problems) warn(path *field.Path, message string) {
	*p = append(*p, Problem{Field: path.String(), Message: message})
}

func (p *Problems) undecodable(err error) {
	problem := Problem{Message: strings.TrimPrefix(err.Error(), "error converting YAML to JSON: "), Fatal: true}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := map[reflect.Kind]string{
			reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Float64: "a number",
			reflect.String: "text", reflect.Slice: "a list", reflect.Struct: "a mapping of keys to values",
		}[mismatch.Type.Kind()]
		problem.Field, problem.Message = mismatch.Field, fmt.Sprintf("expected %s, found %s", want, mismatch.Value)
	}
	*p = append(*p, problem)
}

// checkRef reports whether a reference could name a workload. dependency-watchdog
// starts with one that cannot, and may still scale the other dependents.
func (p *Problems) checkRef(path *field.Path, version schema.GroupVersion, kind, name string) bool {
	before := len(*p)
	check := func(key, value, want string, faults ...[]string) {
		if len(slices.Concat(faults...)) > 0 {
			p.warn(path.Child(key), fmt.Sprintf("%q is not %s; this dependent is ignored", value, want))
		}
	}
	check("apiVersion", version.String(), "a group and version such as apps/v1",
		validation.IsDNS1123Subdomain(cmp.Or(version.Group, "core")), validation.IsDNS1035Label(version.Version))
	check("kind", kind, "a kind such as Deployment", validation.IsDNS1035Label(strings.ToLower(kind)))
	check("name", name, "a name such as kube-controller-manager or "+dependent.TenantPlaceholder+"-manager",
		validation.IsDNS1123Subdomain(strings.ReplaceAll(name, dependent.TenantPlaceholder, "tenant")))
	return len(*p) == before
}

// duration returns ok only for a value that was given and could be parsed.
func (p *Problems) duration(path *field.Path, text *string, fallback time.Duration) (d time.Duration, ok bool) {
	if text == nil {
		return fallback, false
	}
	d, err := time.ParseDuration(*text)
	if err != nil {
		p.fatal(path, fmt.Sprintf("%q is not a duration such as 30s or 5m", *text))
		return fallback, false
	}
	return d, true
}

func (p *Problems) positive(path *field.Path, text *string, fallback time.Duration) time.Duration {
	d, ok := p.duration(path, text, fallback)
	if ok && d <= 0 {
		p.fatal(path, fmt.Sprintf("must be more than 0, not %s", *text))
	}
	return d
}

func (p *Problems) delay(path *field.Path, text *string, fallback time.Duration) time.Duration {
	d, ok := p.duration(path, text, fallback)
	if ok && d < 0 {
		p.warn(path, fmt.Sprintf("%s is negative, and is taken as 0", *text))
	}
	return max(d, 0)
}

func (p *Problems) probeTimeout(path *field.Path, text *string, fallback time.Duration) time.Duration {
	d, ok := p.duration(path, text, fallback)
	if ok && d <= 0 {
		p.warn(path, fmt.Sprintf("%s would let a request hang for ever, and is taken as %v", *text, fallback))
		return fallback
	}
	return d
}

func (p *Problems) jitter(path *field.Path, value *float64, fallback float64) float64 {
	if value == nil {
		return fallback
	}
	if *value < 0 {
		p.warn(path, fmt.Sprintf("%v is negative, and is taken as 0", *value))
	}
	return max(*value, 0)
}

func (p *Problems) fraction(path *field.Path, value *float64, fallback float64) float64 {
	if value == nil {
		return fallback
	}
	if *value <= 0 || *value > 1 {
		p.fatal(path, fmt.Sprintf("must be more than 0 and at most 1, not %v", *value))
	}
	return *value
}

var gracePath = field.NewPath("kcmNodeMonitorGraceDuration")

func graceSuffices(grace, renewal time.Duration) error {
	if needed := heartbeat.VerdictWithin(renewal); needed > heartbeat.LowerWithin(grace) {
		return fmt.Errorf("%v is too short to be sure of stopping in time when kubelets renew every %v; that takes %v",
			grace, renewal, (needed * 4 / 3).Round(time.Second))
	}
	return nil
}

// checkTiming assumes kubelets with default settings: a config does not say how
// often they renew.
func (p *Problems) checkTiming(cfg Config) {
	const renewal = heartbeat.DefaultRenewal
	if err := graceSuffices(cfg.Grace, renewal); err != nil {
		p.warn(gracePath, err.Error())
		return
	}
	if cfg.Timeout < 100*time.Millisecond {
		p.warn(field.NewPath("probeTimeout"), fmt.Sprintf("%v is too short for an API server to answer in", cfg.Timeout))
	}

	// Even if nodes fall silent at once, none is late before one and a half periods.
	spare := heartbeat.LowerWithin(cfg.Grace) - heartbeat.LateAfter(renewal)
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
			p.warn(dependentsPath.Index(i).Child("scaleDown", "initialDelay"), fmt.Sprintf(
				"the delays up to this one come to %v, and will be cut short: a grace of %v leaves at most %v for all levels", total, cfg.Grace, spare))
		}
	}
}
