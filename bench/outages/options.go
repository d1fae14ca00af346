package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage/player"
)

// options are the command line.
type options struct {
	scenarios []outage.Scenario
	setups    []outage.Setup
	timings   outage.Timings
	realNodes bool
	binaries  player.Binaries

	parallel, starts int
	replay           bool
}

func parseOptions(args []string) (options, error) {
	o := options{setups: outage.Setups(), timings: outage.ShortTimings()}
	flags := flag.NewFlagSet("outages", flag.ContinueOnError)
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), "Usage: outages [flags] [SCENARIO...]\n\n",
			"SCENARIO is a name in internal/lab/outage/scenarios, a pattern such as 'die-*', or the path of a .txt file.\n",
			"Without one, all are played.\n\n")
		flags.PrintDefaults()
	}
	flags.Func("setups", "`list` of stock, manager, no-route, prober and sentinel, with commas (default: all)", o.setSetups)
	flags.BoolVar(&o.realNodes, "real", false, "use real nodes, and by default the scenarios that are meant for them; needs root")
	installed := flags.Bool("installed", false, "run the kube-apiserver and kube-controller-manager of .ci/install-programs, in place of the lab's newer ones")
	defaultTimings := flags.Bool("default-timings", false, "use a grace period of 50s, renewals every 10s and a partial timeout of 5m, in place of 16s, 4s and 32s")
	flags.IntVar(&o.parallel, "parallel", 0, "runs at once, each with up to 1 GiB of memory (default: 7 for each core, or with --real 1)")
	flags.IntVar(&o.starts, "starts", runtime.GOMAXPROCS(0), "control planes that start at once")
	flags.BoolVar(&o.replay, "replay", true, "play a run again, beside fewer others, if the machine did not keep up with it")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if *defaultTimings {
		o.timings = outage.DefaultTimings()
	}
	if *installed {
		var err error
		if o.binaries, err = player.InstalledBinaries(); err != nil {
			return o, err
		}
	}
	switch {
	case o.parallel < 0 || o.starts <= 0:
		return o, errors.New("--parallel and --starts must be positive")
	case o.parallel == 0 && o.realNodes:
		o.parallel = runtime.GOMAXPROCS(0)
	case o.parallel == 0:
		o.parallel = 7 * runtime.GOMAXPROCS(0)
	}
	if err := o.setScenarios(flags.Args()); err != nil {
		return o, err
	}
	if len(o.runs()) == 0 {
		return o, errors.New("none of these scenarios has one of these setups")
	}
	return o, nil
}

func (o *options) setSetups(list string) error {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(outage.Setups(), outage.Setup(name)) {
			return fmt.Errorf("%q is not one of %v", name, outage.Setups())
		}
	}
	o.setups = slices.DeleteFunc(outage.Setups(), func(s outage.Setup) bool { return !slices.Contains(names, string(s)) })
	return nil
}

func (o *options) setScenarios(args []string) error {
	all, err := outage.Scenarios()
	if err != nil {
		return err
	}
	if len(args) == 0 {
		o.scenarios = slices.DeleteFunc(all, func(s outage.Scenario) bool { return o.realNodes && !s.Real })
	}
	for _, arg := range args {
		named, err := scenariosNamed(arg, all)
		if err != nil {
			return err
		}
		for _, s := range named {
			if !slices.ContainsFunc(o.scenarios, func(other outage.Scenario) bool { return other.Name == s.Name }) {
				o.scenarios = append(o.scenarios, s)
			}
		}
	}
	return nil
}

func scenariosNamed(arg string, all []outage.Scenario) ([]outage.Scenario, error) {
	if name, isFile := strings.CutSuffix(filepath.Base(arg), ".txt"); isFile {
		text, err := os.ReadFile(arg)
		if err != nil {
			return nil, err
		}
		scenario, err := outage.Parse(name, string(text))
		return []outage.Scenario{scenario}, err
	}
	named := slices.DeleteFunc(slices.Clone(all), func(s outage.Scenario) bool {
		matches, _ := path.Match(arg, s.Name) // A bad pattern matches nothing.
		return !matches
	})
	if len(named) == 0 {
		return nil, fmt.Errorf("no scenario is named %q; see --help", arg)
	}
	return named, nil
}

// runs returns one for each scenario under each of its chosen setups.
func (o options) runs() []*run {
	var runs []*run
	for _, scenario := range o.scenarios {
		for _, setup := range scenario.Setups {
			// Real nodes cannot be without a route, and do not run the sentinel in this process.
			if slices.Contains(o.setups, setup) && (!o.realNodes || setup != outage.NoRoute && setup != outage.Sentinel) {
				runs = append(runs, &run{scenario: scenario, setup: setup})
			}
		}
	}
	return runs
}
