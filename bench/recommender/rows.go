package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
)

// A shape is the size of a made-up CSV file with a row every five minutes.
type shape struct{ workloads, days int }

const rowsADay = 24 * 12

// runRows measures how reading and backtesting grow with the rows, in both directions
// that a file can grow.
func runRows(ctx context.Context, _ options) (*report.Report, error) {
	const repeats = 5
	// A model is cheaper until it is full, so even the short histories are much longer than that.
	shapes := []shape{{8, 60}, {80, 60}, {8, 600}}
	files := make([][]byte, len(shapes))
	for i, s := range shapes {
		var err error
		if files[i], err = s.csv(); err != nil {
			return nil, err
		}
	}
	// The shapes take turns, so that a drift in the machine falls on all alike.
	times := make([][]time.Duration, len(shapes))
	for range repeats {
		for i, file := range files {
			runtime.GC()
			spent, err := usage.During(os.Getpid(), func() error {
				_, err := backtestCSV(ctx, bytes.NewReader(file))
				runtime.GC() // Or a small file would never pay for its garbage.
				return err
			})
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], spent.CPU)
		}
	}

	r := &report.Report{
		Title:   fmt.Sprintf("Reading and backtesting a CSV file, median of %d", repeats),
		Columns: []string{"Workloads", "Days", "Rows", "CPU", "Ratio"},
	}
	for i, s := range shapes {
		spent := stats.Median(times[i])
		ratio := float64(spent) / float64(stats.Median(times[0]))
		r.AddRow(fmt.Sprint(s.workloads), fmt.Sprint(s.days), fmt.Sprint(s.workloads*s.days*rowsADay), fmt.Sprint(spent.Milliseconds(), " ms"), fmt.Sprintf("%.1f", ratio))
		if i > 0 {
			r.AddTarget(fmt.Sprintf("ten times the rows, as %d workloads of %d days, take at most twelve times as long", s.workloads, s.days), report.MetIf(ratio <= 12))
		}
	}
	return r, nil
}

func (s shape) csv() ([]byte, error) {
	var b bytes.Buffer
	w := history.NewCSVWriter(&b)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range s.workloads {
		name := fmt.Sprint("workload-", i)
		for row := range time.Duration(s.days * rowsADay) {
			if err := w.Write(name, madeUp(random, origin.Add(row*24*time.Hour/rowsADay))); err != nil {
				return nil, err
			}
		}
	}
	err := w.Flush()
	return b.Bytes(), err
}
