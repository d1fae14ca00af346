package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The sizes that the targets are stated for.
const (
	targetRoutes = 5000
	connections  = 64
	replyBytes   = 1024
	changeEvery  = time.Second / 5
)

// options are the command line.
type options struct {
	holdfast, traefik, haproxy, wrk string

	scenarios               []string
	routes, rounds, samples int
	turn, churn, patience   time.Duration
}

func parseOptions(args []string) (options, error) {
	var (
		o   options
		all []string
	)
	for _, s := range scenarios {
		all = append(all, s.name)
	}
	flags := flag.NewFlagSet("gateway", flag.ContinueOnError)
	flags.StringVar(&o.holdfast, "holdfast", "", "`path` of holdfast (default: built from the module)")
	flags.StringVar(&o.traefik, "traefik", "", "`path` of Traefik 3; without it, targets that need it are not judged")
	flags.StringVar(&o.haproxy, "haproxy", "", "`path` of HAProxy; likewise")
	flags.StringVar(&o.wrk, "wrk", "wrk", "`path` of wrk")
	chosen := flags.String("scenarios", strings.Join(all, ","), "what to measure")
	flags.IntVar(&o.routes, "routes", targetRoutes, "routes of the second holdfast; 0 leaves it out")
	flags.IntVar(&o.rounds, "rounds", 7, "turns of each proxy under each kind of load")
	flags.IntVar(&o.samples, "samples", 15, "new routes to time for each proxy")
	flags.DurationVar(&o.turn, "turn", 3*time.Second, "length of a turn, in whole seconds")
	flags.DurationVar(&o.churn, "churn", 20*time.Second, "how long routes and endpoints keep changing, in whole seconds")
	flags.DurationVar(&o.patience, "patience", 5*time.Minute, "how long a start or a change may take")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.scenarios = strings.Split(*chosen, ",")

	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0))
	case slices.ContainsFunc(o.scenarios, func(name string) bool { return !slices.Contains(all, name) }):
		return o, fmt.Errorf("--scenarios must be among %s", strings.Join(all, ", "))
	case min(o.rounds, o.samples) <= 0 || o.routes < 0 || o.patience <= 0:
		return o, errors.New("--rounds, --samples and --patience must be positive, and --routes not negative")
	case min(o.turn, o.churn) <= 0 || o.turn%time.Second != 0 || o.churn%time.Second != 0:
		return o, errors.New("--turn and --churn must be whole seconds, as wrk takes no less")
	}
	return o, nil
}
