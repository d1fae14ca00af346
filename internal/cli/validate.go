package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober"
)

func newValidateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a prober config, and show how it is understood",
		Long: `Checks a prober config without a cluster, and exits with 1 if it has any problem.
An error keeps the prober from starting. With a warning it starts, and logs it.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, problems, err := prober.LoadConfig(args[0])
			if err != nil {
				return err
			}
			for _, problem := range problems {
				severity := "warning"
				if problem.Fatal {
					severity = "error"
				}
				cmd.PrintErrf("%s: %s: %s\n", args[0], severity, problem)
			}
			switch {
			case problems.Fatal():
				return errors.New("the prober would not start with this config")
			case len(problems) > 0:
				return errors.New("the prober would start with this config, but not do all that it says")
			}
			return printConfig(cmd.OutOrStdout(), cfg)
		},
	}
}

func printConfig(out io.Writer, cfg prober.Config) error {
	partial := "never"
	if cfg.PartialTimeout > 0 {
		partial = "after " + cfg.PartialTimeout.String()
	}
	fmt.Fprintf(out, "The config is valid.\n\n")
	fmt.Fprintf(out, "A meltdown is %.4g%% of the nodes late, with a grace of %v. A partial hold gives way %s.\n",
		100*cfg.FailureFraction, cfg.Grace, partial)
	fmt.Fprintf(out, "Looks start after %v, are at most %v apart plus %.4g%%, and time out after %v.\n",
		cfg.InitialDelay, cfg.Interval, 100*cfg.Jitter, cfg.Timeout)
	fmt.Fprintf(out, "Gardener tenants are read with the Secret %q.\n\n", cfg.SecretName)

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WAY\tLEVEL\tDEPENDENT\tAPI\tDELAY\tTIMEOUT\tOPTIONAL")
	list := func(way string, step func(dependent.Dependent) dependent.Step) {
		byLevel := func(a, b dependent.Dependent) int { return cmp.Compare(step(a).Level, step(b).Level) }
		for _, d := range slices.SortedStableFunc(slices.Values(cfg.Dependents), byLevel) {
			fmt.Fprintf(table, "%s\t%d\t%s/%s\t%s\t%v\t%v\t%t\n",
				way, step(d).Level, d.Kind.Kind, d.Name, d.Kind.GroupVersion(), step(d).Delay, step(d).Timeout, d.Optional)
		}
	}
	list("down", func(d dependent.Dependent) dependent.Step { return d.Down })
	list("up", func(d dependent.Dependent) dependent.Step { return d.Up })
	return table.Flush()
}
