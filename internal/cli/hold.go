package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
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
	nodes   []string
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
	var length longDuration
	cmd := &cobra.Command{
		Use:   "hold (TENANT... | cluster | --all | -l SELECTOR) --for DURATION",
		Short: "Hold tenants, or the cluster, ahead of planned network work",
		Long: `Has the prober scale the tenants' dependents down now, and returns when it has.

"cluster" is the cluster's own nodes, under holdfast's controller manager or the sentinel. They
then stay Ready unless they are found dead. For the sentinel it also puts off the policy's expiry.

The hold ends by itself. If the kubelets are away then, it goes on as any other hold.
A tenant that is hibernated or being deleted is never scaled.`,
	}
	cmd.Flags().Var(&length, "for", "how long to hold, from now, such as 1h or 2d (required)")
	f.attachTenants(cmd, func(ctx context.Context, s session) ([]admin.Result, error) {
		results, err := s.host.Hold(ctx, s.selection, time.Duration(length), bool(f.dryRun))
		// A tenant may be in another context, but each has a cluster of its own.
		elsewhere := s.selection.Lenient && len(s.selection.Names) > 0 && !slices.Contains(s.selection.Names, admin.ClusterName)
		if err == nil && len(results) == 0 && !elsewhere { // a script may go on to cut the network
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
		Use:   "release (TENANT... | cluster | --all | -l SELECTOR | --node NODE)",
		Short: "End a hold, and restore a tenant's dependents in order",
		Long: `Ends the tenants' holds, planned or not, and returns when their dependents are restored.
If no prober runs, it restores them itself.

The prober does not scale them down again until the tenant has recovered and failed anew, so
nodes that are late will become NotReady. A tenant that is hibernated or being deleted is never scaled.

"cluster" is the hold of holdfast's controller manager or the sentinel on the cluster's own nodes.
If no writer of the sentinel is connected, the policy's parameter is deleted.

If late nodes are still Ready, it says which. On a terminal it then asks before it goes on.`,
	}
	cmd.Flags().StringSliceVar(&f.nodes, "node", nil, "release only these of the cluster's own nodes, until their annotation is removed")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask, even if late nodes will go NotReady")
	f.attachTenants(cmd, func(ctx context.Context, s session) ([]admin.Result, error) {
		if len(f.nodes) > 0 {
			return s.host.ReleaseNodes(ctx, f.nodes, bool(f.dryRun))
		}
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
holds, the overrides of hold and release, and the prober's report and history from the whole host.
A tenant that is hibernated or being deleted loses its annotations, and is not scaled.

Remove the prober first: this deletes no object, and refuses to run while one acts.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f.register(cmd, f.runner(cmd, func(ctx context.Context, s session) ([]admin.Result, error) {
		return s.host.Uninstall(ctx, bool(f.dryRun))
	}))
	return cmd
}

// attachTenants is attach for a command that must be told its tenants.
func (f *overrideFlags) attachTenants(cmd *cobra.Command, run func(context.Context, session) ([]admin.Result, error)) {
	f.attachAll(cmd, f.runner(cmd, run))
	f.takeTenants(cmd)
	cmd.Flags().BoolVar(&f.all, "all", false, "all tenants and, without --namespace, the cluster's own nodes")
	cmd.Args = func(_ *cobra.Command, names []string) error {
		switch chosen := len(names) > 0 || f.selector != ""; {
		case len(f.nodes) > 0 && (chosen || f.all || f.several()):
			return errors.New("--node goes with no tenant, --all, selector or other context")
		case len(f.nodes) == 0 && f.all == chosen:
			return errors.New(`give either tenants, --all or a selector, or "cluster" for the cluster's own nodes`)
		default:
			return nil
		}
	}
}

// runner adds the flags that go with run, and returns the command's work.
func (f *overrideFlags) runner(cmd *cobra.Command, run func(context.Context, session) ([]admin.Result, error)) func(context.Context, []string) error {
	cmd.Flags().VarPF(&f.dryRun, "dry-run", "", "show what would be done, and change nothing").NoOptDefVal = "true"
	cmd.Flags().DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long to wait for the dependents, or 0 for no limit")
	return func(ctx context.Context, names []string) error {
		if f.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, f.timeout, fmt.Errorf("the --timeout of %v has passed", f.timeout))
			defer cancel()
		}
		return fanOut[results]{
			ask: func(ctx context.Context, s session) (results, error) {
				list, err := run(ctx, s)
				return results{list, s.selection}, err
			},
			usable:   func(r results) bool { return r.value != nil },
			text:     func(answers []answer[results]) error { return f.print(cmd.OutOrStdout(), answers) },
			document: func(r results) any { return newResultsDocument(r.value) },
			finish:   func(all []answer[results]) error { return f.sumUp(cmd, names, all) },
		}.run(ctx, cmd, &f.adminFlags, names)
	}
}

type results = selected[[]admin.Result]

// resultsDocument is the JSON or YAML of hold, release and uninstall.
type resultsDocument struct {
	Tenants []admin.Result `json:"tenants"`
	Cluster *admin.Result  `json:"cluster,omitempty"`
	Nodes   []admin.Result `json:"nodes,omitempty"`
}

func newResultsDocument(list []admin.Result) resultsDocument {
	d := resultsDocument{Tenants: []admin.Result{}}
	for _, r := range list {
		switch {
		case r.Node:
			d.Nodes = append(d.Nodes, r)
		case r.Part != "":
			d.Cluster = &r
		default:
			d.Tenants = append(d.Tenants, r)
		}
	}
	return d
}

func (f *overrideFlags) print(out io.Writer, answers []answer[results]) error {
	var text strings.Builder
	for _, a := range answers {
		for _, r := range a.value.value {
			fmt.Fprintf(&text, "%s%s %s", f.prefix(a.context), r.Subject(), r.Outcome)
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
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// sumUp returns an error if anything has failed, or a name has meant nothing in any context.
func (f *overrideFlags) sumUp(cmd *cobra.Command, names []string, all []answer[results]) error {
	var subjects []string
	failed, what := 0, "tenants"
	for _, a := range all {
		if len(a.value.value) == 0 && len(names) == 0 {
			cmd.PrintErrln(f.prefix(a.context) + noTenants(a.value.selection))
		}
		for _, r := range a.value.value {
			if subjects = append(subjects, r.Subject()); r.Outcome == admin.Failed {
				failed++
			}
			if r.Part != "" {
				what = "orders"
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d %s failed", failed, len(subjects), what)
	}
	return unmatched(names, subjects)
}
