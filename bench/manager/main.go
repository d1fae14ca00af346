// Command manager measures what holdfast-controller-manager costs beside the stock
// kube-controller-manager.
//
//	go run ./bench/manager
//
// The two run at the same time and with the same flags, each on a cluster of its
// own, and change clusters between rounds. A shared machine's speed wanders by more
// than the target within minutes, so runs one after the other would measure that.
// A round is a start, a time to settle, a window at rest, and a rolling update of
// every pod. Every figure comes from outside the process: from the kernel, the API
// server's audit log, and the Deployments.
//
// Figures go to standard output as Markdown, and progress to standard error. The
// exit status is 1 if a target is missed, and 2 if the run fails.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
)

// A program is one of the two controller managers.
type program string

const (
	stock    program = "stock"
	holdfast program = "holdfast"
)

var programs = [...]program{stock, holdfast}

// The stock one is built alone. As part of holdfast-lab it would be charged for
// the memory that the API server's packages take.
var packages = map[program]string{
	stock:    "k8s.io/kubernetes/cmd/kube-controller-manager",
	holdfast: "./cmd/holdfast-controller-manager",
}

func main() { report.Main(run) }

func run(ctx context.Context) error {
	opts, err := parseOptions(os.Args[1:])
	if err != nil {
		return err
	}

	for p, path := range opts.binaries {
		if path == "" {
			log.Print("building ", packages[p])
			path, err = workdir.Build(ctx, packages[p])
		} else {
			path, err = filepath.Abs(path) // It runs in the cluster's directory.
		}
		if err != nil {
			return err
		}
		opts.binaries[p] = path
	}
	log.Print("building holdfast-lab")
	var samples []sample
	err = workdir.With(ctx, func(dir *workdir.Dir) (err error) {
		samples, err = measure(ctx, dir, opts)
		return err
	})
	if err != nil {
		return err
	}
	return cmp.Or(costReport(opts, samples).Print(), requestReport(opts, samples).Print())
}

func measure(ctx context.Context, dir *workdir.Dir, opts options) ([]sample, error) {
	l, err := dir.Lab("manager")
	if err != nil {
		return nil, err
	}
	defer l.Close()
	var testbeds [len(programs)]*testbed
	err = together(ctx, func(ctx context.Context, i int) (err error) {
		testbeds[i], err = startTestbed(ctx, l, fmt.Sprint("cluster-", i), opts)
		return err
	})
	if err != nil {
		return nil, err
	}

	var samples []sample
	for n := 1; n <= opts.rounds; n++ {
		log.Printf("round %d of %d", n, opts.rounds)
		round, err := runRound(ctx, testbeds, n)
		if err != nil {
			return nil, fmt.Errorf("round %d: %w", n, err)
		}
		samples = append(samples, round...)
		slices.Reverse(testbeds[:])
	}
	return samples, nil
}

// together calls f for each program's index at once.
func together(ctx context.Context, f func(ctx context.Context, i int) error) error {
	g, ctx := errgroup.WithContext(ctx)
	for i := range programs {
		g.Go(func() error { return f(ctx, i) })
	}
	return g.Wait()
}
