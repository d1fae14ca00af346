// Command manager measures what holdfast-controller-manager costs beside the stock
// kube-controller-manager.
//
//	go run ./bench/manager
//
// The two take turns on one cluster, with the same flags, in the order stock,
// holdfast, holdfast, stock, so that a steady drift in the machine or in etcd
// falls on both alike. A turn is a start, a time to settle, a window at rest, and
// a rolling update of every pod. Every figure comes from outside the process: from
// the kernel, the API server's audit log, and the Deployments.
//
// Figures go to standard output as Markdown, and progress to standard error. The
// exit status is 1 if a target is missed, and 2 if the run fails.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
)

// A program is one of the two controller managers.
type program string

const (
	stock    program = "stock"
	holdfast program = "holdfast"
)

// The stock one is built alone. As part of holdfast-lab it would be charged for
// the memory that the API server's packages take.
var packages = map[program]string{
	stock:    "k8s.io/kubernetes/cmd/kube-controller-manager",
	holdfast: "./cmd/holdfast-controller-manager",
}

func main() { report.Main(run) }

func run() error {
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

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
	dir, err := workdir.New(ctx)
	if err != nil {
		return err
	}
	turns, err := measure(ctx, dir, opts)
	if err != nil {
		return fmt.Errorf("%w\nthe logs are kept in %s", err, dir.Path)
	}

	costs, requests := costReport(opts, turns), requestReport(opts, turns)
	fmt.Println(costs.Markdown())
	fmt.Println(requests.Markdown())
	if err := os.RemoveAll(dir.Path); err != nil {
		return err
	}
	if costs.Missed() || requests.Missed() {
		return report.ErrMissed
	}
	return nil
}

func measure(ctx context.Context, dir *workdir.Dir, opts options) ([]turn, error) {
	l, err := dir.Lab("manager")
	if err != nil {
		return nil, err
	}
	defer l.Close()
	a, err := openArena(ctx, l, opts)
	if err != nil {
		return nil, err
	}

	var turns []turn
	for i, p := range order(opts.turns) {
		log.Printf("turn %d of %d: %s", i+1, 2*opts.turns, p)
		t, err := a.takeTurn(ctx, p, i+1)
		if err != nil {
			return nil, fmt.Errorf("turn %d, of %s: %w", i+1, p, err)
		}
		turns = append(turns, t)
	}
	return turns, nil
}

// order gives each program n turns. For an even n, their mean positions are the same.
func order(n int) []program {
	cycle := [...]program{stock, holdfast, holdfast, stock}
	programs := make([]program, 2*n)
	for i := range programs {
		programs[i] = cycle[i%len(cycle)]
	}
	return programs
}
