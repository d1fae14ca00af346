package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
)

const (
	// Each workload has one pod of two containers, so no two containers share a model.
	clusterWorkloads  = 5000
	clusterContainers = 2 * clusterWorkloads
	clusterPatience   = 30 * time.Minute
)

// A setting is one way to run the recommender. All that the process does in an interval is
// charged to its pass.
type setting struct {
	name     string
	interval time.Duration
	passes   int
	args     []string
}

var (
	// Routine checkpoints have a pace of their own, whatever the size of the cluster.
	passAlone  = setting{"The pass, with the statuses that it changes", 20 * time.Second, 3, []string{"--checkpoint-qps=0.125"}}
	everything = setting{"A whole minute, with checkpoints at the default rate", time.Minute, 2, nil}
)

// runCluster measures the shipped binary against a real API server.
func runCluster(ctx context.Context, _ options) (r *report.Report, err error) {
	err = workdir.With(ctx, func(dir *workdir.Dir) (err error) {
		r, err = measureCluster(ctx, dir)
		return err
	})
	return r, err
}

func measureCluster(ctx context.Context, dir *workdir.Dir) (*report.Report, error) {
	binary, err := workdir.Build(ctx, "./cmd/holdfast")
	if err != nil {
		return nil, err
	}
	l, err := dir.Lab("recommender")
	if err != nil {
		return nil, err
	}
	defer l.Close()
	ctx, cancel := context.WithTimeout(ctx, clusterPatience)
	defer cancel()

	log.Printf("creating %d workloads", clusterWorkloads)
	cluster, err := populatedCluster(ctx, l)
	if err != nil {
		return nil, err
	}
	metrics, err := podmetrics.Start(ctx, cluster)
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(1, 1))
	metrics.Vary(podmetrics.Match{}, func() podmetrics.Usage {
		s := noisySample(random, time.Time{})
		return podmetrics.Usage{Millicores: s.CPU, Bytes: s.Memory}
	})

	r := &report.Report{
		Title:   fmt.Sprintf("The recommender in a cluster: %d containers of %d VPAs", clusterContainers, clusterWorkloads),
		Columns: []string{"Work", "CPU", "Statuses written", "Checkpoints written", "Peak memory, with the start"},
	}
	var costs []cost
	for _, s := range []setting{passAlone, everything} {
		c, err := s.measure(ctx, cluster, binary)
		if err != nil {
			return nil, err
		}
		costs = append(costs, c)
		r.AddRow(s.name, c.CPU.Round(time.Millisecond).String(), fmt.Sprintf("%.0f", c.counts[statusWrites]), fmt.Sprintf("%.0f", c.counts[checkpointWrites]), fmt.Sprintf("%d MiB", c.PeakRSS>>20))
	}
	r.AddTarget("The pass takes at most 1 s of CPU", report.MetIf(costs[0].CPU <= time.Second))
	r.AddTarget("The process takes at most 300 MiB", report.MetIf(max(costs[0].PeakRSS, costs[1].PeakRSS) <= 300<<20))
	return r, nil
}

// The series that the scenario reads.
const (
	passCount        = "pass_duration_seconds_count"
	sampleCount      = "samples_total"
	statusWrites     = `writes_total{kind="status"}`
	checkpointWrites = `writes_total{kind="checkpoint"}`
)

// A cost is what a replica has done and used.
type cost struct {
	usage.Usage
	counts map[string]float64
}

func costSoFar(ctx context.Context, replica *lab.Replica) (c cost, err error) {
	c.counts = map[string]float64{}
	for _, series := range []string{passCount, sampleCount, statusWrites, checkpointWrites} {
		if c.counts[series], err = replica.Metric(ctx, series); err != nil {
			return c, err
		}
	}
	c.Usage, err = usage.Of(replica.PID())
	return c, err
}

// measure returns the mean cost of a pass, once the first statuses are written.
func (s setting) measure(ctx context.Context, cluster *lab.Cluster, binary string) (cost, error) {
	// The default rate limit would put off writes until after the measurement.
	args := append([]string{"--leader-elect=false", "--kube-api-qps=1000", "--recommender-interval=" + s.interval.String()}, s.args...)
	replica, err := vpa.Start(ctx, cluster, binary, "recommender", args...)
	if err != nil {
		return cost{}, err
	}
	defer replica.Kill()

	log.Print("waiting for the first statuses")
	var start cost
	for last := (cost{}); ; last = start {
		lab.Sleep(ctx, 4*time.Second)
		if start, err = costSoFar(ctx, replica); err != nil {
			return cost{}, err
		}
		// A quiet moment is between two passes, so the measurement also ends between two.
		quiet := start.counts[sampleCount] == last.counts[sampleCount] && start.counts[statusWrites] == last.counts[statusWrites]
		if quiet && start.counts[sampleCount] >= clusterContainers {
			break
		}
	}
	log.Printf("measuring %d passes", s.passes)
	lab.Sleep(ctx, time.Duration(s.passes)*s.interval)
	end, err := costSoFar(ctx, replica)
	if err != nil {
		return cost{}, err
	}

	passes := end.counts[passCount] - start.counts[passCount]
	for series := range end.counts {
		end.counts[series] = (end.counts[series] - start.counts[series]) / passes
	}
	if end.counts[sampleCount] != clusterContainers {
		return cost{}, fmt.Errorf("%v passes took %v samples each, not %d", passes, end.counts[sampleCount], clusterContainers)
	}
	end.CPU = (end.CPU - start.CPU) / time.Duration(passes)
	return end, nil
}
