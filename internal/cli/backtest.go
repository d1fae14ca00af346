package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
	"github.com/holdfast-k8s/holdfast/internal/recommender/scorecard"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

type backtestFlags struct {
	historyFlags
	output           outputFormat
	mode             backtest.Mode
	stock            backtest.StockOptions
	requests, report resultFile
}

func newBacktestCommand() *cobra.Command {
	f := backtestFlags{requests: resultFile{flag: "requests"}, report: resultFile{flag: "report"}}
	cmd := &cobra.Command{
		Use:   "backtest {FILE | --prometheus URL}",
		Short: "Replay past usage, and score holdfast's requests beside the stock VPA's",
		Long: `Replays the usage in a Prometheus or a CSV file to holdfast's model and to the Vertical
Pod Autoscaler's own. After 48 hours each sets a request, from earlier samples alone:
whenever the stock updater would with --update-mode, and else every hour. The scores say
how much of it went unused, and how often it was too low.
FILE is as for holdfast recommend. JSON and YAML have each workload's scores too.`,
		RunE: f.run,
	}
	f.register(cmd)
	flags, stock := cmd.Flags(), backtest.DefaultStock
	f.output.register(flags)
	flags.StringVar(&f.requests.path, f.requests.flag, "", "write holdfast's requests to this CSV `file`: each update with --update-mode, else each hour")
	flags.StringVar((*string)(&f.mode), "update-mode", "", "score the requests that pods get from the stock updater in this `mode`: Recreate or InPlaceOrRecreate")
	flags.StringVar(&f.report.path, f.report.flag, "", "write a page with plots of usage and requests to this HTML `file`")
	flags.Float64Var(&f.stock.Margin, "stock-margin", stock.Margin, "stock's --recommendation-margin-fraction")
	flags.Float64Var(&f.stock.CPUPercentile, "stock-cpu-percentile", stock.CPUPercentile, "stock's --target-cpu-percentile")
	flags.Float64Var(&f.stock.MemoryPercentile, "stock-memory-percentile", stock.MemoryPercentile, "stock's --target-memory-percentile")
	return cmd
}

func (f *backtestFlags) run(cmd *cobra.Command, args []string) error {
	if err := errors.Join(f.mode.Validate(), f.stock.Validate(), checkResultFiles(args, &f.requests, &f.report)); err != nil {
		return err
	}
	progress := newProgress(cmd.ErrOrStderr())
	defer progress.clear()
	source, err := f.open(cmd, args, progress)
	if err != nil {
		return err
	}
	var now present.Workloads
	if f.report.path != "" {
		if now, err = f.readPresent(cmd.Context(), source, progress); err != nil {
			return err
		}
	}

	// From here on, an interrupt has files to remove.
	ctx, stop := daemon.UntilSignal(cmd.Context())
	defer stop()
	card := scorecard.Card{Stock: f.stock, Plots: f.report.path != ""}
	defer f.requests.discard()
	defer f.report.discard()
	if err := errors.Join(f.requests.create(), f.report.create()); err != nil {
		return err
	}
	if err := f.replay(ctx, source, now, &card, &f.requests, progress); err != nil {
		return err
	}
	data := card.Data()
	if err := reportSkipped(data, progress); err != nil {
		return err
	}
	if card.Plots {
		if err := card.WritePage(&f.report); err != nil {
			return err
		}
	}
	if err := errors.Join(f.requests.commit(), f.report.commit()); err != nil {
		return err
	}
	progress.clear()
	if f.output == tableFormat {
		return data.WriteTable(cmd.OutOrStdout())
	}
	return printAs(cmd.OutOrStdout(), f.output.String(), data)
}

func (f *backtestFlags) replay(ctx context.Context, source history.Source, now present.Workloads, card *scorecard.Card, requests io.Writer, progress *progress) error {
	rows := history.NewCSVWriter(requests)
	err := eachWorkload(ctx, source, progress, func(entry history.Entry, containers []history.Series) error {
		for _, c := range containers {
			result, err := backtest.Run(c.Samples, f.mode, f.stock)
			if errors.Is(err, backtest.ErrTooShort) {
				card.Skip(c.Name, err)
				continue
			} else if err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
			_, container := now.Find(entry, c)
			card.Add(c.Name, c.Samples, result, container.Requests())
			for _, r := range result.Holdfast.Requests {
				if err := rows.Write(c.Name, sizing.Sample{At: r.At, CPU: r.CPU, Memory: r.Memory}); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return rows.Flush()
}

// reportSkipped warns of workloads without a score, and fails if all are.
func reportSkipped(data scorecard.Data, progress *progress) error {
	if len(data.Workloads) == 0 {
		return fmt.Errorf("no workload can be scored: %w", backtest.ErrTooShort)
	}
	const named = 5
	for _, s := range data.Skipped[:min(len(data.Skipped), named)] {
		progress.warn("%s is not scored: %s", s.Name, s.Reason)
	}
	if more := len(data.Skipped) - named; more > 0 {
		progress.warn("nor are %d more, which -o json lists", more)
	}
	return nil
}
