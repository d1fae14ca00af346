package main

import (
	_ "embed" // for the default config
	"errors"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

// A prober is a program under test.
type prober struct {
	name string
	path string
	args []string
}

// proberName is narrow because the name also goes into paths and tables.
var proberName = regexp.MustCompile(`^[\w.-]+$`)

func parseProber(s string) (prober, error) {
	name, command, _ := strings.Cut(s, "=")
	words := strings.Fields(command)
	if !proberName.MatchString(name) || len(words) == 0 {
		return prober{}, errors.New("want NAME=COMMAND, with a name of letters, digits, dots and dashes")
	}
	path, err := exec.LookPath(words[0])
	return prober{name: name, path: path, args: words[1:]}, err
}

// commandLine returns the arguments of one replica.
func (p prober) commandLine(configFile, kubeconfig string, extra ...string) []string {
	return slices.Concat(p.args, []string{
		"--config-file=" + configFile,
		"--kubeconfig=" + kubeconfig,
		// As Gardener passes them.
		"--kube-api-qps=20",
		"--kube-api-burst=100",
		"--zap-log-level=INFO",
		// The defaults are fixed ports on every address.
		"--metrics-bind-addr=127.0.0.1:0",
		"--health-bind-addr=127.0.0.1:0",
		"--pprof-bind-addr=127.0.0.1:0",
	}, extra)
}

// A config is a prober's config file.
type config struct {
	name string
	yaml string
	// cycle is about how long a prober that polls takes from one probe to the next.
	// Tenants and faults are spread over it, so that no phase is favoured.
	cycle time.Duration
}

// initialDelay is how long both configs leave a new tenant alone.
const initialDelay = 30 * time.Second

//go:embed default-config.yaml
var defaultYAML string

var (
	defaultConfig = config{name: "the default config", yaml: defaultYAML, cycle: 10 * time.Second}
	// The interval is 30 s, but dependency-watchdog also sits out the 30 s delay
	// of a dependent's way up after each probe that finds all well.
	gardenerConfig = config{name: "Gardener's config", yaml: seed.ProberConfig, cycle: time.Minute}
)
