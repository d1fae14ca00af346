package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const (
	failoverTarget = 5 * time.Second
	lossPercent    = 5
	// maxPause is the longest wait before a power cut.
	maxPause = 3 * time.Second
	// patience bounds a start, and each power cut with its reboot.
	patience = 5 * time.Minute
)

// A powerCut has the times from the loss of power.
type powerCut struct {
	// endpoint is until the EndpointSlices had the node's pod as not ready.
	endpoint time.Duration
	// requests is until the last request that failed was sent.
	requests time.Duration
}

// failoverFigures are those of one run on real nodes.
type failoverFigures struct {
	stock, sentinel []powerCut
	// Live endpoints that were removed, with the sentinel installed.
	removedInCuts, removedInLoss int
}

// A realTestbed is a kubeadm cluster with a pod of a Service on each worker.
type realTestbed struct {
	*realnodes.Kubeadm
	service *web.Service
	client  *client
	// sentinel is nil until it is installed.
	sentinel *realnodes.Sentinel
}

func runFailover(ctx context.Context, dir *workdir.Dir, opts options) (*report.Report, error) {
	l, err := dir.Lab("failover")
	if err != nil {
		return nil, err
	}
	defer l.Close()
	figures, err := measureFailover(ctx, l, opts)
	if err != nil {
		return nil, err
	}
	return figures.report(opts), nil
}

// measureFailover measures stock first, and then the same cluster with the sentinel.
func measureFailover(ctx context.Context, l *lab.Lab, opts options) (f failoverFigures, err error) {
	log.Print("building a release and the nodes' images")
	if _, err := realnodes.BuildRelease(ctx, l); err != nil {
		return f, err
	}
	b, err := startRealTestbed(ctx, l, opts.workers)
	if err != nil {
		return f, err
	}
	if f.stock, err = b.cutPower(ctx, "stock", opts.stockCuts); err != nil {
		return f, err
	}

	log.Print("installing the chart")
	installing, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if b.sentinel, err = b.InstallSentinel(installing); err != nil {
		return f, err
	}
	before := len(b.service.Removals())
	if f.sentinel, err = b.cutPower(ctx, "sentinel", opts.cuts); err != nil {
		return f, err
	}
	f.removedInCuts = len(b.service.Removals()) - before - len(f.sentinel)
	f.removedInLoss, err = b.losePackets(ctx, opts.loss)
	return f, err
}

func startRealTestbed(ctx context.Context, l *lab.Lab, workers int) (b *realTestbed, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	log.Printf("starting a cluster of %d real workers", workers)
	b = &realTestbed{}
	if b.Kubeadm, err = realnodes.StartKubeadm(ctx, l, "failover", lab.ControllerManagerOptions{}, lab.NodeOptions{Count: workers, Zones: []string{"a", "b", "c"}}); err != nil {
		return nil, err
	}
	if b.service, err = web.Deploy(ctx, b.Cluster, b.Nodes, workers); err != nil {
		return nil, err
	}
	b.client, err = startClient(ctx, b.Kubeadm)
	return b, err
}

func (b *realTestbed) cutPower(ctx context.Context, setup string, count int) (cuts []powerCut, err error) {
	for i := range count {
		candidates := b.Nodes.Names()
		if b.sentinel != nil {
			if candidates, err = b.sentinel.WithoutLeader(ctx); err != nil {
				return nil, err
			}
		}
		node := candidates[i%len(candidates)]
		cut, err := b.cutAndReboot(ctx, node)
		if err != nil {
			return nil, fmt.Errorf("%s, power cut %d, of %s: %w", setup, i+1, node, err)
		}
		log.Printf("%s, %d of %d: %s: endpoint %s, requests %s", setup, i+1, count, node, seconds(cut.endpoint), seconds(cut.requests))
		cuts = append(cuts, cut)
	}
	return cuts, nil
}

func (b *realTestbed) cutAndReboot(ctx context.Context, node string) (cut powerCut, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// Otherwise each cut would come at the same point between two probes.
	if err := lab.Wait(ctx, rand.N(maxPause)); err != nil {
		return cut, err
	}
	start := time.Now()
	if err := b.Nodes.Kill(node); err != nil {
		return cut, err
	}
	err = lab.Await(ctx, "the endpoint to go", func(context.Context) error {
		var gone bool
		if cut.endpoint, gone = b.service.RemovedAfter(node, start); !gone {
			return fmt.Errorf("the endpoints are %q", b.service.Endpoints())
		}
		return nil
	})
	if err != nil {
		return cut, err
	}
	lastFailure, err := b.client.awaitCalm(ctx)
	if err != nil {
		return cut, err
	}
	if cut.requests = lastFailure.Sub(start); cut.requests < 0 {
		return cut, errNoFailure
	}
	if err := b.Nodes.Reboot(node); err != nil {
		return cut, err
	}
	return cut, lab.Await(ctx, node+" to be back", b.checkWhole)
}

func (b *realTestbed) checkWhole(ctx context.Context) error {
	if ready := len(b.service.Endpoints()); ready != len(b.Nodes.Names()) {
		return fmt.Errorf("%d endpoints are ready", ready)
	}
	if b.sentinel == nil {
		return nil
	}
	return b.sentinel.Check(ctx)
}

// losePackets returns how many endpoints were removed meanwhile.
func (b *realTestbed) losePackets(ctx context.Context, length time.Duration) (int, error) {
	log.Printf("losing %d%% of packets for %s", lossPercent, length)
	before := len(b.service.Removals())
	if err := b.Nodes.LosePackets(lossPercent, b.Nodes.Names()...); err != nil {
		return 0, err
	}
	if err := lab.Wait(ctx, length); err != nil {
		return 0, err
	}
	removed := len(b.service.Removals()) - before
	if err := b.Nodes.Heal(b.Nodes.Names()...); err != nil {
		return 0, err
	}
	// A sentinel that has stopped working removes none either.
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return removed, lab.Await(ctx, "the sentinel after the loss", b.checkWhole)
}

func (f failoverFigures) report(opts options) *report.Report {
	r := &report.Report{
		Title:   fmt.Sprintf("One of %d real workers loses power", opts.workers),
		Columns: []string{"Setup", "Power cuts", "Time until", "Median", "99th percentile", "Maximum"},
	}
	addRows := func(setup string, cuts []powerCut) (endpoints []time.Duration) {
		var requests []time.Duration
		for _, cut := range cuts {
			endpoints, requests = append(endpoints, cut.endpoint), append(requests, cut.requests)
		}
		for i, times := range [][]time.Duration{endpoints, requests} {
			if len(times) > 0 {
				until := []string{"its endpoint is gone", "requests stop failing"}[i]
				r.AddRow(setup, fmt.Sprint(len(times)), until, seconds(stats.Median(times)), seconds(stats.Percentile(times, 99)), seconds(slices.Max(times)))
			}
		}
		return endpoints
	}
	addRows("Stock", f.stock)
	endpoints := addRows("Sentinel", f.sentinel)
	r.AddTarget(fmt.Sprintf("The endpoint is gone within %s at the 99th percentile", failoverTarget), report.MetIf(stats.Percentile(endpoints, 99) <= failoverTarget))
	r.AddTarget(fmt.Sprintf("No live endpoint is removed in the power cuts and reboots (%d were)", f.removedInCuts), report.MetIf(f.removedInCuts == 0))
	r.AddTarget(fmt.Sprintf("None is removed while each worker's link loses %d%% of packets each way for %s (%d were)", lossPercent, opts.loss, f.removedInLoss), report.MetIf(f.removedInLoss == 0))
	return r
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }
