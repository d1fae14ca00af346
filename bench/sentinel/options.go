package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
)

var scenarios = map[string]func(context.Context, *workdir.Dir, options) (*report.Report, error){
	"failover": runFailover,
	"rest":     runRest,
}

// options are the command line.
type options struct {
	scenarios []string

	workers, cuts, stockCuts int
	loss                     time.Duration

	nodes                   int
	renewal, settle, window time.Duration
}

func parseOptions(args []string) (o options, err error) {
	flags := flag.NewFlagSet("sentinel", flag.ContinueOnError)
	flags.IntVar(&o.workers, "workers", 6, "failover: real workers")
	flags.IntVar(&o.cuts, "cuts", 100, "failover: power cuts with the sentinel")
	flags.IntVar(&o.stockCuts, "stock-cuts", 3, "failover: power cuts before it is installed")
	flags.DurationVar(&o.loss, "loss", 5*time.Minute, "failover: how long packets are lost")
	flags.IntVar(&o.nodes, "nodes", 5000, fmt.Sprintf("rest: nodes of the large cluster; the small one has %d", smallCluster))
	flags.DurationVar(&o.renewal, "renewal", 10*time.Second, "rest: how often each node renews its lease; a longer one spares the API server and the writers")
	flags.DurationVar(&o.settle, "settle", 30*time.Second, "rest: how long all agents are connected before the window")
	flags.DurationVar(&o.window, "window", 2*time.Minute, "rest: how long CPU and traffic are measured")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	known := slices.Sorted(maps.Keys(scenarios))
	if o.scenarios = flags.Args(); len(o.scenarios) == 0 {
		o.scenarios = known
	}
	for _, name := range o.scenarios {
		if scenarios[name] == nil {
			return o, fmt.Errorf("%q is not one of the scenarios %q; flags go before them", name, known)
		}
	}
	switch {
	case o.workers < 3 || o.nodes < smallCluster:
		return o, fmt.Errorf("--workers must be at least 3, and --nodes at least %d", smallCluster)
	case o.cuts <= 0 || min(o.loss, o.window) <= 0:
		return o, errors.New("--cuts, --loss and --window must be positive")
	case o.renewal < time.Second:
		return o, errors.New("--renewal must be at least 1s")
	case o.stockCuts < 0 || o.settle < 0:
		return o, errors.New("--stock-cuts and --settle must not be negative")
	}
	return o, nil
}
