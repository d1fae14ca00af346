package prober

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/daemon/configfile"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// Config is a valid configuration, with its defaults filled in.
type Config struct {
	// SecretName is the kubeconfig Secret of each Gardener tenant.
	SecretName string
	// Interval, stretched by up to Jitter times itself, is the longest wait
	// between two probes.
	Interval time.Duration
	Jitter   float64
	// InitialDelay passes before the first probe of a new or woken tenant.
	InitialDelay time.Duration
	// Timeout bounds each request to a tenant.
	Timeout time.Duration
	// Grace and PartialTimeout apply unless a tenant has its own. A zero
	// PartialTimeout means for ever.
	Grace, PartialTimeout time.Duration
	FailureFraction       float64
	Dependents            []dependent.Dependent
}

// configFile is dependency-watchdog's format, plus partialHoldTimeout,
// restoreOnGiveWay and the keys of a pause. Durations are text here so that a bad one
// can be reported with its field.
type configFile struct {
	KubeConfigSecretName        string          `json:"kubeConfigSecretName"`
	ProbeInterval               *string         `json:"probeInterval"`
	InitialDelay                *string         `json:"initialDelay"`
	ProbeTimeout                *string         `json:"probeTimeout"`
	BackoffJitterFactor         *float64        `json:"backoffJitterFactor"`
	DependentResourceInfos      []dependentFile `json:"dependentResourceInfos"`
	KCMNodeMonitorGraceDuration *string         `json:"kcmNodeMonitorGraceDuration"`
	NodeLeaseFailureFraction    *float64        `json:"nodeLeaseFailureFraction"`
	PartialHoldTimeout          *string         `json:"partialHoldTimeout"`
}

type dependentFile struct {
	Ref struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Name       string `json:"name"`
	} `json:"ref"`
	Optional  bool      `json:"optional"`
	ScaleUp   *stepFile `json:"scaleUp"`
	ScaleDown *stepFile `json:"scaleDown"`

	RestoreOnGiveWay *bool `json:"restoreOnGiveWay"`

	Pause          *dependent.Pause   `json:"pause"`
	LiftPauseEvery *string            `json:"liftPauseEvery"`
	Selector       string             `json:"selector"`
	Outside        *dependent.Outside `json:"outside"`
}

type stepFile struct {
	Level        int     `json:"level"`
	InitialDelay *string `json:"initialDelay"`
	Timeout      *string `json:"timeout"`
}

// gardenerSecretName is the name that Gardener gives that Secret.
const gardenerSecretName = "shoot-access-dependency-watchdog-probe"

var dependentsPath = field.NewPath("dependentResourceInfos")

// LoadConfig reads a config file. The Config is usable unless a problem is fatal.
func LoadConfig(path string) (Config, configfile.Problems, error) {
	data, err := configfile.Read(path)
	if err != nil {
		return Config{}, nil, err
	}
	cfg, problems := ParseConfig(data)
	return cfg, problems, nil
}

// ParseConfig is LoadConfig for a file's content.
func ParseConfig(data []byte) (Config, configfile.Problems) {
	var p problems
	// Without its pause, a dependent would be scaled to zero.
	file, ok := configfile.Decode[configFile](&p.Problems, data, "pause", "annotation", "field")
	if !ok {
		return Config{}, p.Problems
	}

	cfg := Config{
		SecretName:      cmp.Or(file.KubeConfigSecretName, gardenerSecretName),
		Interval:        p.Positive(field.NewPath("probeInterval"), file.ProbeInterval, 10*time.Second),
		Jitter:          p.jitter(field.NewPath("backoffJitterFactor"), file.BackoffJitterFactor, 0.2),
		InitialDelay:    p.delay(field.NewPath("initialDelay"), file.InitialDelay, 30*time.Second),
		Timeout:         p.probeTimeout(field.NewPath("probeTimeout"), file.ProbeTimeout, 30*time.Second),
		Grace:           p.Positive(gracePath, file.KCMNodeMonitorGraceDuration, 40*time.Second),
		FailureFraction: p.fraction(field.NewPath("nodeLeaseFailureFraction"), file.NodeLeaseFailureFraction, hold.DefaultFailureFraction),
		PartialTimeout:  hold.DefaultPartialTimeout,
	}
	if len(validation.IsDNS1123Subdomain(cfg.SecretName)) > 0 {
		p.Refuse(field.NewPath("kubeConfigSecretName"), fmt.Sprintf("%q cannot be the name of a Secret", cfg.SecretName))
	}
	if file.PartialHoldTimeout != nil {
		var err error
		if cfg.PartialTimeout, err = hold.ParsePartialTimeout(*file.PartialHoldTimeout); err != nil {
			p.Refuse(field.NewPath("partialHoldTimeout"), err.Error())
		}
	}
	for i, entry := range file.DependentResourceInfos {
		cfg.Dependents = append(cfg.Dependents, p.dependent(dependentsPath.Index(i), entry))
	}
	if !p.Fatal() {
		p.checkTiming(cfg)
		p.checkPauseOrder(cfg.Dependents)
		p.checkLifts(cfg)
		cfg.Dependents = p.usable(cfg.Dependents, file.DependentResourceInfos)
	}
	if len(cfg.Dependents) == 0 {
		p.Refuse(dependentsPath, "needs at least one usable entry")
	}
	return cfg, p.Problems
}

func (p *problems) dependent(path *field.Path, entry dependentFile) dependent.Dependent {
	ref := entry.Ref
	version, err := schema.ParseGroupVersion(ref.APIVersion)
	if err != nil {
		p.Refuse(path.Child("ref", "apiVersion"), fmt.Sprintf("%q is not a group and version such as apps/v1", ref.APIVersion))
	}
	d := dependent.Dependent{
		Kind:     version.WithKind(ref.Kind),
		Name:     ref.Name,
		Optional: entry.Optional,
		Down:     p.step(path.Child("scaleDown"), entry.ScaleDown),
		Up:       p.step(path.Child("scaleUp"), entry.ScaleUp),
	}
	p.checkSpelling(path.Child("ref"), d)
	p.pause(path, entry, &d)
	return d
}

func (p *problems) step(path *field.Path, entry *stepFile) dependent.Step {
	if entry == nil {
		p.Refuse(path, "is required")
		return dependent.Step{}
	}
	if entry.Level < 0 {
		p.Warn(path.Child("level"), fmt.Sprintf("%d is negative; levels start at 0", entry.Level))
	}
	return dependent.Step{
		Level:   entry.Level,
		Delay:   p.delay(path.Child("initialDelay"), entry.InitialDelay, 0),
		Timeout: p.Positive(path.Child("timeout"), entry.Timeout, dependent.DefaultTimeout),
	}
}

// usable drops the dependents that are to be ignored. Only then is it known which
// level goes up first, and so what a hold restores as it gives way.
func (p *problems) usable(all []dependent.Dependent, entries []dependentFile) []dependent.Dependent {
	var kept []dependent.Dependent
	var chosen []*bool
	firstLevel := math.MaxInt
	for i, d := range all {
		path := dependentsPath.Index(i).Child("ref")
		first := slices.IndexFunc(all, func(o dependent.Dependent) bool {
			return o.Name == d.Name && o.Kind.Group == d.Kind.Group && strings.EqualFold(o.Kind.Kind, d.Kind.Kind) &&
				o.Selector == d.Selector && (o.Pause == nil) == (d.Pause == nil) && ptr.Equal(o.Outside, d.Outside)
		})
		if first < i {
			p.Warn(path, fmt.Sprintf("repeats %s, and is ignored", dependentsPath.Index(first)))
		} else if p.checkRef(path, d) {
			kept, chosen = append(kept, d), append(chosen, entries[i].RestoreOnGiveWay)
			firstLevel = min(firstLevel, d.Up.Level)
		}
	}
	for i, d := range kept {
		kept[i].RestoreOnGiveWay = ptr.Deref(chosen[i], d.Up.Level == firstLevel && !d.MayDeleteMachines())
	}
	return kept
}
