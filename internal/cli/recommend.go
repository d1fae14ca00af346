package cli

import (
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

type recommendFlags struct {
	historyFlags
	output outputFormat
}

func newRecommendCommand() *cobra.Command {
	var f recommendFlags
	cmd := &cobra.Command{
		Use:   "recommend {FILE | --prometheus URL}",
		Short: "Recommend CPU and memory requests from past usage, without a cluster",
		Long: `Prints what the recommender would say after the usage in a Prometheus or a CSV file.
FILE may be gzipped, or - for standard input. It has the columns timestamp, workload,
cpu_cores and memory_bytes. JSON and YAML have the form of a VerticalPodAutoscaler's
status.recommendation.`,
		RunE: f.run,
	}
	f.register(cmd)
	f.output.register(cmd.Flags())
	return cmd
}

func (f *recommendFlags) run(cmd *cobra.Command, args []string) error {
	progress := newProgress(cmd.ErrOrStderr())
	defer progress.clear()
	source, err := f.open(cmd, args, progress)
	if err != nil {
		return err
	}
	var status advice.Status
	err = eachWorkload(cmd.Context(), source, progress, func(containers []history.Series) error {
		for _, c := range containers {
			if len(c.Samples) == 0 {
				progress.warn("%s has no usage", c.Name)
			} else {
				status.Containers = append(status.Containers, recommend(c, len(containers)))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	all := status.API().Recommendation
	if all == nil {
		return errors.New("there is no usage to recommend from")
	}
	progress.clear()
	if f.output == tableFormat {
		return printRecommendations(cmd.OutOrStdout(), all)
	}
	return printAs(cmd.OutOrStdout(), f.output.String(), all)
}

// recommend sizes one of a pod's containers, which share the floor.
func recommend(c history.Series, inPod int) advice.Container {
	var model sizing.Model
	for _, sample := range c.Samples {
		model.Add(sample)
	}
	r, known := model.Recommend()
	r = r.AtLeast(sizing.Floor.Share(inPod))
	recommended := advice.Container{Name: c.Name}
	if known.CPU {
		recommended.CPU = advice.Figures{Lower: r.Lower.CPU, Target: r.Target.CPU, Upper: r.Upper.CPU, Uncapped: r.Target.CPU}
	}
	if known.Memory {
		recommended.Memory = advice.Figures{Lower: r.Lower.Memory, Target: r.Target.Memory, Upper: r.Upper.Memory, Uncapped: r.Target.Memory}
	}
	return recommended
}

// printRecommendations uses one unit for each column, and rounds memory up to it.
func printRecommendations(out io.Writer, all *vpav1.RecommendedPodResources) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKLOAD\tCPU\tLOWER\tUPPER\tMEMORY\tLOWER\tUPPER")
	for _, c := range all.ContainerRecommendations {
		fmt.Fprint(table, c.ContainerName)
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			for _, list := range []corev1.ResourceList{c.Target, c.LowerBound, c.UpperBound} {
				switch amount, known := list[name]; {
				case !known:
					fmt.Fprint(table, "\t-")
				case name == corev1.ResourceCPU:
					fmt.Fprintf(table, "\t%dm", amount.MilliValue())
				default:
					fmt.Fprintf(table, "\t%dMi", (amount.Value()+1<<20-1)>>20)
				}
			}
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}
