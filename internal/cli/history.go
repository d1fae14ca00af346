package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
)

// defaultHistory has two whole runs of a weekly job, even while the third is under way.
const defaultHistory = 15 * 24 * time.Hour

// historyFlags say where recommend and backtest get their usage, and the present requests.
type historyFlags struct {
	presentFlags
	prometheus history.PrometheusOptions
	namespaces []string
	period     model.Duration
	until      time.Time
	workloads  []string
	zone       string

	// server is set once it has been surveyed.
	server *history.Prometheus
}

func (f *historyFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.prometheus.AddFlags(flags)
	f.period = model.Duration(defaultHistory)
	flags.Var(&f.period, "history", "how much to read from Prometheus")
	flags.TimeVar(&f.until, "until", time.Time{}, []string{time.RFC3339}, "the end of what is read from Prometheus, in RFC 3339 (default now)")
	flags.StringSliceVarP(&f.namespaces, "namespace", "n", nil, "the `namespaces` to read from Prometheus (default all)")
	flags.StringArrayVar(&f.workloads, "workload", nil, "only the workload of this `name`; may be repeated")
	flags.StringVar(&f.zone, "time-zone", "", "the `zone` of those times in FILE that name none, as in UTC or Europe/Berlin")
	f.presentFlags.register(cmd)
	cmd.Args = f.checkArgs
}

func (f *historyFlags) checkArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) > 1:
		return fmt.Errorf("give one file, not %d", len(args))
	case (len(args) == 1) == (f.prometheus.URL != ""):
		return errors.New("give either a CSV file, or - for standard input, or --prometheus URL")
	case f.period <= 0:
		return errors.New("--history must be positive")
	}
	for _, name := range []string{"history", "until", "namespace", "prometheus-selector", "prometheus-step"} {
		if len(args) == 1 && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s is for --prometheus, not for a file", name)
		}
	}
	if f.until.IsZero() {
		f.until = time.Now()
	}
	return f.checkPresent(f.prometheus.URL != "")
}

func (f *historyFlags) since() time.Time { return f.until.Add(-time.Duration(f.period)) }

// open returns the workloads that the flags and arguments ask for, at least one.
func (f *historyFlags) open(cmd *cobra.Command, args []string, progress *progress) (source history.Source, err error) {
	if len(args) == 1 {
		source, err = f.readFile(cmd, args[0], progress)
	} else {
		source, err = f.survey(cmd.Context(), progress)
	}
	if err != nil || len(f.workloads) == 0 {
		return source, err
	}
	for _, name := range f.workloads {
		if !slices.ContainsFunc(source, func(e history.Entry) bool { return e.Workload == name }) {
			if len(args) == 0 {
				return nil, fmt.Errorf("no workload is named %q; give the name alone, without its namespace or kind", name)
			}
			return nil, fmt.Errorf("no workload is named %q; the first is %q", name, source[0].Workload)
		}
	}
	return slices.DeleteFunc(source, func(e history.Entry) bool { return !slices.Contains(f.workloads, e.Workload) }), nil
}

func (f *historyFlags) readFile(cmd *cobra.Command, path string, progress *progress) (history.Source, error) {
	options := history.CSVOptions{Progress: func(rows int) { progress.show("Read %d rows", rows) }}
	if f.zone != "" {
		var err error
		if options.Zone, err = time.LoadLocation(f.zone); err != nil {
			return nil, fmt.Errorf("--time-zone: %w", err)
		}
	}
	var in io.Reader
	if path == "-" {
		in, path = cmd.InOrStdin(), "standard input"
	} else {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	source, err := history.ReadCSV(in, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return source, nil
}

func (f *historyFlags) survey(ctx context.Context, progress *progress) (history.Source, error) {
	f.prometheus.Warn = func(warning string) { progress.warn("Prometheus says %s", warning) }
	queries := 0
	f.prometheus.Progress = func() {
		queries++
		progress.detail(fmt.Sprintf("query %d", queries))
	}
	progress.show("Finding workloads")
	var err error
	if f.server, err = history.NewPrometheus(f.prometheus); err != nil {
		return nil, err
	}
	return f.server.Survey(ctx, history.Selection{Namespaces: f.namespaces, Workloads: f.workloads, From: f.since(), To: f.until})
}

// eachWorkload calls do with the containers of one workload after another.
func eachWorkload(ctx context.Context, source history.Source, progress *progress, do func(history.Entry, []history.Series) error) error {
	for i, entry := range source {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		progress.show("Workload %d of %d", i+1, len(source))
		containers, err := entry.Load(ctx)
		if err != nil {
			return err
		}
		if err := do(entry, containers); err != nil {
			return err
		}
	}
	return nil
}
