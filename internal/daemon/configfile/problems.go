package configfile

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Problem is something wrong with a config.
type Problem struct {
	// Field is empty if the problem is with the file as a whole.
	Field   string
	Message string
	// Fatal means that the part does not start. Nothing is fatal with which
	// dependency-watchdog would do all of its job.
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

// Refuse adds a fatal problem. A nil path stands for the file as a whole.
func (p *Problems) Refuse(path *field.Path, message string) {
	problem := Problem{Message: message, Fatal: true}
	if path != nil {
		problem.Field = path.String()
	}
	*p = append(*p, problem)
}

// Warn adds a problem that is not fatal.
func (p *Problems) Warn(path *field.Path, message string) {
	*p = append(*p, Problem{Field: path.String(), Message: message})
}

// Duration returns ok only for a value that was given and could be parsed.
func (p *Problems) Duration(path *field.Path, text *string, fallback time.Duration) (d time.Duration, ok bool) {
	if text == nil {
		return fallback, false
	}
	d, err := time.ParseDuration(*text)
	if err != nil {
		p.Refuse(path, fmt.Sprintf("%q is not a duration such as 30s or 5m", *text))
		return fallback, false
	}
	return d, true
}

// Positive returns a duration, and refuses one of 0 or less.
func (p *Problems) Positive(path *field.Path, text *string, fallback time.Duration) time.Duration {
	d, ok := p.Duration(path, text, fallback)
	if ok && d <= 0 {
		p.Refuse(path, fmt.Sprintf("must be more than 0, not %s", *text))
	}
	return d
}
