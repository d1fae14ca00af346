package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/rightsize"
)

type recommendFlags struct {
	historyFlags
	output  string
	prices  rightsize.Prices
	patches resultDirectory
}

func newRecommendCommand() *cobra.Command {
	f := recommendFlags{patches: resultDirectory{flag: "patches"}}
	cmd := &cobra.Command{
		Use:   "recommend {FILE | --prometheus URL}",
		Short: "Say which CPU and memory requests to change, from past usage",
		Long: `Sets what the recommender would say after the usage in a Prometheus or a CSV file beside
the present requests and limits, with the most at stake first. It changes nothing.
FILE may be gzipped, or - for standard input. It has the columns timestamp, workload,
cpu_cores and memory_bytes. JSON and YAML have the form of a VerticalPodAutoscaler's
status.recommendation.`,
		RunE: f.run,
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "table", "the `format`: table, csv, json or yaml")
	flags.Float64Var(&f.prices.Core, "cpu-price", 0, "the `price` of a core for an hour, in any currency")
	flags.Float64Var(&f.prices.GiB, "memory-price", 0, "the `price` of a GiB of memory for an hour")
	cmd.MarkFlagsRequiredTogether("cpu-price", "memory-price")
	flags.StringVar(&f.patches.path, f.patches.flag, "", "write patches for kubectl and Kustomize to this new `directory`; --present then defaults to cluster")
	return cmd
}

func (f *recommendFlags) validate() error {
	isPrice := func(x float64) bool { return x >= 0 && !math.IsInf(x, 0) }
	switch {
	case !slices.Contains([]string{"table", "csv", "json", "yaml"}, f.output):
		return fmt.Errorf("--output must be table, csv, json or yaml, not %q", f.output)
	case !isPrice(f.prices.Core) || !isPrice(f.prices.GiB):
		return errors.New("--cpu-price and --memory-price must be numbers that are not negative")
	case f.patches.path != "" && f.presentSource == fromNowhere:
		return errors.New("--patches needs the present requests and limits, which --present none leaves out")
	case f.patches.path != "":
		// Only the cluster has pod templates, LimitRanges and pod-level resources.
		f.presentSource = cmp.Or(f.presentSource, fromCluster)
	}
	return f.patches.check()
}

func (f *recommendFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.validate(); err != nil {
		return err
	}
	progress := newProgress(cmd.ErrOrStderr())
	defer progress.clear()
	source, err := f.open(cmd, args, progress)
	if err != nil {
		return err
	}
	var planner rightsize.Planner
	if planner.Present, err = f.readPresent(cmd.Context(), source, progress); err != nil {
		return err
	}
	err = eachWorkload(cmd.Context(), source, progress, func(entry history.Entry, containers []history.Series) error {
		planner.Add(entry, slices.DeleteFunc(containers, func(c history.Series) bool {
			if len(c.Samples) == 0 {
				progress.warn("%s has no usage", c.Name)
			}
			return len(c.Samples) == 0
		}))
		return nil
	})
	if err != nil {
		return err
	}
	plan := planner.Plan(f.prices)
	if len(plan.Figures()) == 0 {
		return errors.New("there is no usage to recommend from")
	}
	progress.clear()
	// Patches come first, since a reader such as head ends the process when it has enough.
	if err := f.writePatches(cmd.ErrOrStderr(), plan); err != nil {
		return err
	}
	f.warnOfGaps(plan, progress)
	return f.print(cmd.OutOrStdout(), plan)
}

func (f *recommendFlags) print(out io.Writer, plan *rightsize.Plan) error {
	switch f.output {
	case "table":
		return plan.WriteTable(out)
	case "csv":
		return plan.WriteCSV(out)
	}
	return printAs(out, f.output, advice.Status{Containers: plan.Figures()}.API().Recommendation)
}

// warnOfGaps says what the output has no place for.
func (f *recommendFlags) warnOfGaps(plan *rightsize.Plan, progress *progress) {
	hasNotes := f.output == "csv" || f.output == "table" && plan.Compares()
	if short := plan.ShortHistories(); len(short) > 0 && !hasNotes {
		const named = 5
		if len(short) > named {
			short = append(short[:named:named], fmt.Sprintf("and %d more, which -o csv lists", len(short)-named))
		}
		progress.warn("the history is too short to lower the requests of %s", strings.Join(short, ", "))
	}
	wanted := f.server != nil && f.output == "table" || f.prices != rightsize.Prices{}
	if wanted && !plan.Compares() && f.presentSource == "" {
		progress.warn("the present requests are not known, so nothing is compared with them; --present cluster reads them")
	}
}

func (f *recommendFlags) writePatches(out io.Writer, plan *rightsize.Plan) error {
	if f.patches.path == "" {
		return nil
	}
	files, patches, err := plan.Patches()
	if err != nil {
		return err
	}
	if err := f.patches.write(files); err != nil {
		return err
	}
	fmt.Fprintf(out, "Patches written to %s: %d\n", f.patches.path, patches)
	if f.presentSource == fromKubeStateMetrics {
		fmt.Fprintln(out, "kube-state-metrics does not show LimitRanges, pod-level resources, or which containers a webhook adds. Where you have those, use --present cluster.")
	}
	return nil
}
