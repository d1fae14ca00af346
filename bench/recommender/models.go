package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// origin is when made-up usage starts.
var origin = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// runModels measures the model's own part of a pass: a sample and a recommendation for
// each container. The memory is that of the whole process, so it is only right when
// this scenario runs first.
func runModels(ctx context.Context, _ options) (*report.Report, error) {
	const (
		count    = 10_000
		distinct = 100
		past     = 9 * 24 * time.Hour // More than a model keeps.
		passes   = 61                 // In the first and the last, every model closes an hour.
	)
	random := rand.New(rand.NewPCG(1, 1))
	models := make([]sizing.Model, count)
	for i := range models {
		if i >= distinct {
			models[i] = models[i%distinct]
			continue
		}
		for at := origin; at.Before(origin.Add(past)); at = at.Add(time.Minute) {
			models[i].Add(madeUp(random, at))
		}
	}

	var total, slowest time.Duration
	for pass := range time.Duration(passes) {
		spent, err := usage.During(os.Getpid(), func() error {
			for i := range models {
				models[i].Add(madeUp(random, origin.Add(past+pass*time.Minute)))
				if r, _ := models[i].Recommend(); r.Target.CPU <= 0 || r.Target.Memory <= 0 {
					return fmt.Errorf("model %d recommends %+v", i, r)
				}
			}
			return ctx.Err()
		})
		if err != nil {
			return nil, err
		}
		total, slowest = total+spent.CPU, max(slowest, spent.CPU)
	}
	u, err := usage.Of(os.Getpid())
	if err != nil {
		return nil, err
	}

	r := &report.Report{
		Title:   fmt.Sprintf("The models of %d containers, with full histories", count),
		Columns: []string{"CPU of the mean pass", "CPU of the slowest pass", "Peak memory"},
	}
	r.AddRow(fmt.Sprint((total/passes).Milliseconds(), " ms"), fmt.Sprint(slowest.Milliseconds(), " ms"), fmt.Sprint(u.PeakRSS>>20, " MiB"))
	r.AddTarget("a pass takes at most 1 s of CPU", report.MetIf(slowest <= time.Second))
	r.AddTarget("memory is at most 300 MiB", report.MetIf(u.PeakRSS <= 300<<20))
	return r, nil
}

// madeUp returns usage that spreads over many of a model's levels, which is its slow case.
func madeUp(random *rand.Rand, at time.Time) sizing.Sample {
	return sizing.Sample{At: at, CPU: 10 + random.Int64N(1+random.Int64N(8000)), Memory: 200<<20 + random.Int64N(4<<30)}
}
