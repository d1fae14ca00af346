package tuning

import (
	"fmt"
	"strconv"
	"strings"
)

// LogLevelAnnotation on a ControllerReconciler sets its part's log level. The spec is
// Config Connector's, and has no field for it.
const LogLevelAnnotation = "holdfast.dev/log-level"

// A Verbosity is the highest V of the lines that are logged. It is zap's level, negated.
type Verbosity int

const (
	errorsOnly Verbosity = -2
	// maxVerbosity keeps Secrets out of the log: from 8, client-go logs each request's body.
	maxVerbosity Verbosity = 7
)

var verbosityNames = map[string]Verbosity{"error": errorsOnly, "info": 0, "debug": 4}

// Log is the log of the process.
type Log struct {
	// Default is what its flags say.
	Default Verbosity
	// Set returns an error for a verbosity that this log does not have.
	Set func(Verbosity) error
}

// logLevel keeps a Log at the level of the annotation.
type logLevel struct {
	Log
	current Verbosity
}

// apply keeps the last good level if the annotation's is invalid.
func (l *logLevel) apply(annotations map[string]string) (changed bool, invalid []string) {
	want, err := l.read(annotations)
	if err == nil && want != l.current {
		if err = l.Set(want); err == nil {
			l.current, changed = want, true
		}
	}
	if err != nil {
		invalid = []string{fmt.Sprintf("the annotation %s %v", LogLevelAnnotation, err)}
	}
	return changed, invalid
}

func (l *logLevel) read(annotations map[string]string) (Verbosity, error) {
	text, ok := annotations[LogLevelAnnotation]
	if !ok {
		return l.Default, nil
	}
	if v, named := verbosityNames[strings.ToLower(text)]; named {
		return v, nil
	}
	if n, err := strconv.Atoi(text); err == nil && n >= 0 && Verbosity(n) <= maxVerbosity {
		return Verbosity(n), nil
	}
	return 0, fmt.Errorf("must be error, info, debug, or from 0 to %d, not %.64q", maxVerbosity, text)
}
