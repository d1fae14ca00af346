// Command gateway measures `holdfast gateway` beside HAProxy, and beside Traefik if it is given.
//
//	go run ./bench/gateway
//	go run ./bench/gateway --holdfast bin/holdfast --rounds 3 --profiles profiles http2 'routes-*'
//
// It runs in a network namespace of its own, and needs h2load. holdfast and Traefik read the same objects from a real
// API server, each in its own namespace; HAProxy reads a file. All serve the same pods, and load goes to one at a
// time. A second holdfast, on a second cluster, has the many routes. Every figure comes from the kernel or a client.
//
// Figures go to standard output as Markdown, and progress to standard error. The exit status is 1 if a target is
// missed or a request to holdfast fails, and 2 if the run fails.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime/debug"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
)

func main() { report.Main(run) }

func run(ctx context.Context) error {
	opts, err := parseOptions(os.Args[1:])
	if err != nil {
		return err
	}
	if opts.holdfast == "" {
		log.Print("building holdfast")
		if opts.holdfast, err = workdir.Build(ctx, "./cmd/holdfast"); err != nil {
			return err
		}
	}
	if !netns.Inside() {
		return workdir.Rerun(ctx, netns.Rerun)
	}
	if err := netns.SetUp(); err != nil {
		return err
	}
	// The clients and pods are in this process, and its collections would show in every proxy's latency.
	debug.SetGCPercent(1000)

	t := newTable(opts)
	if err := workdir.With(ctx, func(dir *workdir.Dir) error { return fill(ctx, t, dir, opts) }); err != nil {
		if len(t.Rows) > 0 {
			fmt.Println(t.Markdown())
		}
		return err
	}
	return t.Print()
}

func fill(ctx context.Context, t *table, dir *workdir.Dir, opts options) error {
	l, err := dir.Lab("gateway")
	if err != nil {
		return err
	}
	defer l.Close()
	a, err := startTestbed(l, opts)
	if err != nil {
		return err
	}
	for _, r := range opts.rows {
		results, err := a.measure(ctx, r)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		t.add(r, results)
		if opts.profiles != "" && !r.noProfile {
			if err := a.saveProfiles(ctx, r); err != nil {
				return fmt.Errorf("profile %s: %w", r.name, err)
			}
		}
	}
	return nil
}
