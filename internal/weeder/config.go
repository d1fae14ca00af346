package weeder

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/daemon/configfile"
)

// Config is a valid configuration, with its defaults filled in.
type Config struct {
	// Window is how long pods are deleted after their Service has recovered.
	Window time.Duration
	// Selectors choose the pods that depend on a Service, by its name.
	Selectors map[string][]labels.Selector
}

// Services returns the names of the Services, sorted.
func (c Config) Services() []string { return slices.Sorted(maps.Keys(c.Selectors)) }

// configFile is dependency-watchdog's format.
type configFile struct {
	WatchDuration                 *string `json:"watchDuration"`
	ServicesAndDependantSelectors map[string]struct {
		PodSelectors []*metav1.LabelSelector `json:"podSelectors"`
	} `json:"servicesAndDependantSelectors"`
}

var servicesPath = field.NewPath("servicesAndDependantSelectors")

// IsConfig reports whether data has a key of the weeder's, and so is meant as its
// config.
func IsConfig(data []byte) bool {
	var keys struct{ WatchDuration, ServicesAndDependantSelectors any } // of whatever shape
	return yaml.Unmarshal(data, &keys) == nil && (keys.WatchDuration != nil || keys.ServicesAndDependantSelectors != nil)
}

// ParseConfig reads a config file's content. The Config is usable unless a
// problem is fatal.
func ParseConfig(data []byte) (Config, configfile.Problems) {
	var p configfile.Problems
	file, ok := configfile.Decode[configFile](&p, data)
	if !ok {
		return Config{}, p
	}
	for i, problem := range p {
		suggestion, unknown := strings.CutPrefix(problem.Message, configfile.UnknownKey)
		if unknown && strings.Contains(strings.ToLower(problem.Field), ".podselectors[") {
			p[i].Message, p[i].Fatal = configfile.UnknownKey+"; without it the selector could match more pods than was meant"+suggestion, true
		}
	}

	cfg := Config{
		Window:    p.Positive(field.NewPath("watchDuration"), file.WatchDuration, 5*time.Minute),
		Selectors: map[string][]labels.Selector{},
	}
	for _, service := range slices.Sorted(maps.Keys(file.ServicesAndDependantSelectors)) {
		path := configfile.Child(servicesPath, service)
		selectors := parseSelectors(&p, path.Child("podSelectors"), file.ServicesAndDependantSelectors[service].PodSelectors)
		if len(validation.IsDNS1123Label(service)) > 0 {
			p.Warn(path, "cannot be the name of a Service, and is ignored")
		} else if len(selectors) > 0 {
			cfg.Selectors[service] = selectors
		}
	}
	if len(cfg.Selectors) == 0 && !p.Fatal() {
		p.Refuse(servicesPath, "needs at least one usable Service")
	}
	return cfg, p
}

func parseSelectors(p *configfile.Problems, path *field.Path, entries []*metav1.LabelSelector) []labels.Selector {
	if len(entries) == 0 {
		p.Refuse(path, "needs at least one selector")
	}
	var selectors []labels.Selector
	for i, entry := range entries {
		switch selector, err := metav1.LabelSelectorAsSelector(entry); {
		case entry == nil:
			p.Warn(path.Index(i), "is empty, and is ignored; {} selects every pod")
		case err != nil:
			// Quoted, since it repeats the file's text.
			p.Refuse(path.Index(i), fmt.Sprintf("is not a label selector: %.300q", err))
		default:
			selectors = append(selectors, selector)
		}
	}
	return selectors
}
