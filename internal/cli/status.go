package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
)

func newStatusCommand() *cobra.Command {
	var f adminFlags
	var watch bool
	cmd := &cobra.Command{
		Use:   "status [TENANT...]",
		Short: "Show each tenant's state, and what a hold has lowered",
		Long: `Shows each tenant's state, since when it has had it, how many of its counted nodes are
late, and what is scaled down, with what that will be restored to.

States and nodes come from the leading prober, and are unknown without one.`,
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on, and show each tenant again when it changes")
	f.takeTenants(cmd)
	f.attach(cmd, func(ctx context.Context, s session) error {
		p := statusPrinter{cmd: cmd, format: f.output, selection: s.selection}
		if watch {
			return s.host.Watch(ctx, s.selection, p.print)
		}
		status, err := s.host.Status(ctx, s.selection)
		if err != nil {
			return err
		}
		return p.print(status)
	})
	return cmd
}

// statusPrinter prints a status, and then any changes to it.
type statusPrinter struct {
	cmd       *cobra.Command
	format    string
	selection admin.Selection

	table           terminal.Table
	started, headed bool
	warning         string
}

func (p *statusPrinter) print(status admin.Status) error {
	out, first := p.cmd.OutOrStdout(), !p.started
	p.started = true
	if p.format == "yaml" && !first {
		fmt.Fprintln(out, "---")
	}
	if p.format != "" {
		return printAs(out, p.format, status)
	}

	if warning := status.Prober.Detail; warning != p.warning && warning != "" {
		p.cmd.PrintErrf("Warning: %s\n", warning)
	}
	p.warning = status.Prober.Detail
	var rows [][]string
	switch {
	case len(status.Tenants) == 0 && first:
		p.cmd.PrintErrln(noTenants(p.selection))
	case len(status.Tenants) > 0 && !p.headed:
		p.headed = true
		// Wide enough for whatever a watch prints later.
		rows = append(rows, []string{"NAMESPACE", "NAME", "STATE     ", "SINCE", "LATE ", "LOWERED (RESTORES TO)", "DETAIL"})
	}
	for _, t := range status.Tenants {
		rows = append(rows, statusRow(t, status.Time))
	}
	return p.table.Print(out, rows)
}

func statusRow(t admin.TenantStatus, now time.Time) []string {
	since, late := "-", "-"
	if !t.Since.IsZero() {
		since = duration.HumanDuration(max(now.Sub(t.Since), 0))
	}
	if t.Nodes != nil {
		late = fmt.Sprintf("%d/%d", t.Nodes.Late, t.Nodes.Counted)
	}
	var lowered []string
	for _, l := range t.Lowered {
		name, restoresTo := strings.TrimPrefix(l.Kind+"/"+l.Name, "Deployment/"), l.RestoresTo
		if l.Replicas > 0 {
			restoresTo = fmt.Sprint(l.Replicas)
		}
		lowered = append(lowered, fmt.Sprintf("%s (%s)", name, restoresTo))
	}
	if t.Lowered == nil {
		lowered = []string{"unknown"}
	}
	return []string{t.Namespace, t.Name, t.State, since, late, cmp.Or(strings.Join(lowered, ", "), "-"), t.Detail}
}
