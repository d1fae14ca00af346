package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	smallCluster = 10

	memoryTarget = 30 << 20
	cpuTarget    = 5 // millicores
	// trafficSlack is for longer addresses, and for where the window falls between two messages.
	trafficSlack = 1.1
)

// A cost is that of one process.
type cost struct {
	// peakRSS is over its whole life, and millicores over the window.
	peakRSS    int64
	millicores float64
}

// restFigures are those of one cluster.
type restFigures struct {
	nodes int
	// The measured agent has probed so many peers, and been probed by so many observers.
	peers, observers       int
	agent, leader, standby cost
	bytesPerMinute         float64
}

func runRest(ctx context.Context, dir *workdir.Dir, opts options) (*report.Report, error) {
	log.Print("building holdfast and its agent")
	writer, writerErr := workdir.Build(ctx, "./cmd/holdfast")
	agent, agentErr := workdir.Build(ctx, "./cmd/holdfast-sentinel-agent")
	if err := errors.Join(writerErr, agentErr); err != nil {
		return nil, err
	}
	var figures [3]restFigures
	for i, s := range []shape{{nodes: smallCluster}, {nodes: smallCluster, alone: true}, {nodes: opts.nodes}} {
		s.renewal = opts.renewal
		l, err := dir.Lab("rest")
		if err != nil {
			return nil, err
		}
		figures[i], err = measureRest(ctx, l, binaries{writer, agent}, s, opts)
		if l.Close(); err != nil {
			return nil, fmt.Errorf("%d nodes: %w", s.nodes, err)
		}
		log.Printf("the agent, with %d peers: %s, %.0f bytes a minute", figures[i].peers, figures[i].agent, figures[i].bytesPerMinute)
	}
	return restReport(figures[0], figures[1], figures[2], opts), nil
}

func measureRest(ctx context.Context, l *lab.Lab, programs binaries, s shape, opts options) (f restFigures, err error) {
	b, err := startLightTestbed(ctx, l, programs, s)
	if err != nil {
		return f, err
	}
	if err := lab.Wait(ctx, opts.settle); err != nil {
		return f, err
	}
	leader, standby, err := b.checkAtRest(ctx)
	if err != nil {
		return f, fmt.Errorf("before the window: %w", err)
	}

	log.Printf("measuring for %s", opts.window)
	costs := map[int]*cost{b.agent.PID(): &f.agent, leader.PID(): &f.leader, standby.PID(): &f.standby}
	before := map[int]usage.Usage{}
	for pid := range costs {
		if before[pid], err = usage.Of(pid); err != nil {
			return f, err
		}
	}
	start := time.Now()
	b.standIns.takeCounts()
	bytesBefore, beforeErr := b.agent.Traffic()
	waitErr := lab.Wait(ctx, opts.window)
	bytesAfter, afterErr := b.agent.Traffic()
	if err := errors.Join(beforeErr, waitErr, afterErr); err != nil {
		return f, err
	}
	took := time.Since(start)
	f.nodes, f.bytesPerMinute = s.nodes, float64(bytesAfter-bytesBefore)/took.Minutes()
	if f.peers, f.observers = b.standIns.takeCounts(); f.peers == 0 || f.observers == 0 {
		return f, fmt.Errorf("the agent has probed %d peers, and was probed by %d", f.peers, f.observers)
	}
	for pid, c := range costs {
		after, err := usage.Of(pid)
		if err != nil {
			return f, err
		}
		*c = cost{peakRSS: after.PeakRSS, millicores: 1000 * (after.CPU - before[pid].CPU).Seconds() / took.Seconds()}
	}
	if now, _, err := b.checkAtRest(ctx); err != nil || now != leader {
		return f, errors.Join(errors.New("the sentinel did not stay at rest, under one leader"), err)
	}
	return f, nil
}

func restReport(small, busiest, large restFigures, opts options) *report.Report {
	r := &report.Report{
		Title:   fmt.Sprintf("The sentinel at rest for %s, with a renewal of each lease every %s", opts.window, opts.renewal),
		Columns: []string{"Nodes", "An agent's peers, observers", "Its peak memory, CPU", "Its traffic a minute", "The leading writer", "A standby writer"},
	}
	for _, f := range []restFigures{small, large, busiest} {
		r.AddRow(fmt.Sprint(f.nodes), fmt.Sprintf("%d, %d", f.peers, f.observers), f.agent.String(), fmt.Sprintf("%.0f KiB", f.bytesPerMinute/(1<<10)), f.leader.String(), f.standby.String())
	}
	r.AddTarget(fmt.Sprintf("An agent has at most %d MiB resident", memoryTarget>>20), report.MetIf(max(small.agent.peakRSS, busiest.agent.peakRSS, large.agent.peakRSS) <= memoryTarget))
	r.AddTarget(fmt.Sprintf("It uses at most %d millicores", cpuTarget), report.MetIf(max(small.agent.millicores, busiest.agent.millicores, large.agent.millicores) <= cpuTarget))
	growth := large.bytesPerMinute / small.bytesPerMinute
	r.AddTarget(fmt.Sprintf("Its traffic does not grow with the cluster (%.2f times, of at most %g)", growth, trafficSlack), report.MetIf(growth <= trafficSlack))
	return r
}

func (c cost) String() string {
	return fmt.Sprintf("%.1f MiB, %.1f millicores", float64(c.peakRSS)/(1<<20), c.millicores)
}
