// Command prober measures how well probers protect tenants, and at what cost.
//
//	go build -o bin/holdfast ./cmd/holdfast
//	go run ./bench/prober --prober 'holdfast=bin/holdfast prober' \
//		--prober 'dependency-watchdog=/path/to/dwd prober' outages rest
//
// Each prober gets a look-alike Gardener seed and a relay of its own, and the same
// flags, config and permissions. Every figure comes from outside it: from Deployments,
// pods, Nodes, the relay and the kernel.
//
// Figures go to standard output as Markdown, and progress to standard error. The
// exit status is 1 if the first prober misses a target, and 2 if the run fails.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
)

// A bench is one invocation.
type bench struct {
	options
	dir *workdir.Dir
}

// A scenario is one kind of work, with its targets.
type scenario struct {
	name, summary string
	run           func(*bench, context.Context) (*report.Report, error)
}

var scenarios = []scenario{
	{"outages", "cuts at random moments, with the default config", (*bench).outages},
	{"gardener", "the same with Gardener's config", (*bench).gardener},
	{"many", "100 tenants cut off at once", (*bench).many},
	{"surge", "200 tenants cut off at once, in a host with a real controller manager", (*bench).surge},
	{"overload", "2,000 tenants cut off at once, whose dependents stop at once", (*bench).overload},
	{"hard", "a real controller manager to stop, with slow or stuck dependents or a killed leader", (*bench).hard},
	{"rest", "CPU, bytes and memory while nothing is wrong", (*bench).rest},
	{"calm", "disturbances that are no outage, in which nothing may be lowered", (*bench).calm},
}

func main() { report.Main(run) }

func run(ctx context.Context) error {
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if err != nil {
		return err
	}

	log.Print("building holdfast-lab")
	return workdir.With(ctx, func(dir *workdir.Dir) error { return (&bench{options: opts, dir: dir}).run(ctx) })
}

func (b *bench) run(ctx context.Context) (missed error) {
	for _, s := range b.scenarios {
		r, err := s.run(b, ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		missed = cmp.Or(r.Print(), missed)
	}
	return missed
}
