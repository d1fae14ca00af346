package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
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
		Use:   "status [TENANT... | cluster]",
		Short: "Show what is held, and what a hold has lowered",
		Long: `Shows each tenant's state, since when it has had it, how many of its counted nodes are
late, and what is scaled down, with what that will be restored to. States and nodes come
from the leading prober, and are unknown without one.

If holdfast's controller manager or the sentinel holds the cluster's own nodes, the first
row shows that hold, under the name "cluster".`,
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on, and show each row again when it changes")
	f.takeTenants(cmd)
	f.attachAll(cmd, func(ctx context.Context, names []string) error {
		p := &statusPrinter{cmd: cmd, flags: &f, warnings: map[string]string{}}
		if watch {
			return fanOut[struct{}]{
				ask: func(ctx context.Context, s session) (struct{}, error) {
					return struct{}{}, s.host.Watch(ctx, s.selection, func(status admin.Status) error { return p.printChange(s, status) })
				},
				text: func([]answer[struct{}]) error { return nil },
			}.run(ctx, cmd, &f, names)
		}
		return fanOut[selected[admin.Status]]{
			ask: func(ctx context.Context, s session) (selected[admin.Status], error) {
				status, err := s.host.Status(ctx, s.selection)
				return selected[admin.Status]{status, s.selection}, err
			},
			text:     p.print,
			document: func(s selected[admin.Status]) any { return s.value },
			finish: func(all []answer[selected[admin.Status]]) error {
				var subjects []string
				for _, a := range all {
					subjects = append(subjects, a.value.value.Subjects()...)
				}
				return unmatched(names, subjects)
			},
		}.run(ctx, cmd, &f, names)
	})
	return cmd
}

// selected is a value with the selection that led to it, which differs by context.
type selected[T any] struct {
	value     T
	selection admin.Selection
}

// statusPrinter prints statuses, and then any changes to them.
type statusPrinter struct {
	cmd   *cobra.Command
	flags *adminFlags

	mu              sync.Mutex // for the watches of several contexts
	table           terminal.Table
	started, headed bool
	warnings        map[string]string // the last of each context that has been printed
}

func (p *statusPrinter) printChange(s session, status admin.Status) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	out, format := p.cmd.OutOrStdout(), p.flags.output
	if format == "yaml" && p.started {
		fmt.Fprintln(out, "---")
	}
	switch p.started = true; {
	case format == "":
		return p.print([]answer[selected[admin.Status]]{{context: s.context, value: selected[admin.Status]{status, s.selection}}})
	case p.flags.several():
		return printAs(out, format, contextOutput{Context: s.context, Output: status})
	default:
		return printAs(out, format, status)
	}
}

func (p *statusPrinter) print(answers []answer[selected[admin.Status]]) error {
	var rows [][]string
	for _, a := range answers {
		status := a.value.value
		p.warn(a.context, status, a.value.selection)
		if c := status.Cluster; c != nil {
			rows = append(rows, p.flags.withContext(a.context, "-", admin.ClusterName, c.State, age(c.Since, status.Time), lateCell(c.Nodes), "-", c.Detail))
		}
		for _, t := range status.Tenants {
			rows = append(rows, p.flags.withContext(a.context, t.Namespace, t.Name, t.State, age(t.Since, status.Time), lateCell(t.Nodes), loweredCell(t.Lowered), t.Detail))
		}
	}
	if len(rows) > 0 && !p.headed {
		p.headed = true
		// Wide enough for whatever a watch prints later.
		rows = append([][]string{p.flags.withContext("CONTEXT", "NAMESPACE", "NAME", "STATE     ", "SINCE", "LATE ", "LOWERED (RESTORES TO)", "DETAIL")}, rows...)
	}
	return p.table.Print(p.cmd.OutOrStdout(), rows)
}

func (p *statusPrinter) warn(context string, status admin.Status, selection admin.Selection) {
	last, seen := p.warnings[context]
	warning, prefix := status.Prober.Detail, p.flags.prefix(context)
	p.warnings[context] = warning
	elsewhere := selection.Lenient && len(selection.Names) > 0
	// A cluster without tenants needs no prober.
	if needless := len(status.Tenants) == 0 && (status.Cluster != nil || elsewhere); warning != last && warning != "" && !needless {
		p.cmd.PrintErrf("%sWarning: %s\n", prefix, warning)
	}
	if !seen && len(status.Subjects()) == 0 && !elsewhere {
		p.cmd.PrintErrln(prefix + noTenants(selection))
	}
}

func age(since, now time.Time) string {
	if since.IsZero() {
		return "-"
	}
	return duration.HumanDuration(max(now.Sub(since), 0))
}

func lateCell(nodes *admin.Nodes) string {
	if nodes == nil {
		return "-"
	}
	return fmt.Sprintf("%d/%d", nodes.Late, nodes.Counted)
}

func loweredCell(dependents []admin.Dependent) string {
	if dependents == nil {
		return "unknown"
	}
	var lowered []string
	for _, l := range dependents {
		name, restoresTo := strings.TrimPrefix(l.Kind+"/"+l.Name, "Deployment/"), l.RestoresTo
		if l.Replicas > 0 {
			restoresTo = fmt.Sprint(l.Replicas)
		}
		lowered = append(lowered, fmt.Sprintf("%s (%s)", name, restoresTo))
	}
	return cmp.Or(strings.Join(lowered, ", "), "-")
}
