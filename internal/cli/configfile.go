package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"

	"github.com/holdfast-k8s/holdfast/internal/daemon/configfile"
)

// loadConfig reads the --config-file of a part that is starting. It logs the
// warnings, and returns the fatal problems as one error.
func loadConfig[T any](log logr.Logger, path string, parse func([]byte) (T, configfile.Problems)) (cfg T, err error) {
	if path == "" {
		return cfg, errors.New("--config-file is required")
	}
	data, err := configfile.Read(path)
	if err != nil {
		return cfg, err
	}
	cfg, problems := parse(data)
	var fatal []string
	for _, problem := range problems {
		if problem.Fatal {
			fatal = append(fatal, problem.String())
		} else {
			log.Info("The config has a problem", "field", problem.Field, "problem", problem.Message)
		}
	}
	if len(fatal) > 0 {
		err = fmt.Errorf("%s: %s", path, strings.Join(fatal, "; "))
	}
	return cfg, err
}
