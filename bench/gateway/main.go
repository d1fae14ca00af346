// Command gateway measures `holdfast gateway` beside Traefik and HAProxy.
//
//	go run ./bench/gateway --traefik "$(which traefik)" --haproxy "$(which haproxy)"
//
// It runs in a network namespace of its own, and needs wrk. holdfast and Traefik read the same objects from a real API
// server, each in its own namespace; HAProxy reads a file. All run from start to end and serve the same pods, and load
// goes to one at a time, in rounds whose order alternates, so that a drift in the machine falls on all alike. A second
// holdfast, on a second cluster, has the many routes. Every figure comes from the kernel or from a client.
//
// Figures go to standard output as Markdown, and progress to standard error. The exit status is 1 if a target is
// missed, and 2 if the run fails.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
)

type scenario struct {
	name string
	run  func(*testbed, context.Context) (*report.Report, error)
}

// Requests come first, so that the peak of memory is theirs.
var scenarios = []scenario{
	{"requests", (*testbed).measureRequests},
	{"passthrough", (*testbed).measurePassthrough},
	{"new-route", (*testbed).measureNewRoutes},
	{"churn", (*testbed).measureChurn},
}

func main() { report.Main(run) }

func run(ctx context.Context) error {
	opts, err := parseOptions(os.Args[1:])
	if err != nil {
		return err
	}

	if !netns.Inside() {
		// No module can be downloaded from inside.
		log.Print("building")
		for _, pkg := range []string{"./cmd/holdfast", "./cmd/holdfast-lab"} {
			if _, err := workdir.Build(ctx, pkg); err != nil {
				return err
			}
		}
		status, err := netns.Rerun(ctx)
		if status != 0 {
			os.Exit(status) // It has said why.
		}
		return err
	}
	if err := netns.SetUp(); err != nil {
		return err
	}
	if opts.holdfast == "" {
		if opts.holdfast, err = workdir.Build(ctx, "./cmd/holdfast"); err != nil {
			return err
		}
	}
	var missed bool
	err = workdir.With(ctx, func(dir *workdir.Dir) (err error) {
		missed, err = measure(ctx, dir, opts)
		return err
	})
	if err != nil || !missed {
		return err
	}
	return report.ErrMissed
}

func measure(ctx context.Context, dir *workdir.Dir, opts options) (missed bool, err error) {
	l, err := dir.Lab("gateway")
	if err != nil {
		return false, err
	}
	defer l.Close()
	a, err := startTestbed(ctx, l, opts)
	if err != nil {
		return false, err
	}
	for _, s := range scenarios {
		if !slices.Contains(opts.scenarios, s.name) {
			continue
		}
		log.Print("measuring ", s.name)
		r, err := s.run(a, ctx)
		if err != nil {
			return false, fmt.Errorf("%s: %w", s.name, err)
		}
		fmt.Println(r.Markdown())
		missed = missed || r.Missed()
	}
	return missed, nil
}
