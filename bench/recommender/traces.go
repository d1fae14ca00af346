package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
)

var errNoTraces = errors.New("it needs --traces")

// eachSeries reads a CSV file as holdfast backtest does.
func eachSeries(ctx context.Context, csv io.Reader, visit func(history.Series) error) error {
	source, err := history.ReadCSV(csv, history.CSVOptions{})
	if err != nil {
		return err
	}
	for _, entry := range source {
		all, err := entry.Load(ctx)
		if err != nil {
			return err
		}
		for _, series := range all {
			if err := errors.Join(ctx.Err(), visit(series)); err != nil {
				return fmt.Errorf("%s: %w", series.Name, err)
			}
		}
	}
	return nil
}

func backtestCSV(ctx context.Context, csv io.Reader) (backtest.Summary, error) {
	var results []backtest.Result
	err := eachSeries(ctx, csv, func(s history.Series) error {
		r, err := backtest.Run(s.Samples, backtest.Hourly, backtest.DefaultStock)
		results = append(results, r)
		return err
	})
	return backtest.Summarize(results), err
}

func (o options) open(name string) (*os.File, error) {
	if o.traces == "" {
		return nil, errNoTraces
	}
	return os.Open(filepath.Join(o.traces, name))
}
