package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
)

// overrideFlags are the flags that hold and release share.
type overrideFlags struct {
	adminFlags
	all     bool
	dryRun  dryRunFlag
	timeout time.Duration
}

// dryRunFlag is a boolean that also takes kubectl's values. Every dry run asks
// the host.
type dryRunFlag bool

func (d *dryRunFlag) String() string { return fmt.Sprint(bool(*d)) }
func (*dryRunFlag) Type() string     { return "bool" }

func (d *dryRunFlag) Set(text string) error {
	switch text {
	case "true", "client", "server":
		*d = true
	case "false", "none":
		*d = false
	default:
		return errors.New("must be true, false, client, server or none")
	}
	return nil
}

func newHoldCommand() *cobra.Command {
	var f overrideFlags
	var length time.Duration
	cmd := &cobra.Command{
		Use:   "hold (TENANT... | --all | -l SELECTOR) --for DURATION",
		Short: "Hold tenants ahead of planned network work",
		Long: `Has the prober scale the tenants' dependents down now, and returns when it has.

The hold ends by itself. If the kubelets are away then, it goes on as any other hold.
A tenant that is hibernated or being deleted is never scaled.`,
	}
	cmd.Flags().DurationVar(&length, "for", 0, "how long to hold, from now, such as 1h (required)")
	f.attachTenants(cmd, func(ctx context.Context, s session) ([]admin.Result, error) {
		results, err := s.host.Hold(ctx, s.selection, length, bool(f.dryRun))
		if err == nil && len(results) == 0 { // a script may go on to cut the network
			err = errors.New("nothing is held")
		}
		return results, err
	})
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if length <= 0 {
			return errors.New("--for must be a positive duration such as 1h")
		}
		return nil
	}
	return cmd
}

func newReleaseCommand() *cobra.Command {
	var f overrideFlags
	cmd := &cobra.Command{
		Use:   "release (TENANT... | --all | -l SELECTOR)",
		Short: "End a tenant's hold, and restore its dependents in order",
		Long: `Ends the tenants' holds, planned or not, and returns when their dependents are restored.
If no prober runs, it restores them itself.

The prober does not scale them down again until the tenant has recovered and failed anew, so
nodes that are late will become NotReady. A tenant that is hibernated or being deleted is never scaled.`,
	}
	f.attachTenants(cmd, func(ctx context.Context, s session) ([]admin.Result, error) {
		return s.host.Release(ctx, s.selection, bool(f.dryRun))
	})
	return cmd
}

func newUninstallCommand() *cobra.Command {
	var f overrideFlags
	f.allNamespaces = true
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Undo what the prober has done to a host, once it is gone",
		Long: `Restores every dependent that is scaled down or paused, in order, and removes the records of
holds, the overrides of hold and release, and the prober's report from the whole host.
A tenant that is hibernated or being deleted loses its annotations, and is not scaled.

Remove the prober first: this deletes no object, and refuses to run while one acts.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f.attach(cmd, func(ctx context.Context, s session) ([]admin.Result, error) {
		return s.host.Uninstall(ctx, bool(f.dryRun))
	})
	return cmd
}

// attachTenants is attach for a command that must be told its tenants.
func (f *overrideFlags) attachTenants(cmd *cobra.Command, run func(context.Context, session) ([]admin.Result, error)) {
	f.attach(cmd, run)
	f.takeTenants(cmd)
	cmd.Flags().BoolVar(&f.all, "all", false, "all tenants")
	cmd.Args = func(_ *cobra.Command, names []string) error {
		if f.all == (len(names) > 0 || f.selector != "") {
			return errors.New("give either tenants, --all or a selector")
		}
		return nil
	}
}

func (f *overrideFlags) attach(cmd *cobra.Command, run func(context.Context, session) ([]admin.Result, error)) {
	cmd.Flags().VarPF(&f.dryRun, "dry-run", "", "show what would be done, and change nothing").NoOptDefVal = "true"
	cmd.Flags().DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long to wait for the dependents, or 0 for no limit")
	f.adminFlags.attach(cmd, func(ctx context.Context, s session) error {
		if f.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, f.timeout, fmt.Errorf("the --timeout of %v has passed", f.timeout))
			defer cancel()
		}
		results, err := run(ctx, s)
		if results == nil {
			return err
		}
		return cmp.Or(f.print(cmd, s.selection, results), err)
	})
}

// print returns an error if any tenant has failed.
func (f *overrideFlags) print(cmd *cobra.Command, selection admin.Selection, results []admin.Result) error {
	var text strings.Builder
	failed := 0
	for _, r := range results {
		fmt.Fprintf(&text, "%s/%s %s", r.Namespace, r.Name, r.Outcome)
		if r.Detail != "" {
			fmt.Fprintf(&text, ": %s", r.Detail)
		}
		if r.DryRun {
			text.WriteString(" (dry run)")
		}
		text.WriteString("\n")
		for _, d := range r.Dependents {
			fmt.Fprintf(&text, "  level %d: %s/%s to %s\n", d.Level, d.Kind, d.Name, d.RestoresTo)
		}
		if r.Outcome == admin.Failed {
			failed++
		}
	}

	var err error
	if f.output != "" {
		err = printAs(cmd.OutOrStdout(), f.output, map[string][]admin.Result{"tenants": results})
	} else {
		_, err = io.WriteString(cmd.OutOrStdout(), text.String())
	}
	switch {
	case failed > 0:
		return fmt.Errorf("%d of %d tenants failed", failed, len(results))
	case len(results) == 0:
		cmd.PrintErrln(noTenants(selection))
	}
	return err
}
