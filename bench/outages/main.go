// Command outages plays the scenarios of internal/lab/outage against real API servers: under
// stock Kubernetes, under holdfast-controller-manager with and without a route to the pods,
// under the prober, and under the sentinel.
//
//	go run ./bench/outages [flags] [SCENARIO...]
//
// Each run has a cluster of its own, in a network namespace that no packet can leave. The table
// goes to standard output as Markdown, and progress to standard error. The exit status is 1
// if holdfast gets an outage wrong, and 2 if a run fails.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

func main() { report.Main(benchmark) }

func benchmark(ctx context.Context) error {
	opts, err := parseOptions(os.Args[1:])
	if err != nil {
		return err
	}
	if !netns.Inside() {
		return rerunInNamespace(ctx, opts)
	}
	if err := netns.SetUp(); err != nil {
		return err
	}
	return workdir.With(ctx, func(dir *workdir.Dir) error {
		runs := opts.runs()
		playAll(ctx, dir, opts, runs)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		missed := table(opts, runs).Print()
		fmt.Println(summary(runs))
		return cmp.Or(failures(runs), missed)
	})
}

func rerunInNamespace(ctx context.Context, opts options) error {
	if !opts.realNodes {
		return workdir.Rerun(ctx, netns.Rerun)
	}
	if err := realnodes.Check(); err != nil {
		return err
	}
	return workdir.Rerun(ctx, func(ctx context.Context) (int, error) { return netns.RerunAsRoot(ctx) })
}
