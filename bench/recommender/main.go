// Command recommender scores holdfast's sizing model beside the stock VPA's on real
// usage, and measures what it costs.
//
//	go run ./bench/recommender --traces DIR [SCENARIO...]
//
// Without a scenario it runs them all. Figures go to standard output as Markdown, and
// progress to standard error. The exit status is 1 if a target is missed, and 2 if the
// run fails.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
)

// options are the command line.
type options struct {
	traces string // a directory; empty if none was given
}

type scenario struct {
	name string
	run  func(context.Context, options) (*report.Report, error)
}

var scenarios = []scenario{
	{"models", runModels},
	{"scores", runScores},
	{"upstream", runUpstream},
	{"rows", runRows},
	{"cluster", runCluster},
}

func main() { report.Main(run) }

func run(ctx context.Context) error {
	opts, chosen, err := parse(os.Args[1:])
	if err != nil {
		return err
	}

	var missed error
	for _, s := range chosen {
		log.Print("running ", s.name)
		r, err := s.run(ctx, opts)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		missed = cmp.Or(r.Print(), missed)
	}
	return missed
}

func parse(args []string) (opts options, chosen []scenario, err error) {
	flags := flag.NewFlagSet("recommender", flag.ContinueOnError)
	flags.StringVar(&opts.traces, "traces", "", "`directory` with usage traces (*.csv.gz) and upstream-final.csv")
	if err := flags.Parse(args); err != nil {
		return opts, nil, err
	}
	if flags.NArg() == 0 {
		return opts, scenarios, nil
	}
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	for _, name := range flags.Args() {
		i := slices.Index(names, name)
		if i < 0 {
			return opts, nil, fmt.Errorf("no scenario is named %q; there are %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, scenarios[i])
	}
	return opts, chosen, nil
}
