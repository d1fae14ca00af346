package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/cli/doctor"
)

// tenantsShown is how many tenants of one finding the text names.
const tenantsShown = 5

func newDoctorCommand() *cobra.Command {
	var f adminFlags
	var opts doctor.Options
	var account string
	cmd := &cobra.Command{
		Use:   "doctor [TENANT... | cluster]",
		Short: "Check, before an outage, that the prober or the sentinel is ready for one",
		Long: `Checks the prober's RBAC permissions, each tenant's Secret, reachability and dependents, that the
configured grace is the controller manager's real one, and that no dependent contains the
API server. Each finding says what to do. Before the prober is installed, pass --config-file,
--service-account and --tenant-namespaces.

On a cluster with the sentinel it checks the policy, its parameter, the writers and the agents,
unless you name tenants. To find out whether the policy binds the node controller, it creates
two cordoned Nodes that are no machines, waits about one grace period, and deletes them. It
changes nothing else. With several contexts it creates none.

On a cluster with holdfast's controller manager it checks that this leads and holds, and that
no stock node controller runs beside it. "cluster" selects only these checks and the sentinel's.

It exits with 0 if all is well, 2 on an error, 3 if there are only warnings or checks that
could not be made, and 1 if it could not run.`,
		PreRunE: func(*cobra.Command, []string) error {
			namespace, name, _ := strings.Cut(strings.Replace(account, ":", "/", 1), "/")
			if account != "" && (namespace == "" || name == "" || strings.ContainsAny(name, ":/")) {
				return fmt.Errorf("--service-account must be NAMESPACE/NAME, not %q", account)
			}
			opts.ServiceAccount.Namespace, opts.ServiceAccount.Name = namespace, name
			return nil
		},
	}
	cmd.Flags().StringVar(&account, "service-account", "", "NAMESPACE/NAME whose permissions to check (default: the user that the prober reports)")
	cmd.Flags().Var(&opts.Namespaces, "tenant-namespaces", "the prober's flag of that name (default: what the prober reports, or all)")
	cmd.Flags().BoolVar(&opts.SkipTestNodes, "skip-test-nodes", false, "create no Nodes, and so do not find out whether the sentinel's policy binds the node controller")
	f.takeTenants(cmd)
	f.attach(cmd, func(ctx context.Context, s session) error {
		opts.Selection, opts.Problems, opts.ProberNamespace, opts.Notes = s.selection, s.problems, f.proberNamespace, cmd.ErrOrStderr()
		findings, err := doctor.Run(ctx, s.cluster, s.host, opts)
		if err != nil {
			return err
		}
		return reportFindings(cmd.OutOrStdout(), f.output, findings)
	})
	return cmd
}

// reportFindings prints them, and returns the exit code that they call for.
func reportFindings(out io.Writer, format string, findings []doctor.Finding) (err error) {
	if format != "" {
		err = printAs(out, format, map[string][]doctor.Finding{"findings": findings})
	} else {
		err = printFindings(out, findings)
	}
	switch worst := doctor.Worst(findings); {
	case err != nil, worst == doctor.OK:
		return err
	case worst == doctor.Error:
		return exitError{"some checks have failed", 2}
	default:
		return exitError{"no check has failed, but not all have passed", 3}
	}
}

func printFindings(out io.Writer, findings []doctor.Finding) error {
	var text strings.Builder
	line := func(severity doctor.Severity, check doctor.Check, rest string) {
		fmt.Fprintf(&text, "%-8s %-13s %s\n", severity, check, rest)
	}
	for _, f := range findings {
		n := len(f.Tenants)
		if f.Severity == doctor.OK && n > 0 {
			line(f.Severity, f.Check, fmt.Sprintf("%s (%d of the tenants)", f.Message, n))
			continue
		}
		line(f.Severity, f.Check, f.Message)
		if n > tenantsShown {
			line("", "", fmt.Sprintf("In %s and %d more.", strings.Join(f.Tenants[:tenantsShown], ", "), n-tenantsShown))
		} else if n > 0 {
			line("", "", fmt.Sprintf("In %s.", strings.Join(f.Tenants, ", ")))
		}
		if f.Advice != "" {
			line("", "", f.Advice)
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}
