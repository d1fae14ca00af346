// Command sentinel measures the sentinel. Run it as root, after .ci/install-programs.
//
//	go run ./bench/sentinel [flags] [failover] [rest]
//
// failover powers real nodes off, one at a time, and then has their links lose packets. rest
// measures an agent and the writers in clusters in which nothing happens. Every figure comes
// from outside the sentinel: from the EndpointSlices, a client, and the kernel.
//
// Figures go to standard output as Markdown, and progress to standard error. The exit status
// is 1 if a target is missed, and 2 if a run fails.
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
		return rerunInNamespace(ctx)
	}
	if err := netns.SetUp(); err != nil {
		return err
	}
	var missed error
	err = workdir.With(ctx, func(dir *workdir.Dir) error {
		for _, name := range opts.scenarios {
			r, err := scenarios[name](ctx, dir, opts)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			missed = cmp.Or(r.Print(), missed)
		}
		return nil
	})
	return cmp.Or(err, missed)
}

func rerunInNamespace(ctx context.Context) error {
	if err := realnodes.Check(); err != nil {
		return err
	}
	return workdir.Rerun(ctx, func(ctx context.Context) (int, error) { return netns.RerunAsRoot(ctx) })
}
