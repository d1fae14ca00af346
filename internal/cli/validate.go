package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/daemon/configfile"
	"github.com/holdfast-k8s/holdfast/internal/prober"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/weeder"
)

func newValidateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a prober or weeder config, and show how it is understood",
		Long: `Checks a config without a cluster, and exits with 1 if it has any problem. Its keys
say whether it is the prober's or the weeder's. An error keeps that part from starting.
With a warning it starts, and logs it. A FILE of - is standard input.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := readConfig(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			// A usable prober config with a stray key of the weeder's is still the prober's.
			cfg, problems := prober.ParseConfig(data)
			part, show := "prober", func(out io.Writer) error { return printProberConfig(out, cfg) }
			if len(cfg.Dependents) == 0 && weeder.IsConfig(data) {
				var cfg weeder.Config
				cfg, problems = weeder.ParseConfig(data)
				part, show = "weeder", func(out io.Writer) error { return printWeederConfig(out, cfg) }
			}

			for _, problem := range problems {
				severity := "warning"
				if problem.Fatal {
					severity = "error"
				}
				cmd.PrintErrf("%s: %s: %s\n", args[0], severity, problem)
			}
			switch {
			case len(problems) > 0 && problems[0].Fatal && problems[0].Field == "":
				return errors.New("neither the prober nor the weeder would start with this file")
			case problems.Fatal():
				return fmt.Errorf("the %s would not start with this config", part)
			case len(problems) > 0:
				return fmt.Errorf("the %s would start with this config, but not do all that it says", part)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The config is valid.\n\n")
			return show(cmd.OutOrStdout())
		},
	}
}

func readConfig(path string, stdin io.Reader) ([]byte, error) {
	if path == "-" {
		return configfile.ReadFrom(stdin, "standard input")
	}
	return configfile.Read(path)
}

func printWeederConfig(out io.Writer, cfg weeder.Config) error {
	fmt.Fprintf(out, "For %v after a Service has recovered, these pods are deleted if in CrashLoopBackOff.\n\n", cfg.Window)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SERVICE\tPODS")
	for _, service := range cfg.Services() {
		for _, selector := range cfg.Selectors[service] {
			fmt.Fprintf(table, "%s\t%s\n", service, cmp.Or(selector.String(), "all in its namespace"))
		}
	}
	return table.Flush()
}

func printProberConfig(out io.Writer, cfg prober.Config) error {
	partial := "never"
	if cfg.PartialTimeout > 0 {
		partial = "after " + cfg.PartialTimeout.String()
	}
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
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%v\t%v\t%t\n",
				way, step(d).Level, d, d.Kind.GroupVersion(), step(d).Delay, step(d).Timeout, d.Optional)
		}
	}
	list("down", func(d dependent.Dependent) dependent.Step { return d.Down })
	list("up", func(d dependent.Dependent) dependent.Step { return d.Up })
	if err := table.Flush(); err != nil {
		return err
	}

	for _, d := range cfg.Dependents {
		if d.Pause != nil {
			fmt.Fprintf(out, "\n%s is paused with %s%s.\n", d, d.Pause, place(d.Outside))
		}
		if d.LiftEvery > 0 {
			fmt.Fprintf(out, "The pause is lifted for %v in every %v.\n", dependent.LiftLength(d.LiftEvery, cfg.Grace)-d.Up.Delay, d.LiftEvery)
		}
	}

	var givingWay []string
	for _, d := range cfg.Dependents {
		if d.RestoreOnGiveWay {
			givingWay = append(givingWay, d.String())
		}
	}
	fmt.Fprintf(out, "\nGiving way restores %s.\n", cmp.Or(strings.Join(givingWay, ", "), "nothing"))
	return nil
}

func place(o *dependent.Outside) string {
	switch {
	case o == nil:
		return ""
	case o.Namespace == "":
		return ". It is cluster-scoped, and only for a tenant in " + o.TenantNamespace
	default:
		return fmt.Sprintf(". It is in %s, and only for a tenant in %s", o.Namespace, o.TenantNamespace)
	}
}
