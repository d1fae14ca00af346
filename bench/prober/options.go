package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// options are the command line. Zero tenants or repeats means each scenario's own.
type options struct {
	scenarios []scenario
	probers   []prober // the targets are the first one's

	tenants, nodes, repeats int
	cases                   []string // empty means all
	shapes                  []shape
	window                  time.Duration
	parallel                int
	patience                time.Duration
	seed                    uint64
}

func parseOptions(args []string, help io.Writer) (options, error) {
	o := options{shapes: []shape{{1, 100}, targetShape, {100, 50}}}
	flags := o.flagSet()
	flags.SetOutput(help)
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	for _, name := range flags.Args() {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if i < 0 {
			return o, fmt.Errorf("unknown scenario %q; flags go first, and --help lists both", name)
		}
		o.scenarios = append(o.scenarios, scenarios[i])
	}
	switch {
	case len(o.probers) == 0 || len(o.scenarios) == 0:
		return o, errors.New("give at least one --prober and one scenario; see --help")
	case o.tenants < 0 || o.repeats < 0:
		return o, errors.New("--tenants and --repeats must not be negative")
	case o.nodes < 2:
		return o, errors.New("--nodes must be at least 2: one silent node is no meltdown")
	case o.parallel <= 0 || o.window <= 0 || o.patience <= 0:
		return o, errors.New("--parallel, --window and --patience must be positive")
	}
	return o, nil
}

func (o *options) flagSet() *flag.FlagSet {
	flags := flag.NewFlagSet("prober", flag.ContinueOnError)
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), "Usage: go run ./bench/prober --prober NAME=COMMAND [flags] SCENARIO...\n\nScenarios:\n")
		for _, s := range scenarios {
			fmt.Fprintf(flags.Output(), "  %-9s %s\n", s.name, s.summary)
		}
		fmt.Fprint(flags.Output(), "\nFlags:\n")
		flags.PrintDefaults()
	}
	flags.Func("prober", "`NAME=COMMAND` of a prober's own binary, split at spaces; repeat it to compare (the targets are the first one's)", o.addProber)
	flags.IntVar(&o.tenants, "tenants", 0, "tenants in outages and gardener (default 20), many (100), surge (200), overload (2000) and calm (10)")
	flags.IntVar(&o.nodes, "nodes", 50, "nodes, except in rest, surge and overload")
	flags.IntVar(&o.repeats, "repeats", 0, "cuts in outages and gardener (default 3), rounds of hard (3), restarts in calm (4)")
	flags.Func("cases", "comma-separated `names` of the cases of hard, surge or calm to run (default all)", func(s string) error {
		o.cases = strings.Split(s, ",")
		return nil
	})
	flags.Func("shapes", "comma-separated `TENANTSxNODES` for rest, the smallest first (default 1x100,1x1000,100x50)", func(s string) (err error) {
		o.shapes, err = parseShapes(s)
		return err
	})
	flags.DurationVar(&o.window, "window", 10*time.Minute+30*time.Second, "how long rest measures; it must span the rarest periodic work of every prober")
	flags.IntVar(&o.parallel, "parallel", 4, "labs that hard, rest and calm run side by side")
	flags.DurationVar(&o.patience, "patience", 2*time.Minute, "how long a cut lasts for a prober that does not act")
	flags.Uint64Var(&o.seed, "seed", 1, "seed of the moments at which faults strike")
	return flags
}

func (o *options) addProber(s string) error {
	p, err := parseProber(s)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(o.probers, func(other prober) bool { return other.name == p.name }) {
		return fmt.Errorf("the name %s is taken", p.name)
	}
	o.probers = append(o.probers, p)
	return nil
}

// moment returns a time within a cycle. It depends only on the seed and n, so the
// nth fault comes at the same moment for probers that are run apart.
func (o *options) moment(n int, cycle time.Duration) time.Duration {
	return time.Duration(rand.New(rand.NewPCG(o.seed, uint64(n))).Int64N(int64(cycle)))
}

// pick returns the cases with the given names, or all if none is given.
func pick[C fmt.Stringer](all []C, names []string) ([]C, error) {
	if len(names) == 0 {
		return all, nil
	}
	var picked []C
	for _, name := range names {
		i := slices.IndexFunc(all, func(c C) bool { return c.String() == name })
		if i < 0 {
			return nil, fmt.Errorf("--cases: %q is not one of %v", name, all)
		}
		picked = append(picked, all[i])
	}
	return picked, nil
}
