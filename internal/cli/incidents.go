package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
)

func newIncidentsCommand() *cobra.Command {
	f := adminFlags{moreFormats: []string{"markdown"}}
	var since longDuration
	cmd := &cobra.Command{
		Use:   "incidents [TENANT... | cluster]",
		Short: "List past holds, and what each saved or missed",
		Long: `Lists the holds of the prober, the controller manager and the sentinel, oldest first in each
context. With -o markdown it prints each with its whole timeline, for a post-mortem.

KEPT READY counts the nodes that were Ready past their grace period, and NOTREADY those that
went NotReady; a node can be in both. MISSED counts those of the latter that the hold was to keep.

The history is on each part's election Lease. It goes back 90 days, or as far as it fits.`,
	}
	cmd.Flags().Var(&since, "since", "only the holds of that long ago or later, such as 2h or 7d (default: all)")
	f.takeTenants(cmd)
	f.attachAll(cmd, func(ctx context.Context, names []string) error {
		if since < 0 {
			return errors.New("--since must not be negative")
		}
		var table terminal.Table
		found := 0
		return fanOut[[]admin.Incident]{
			ask: func(ctx context.Context, s session) ([]admin.Incident, error) {
				return s.host.Incidents(ctx, s.selection, time.Duration(since))
			},
			text: func(answers []answer[[]admin.Incident]) error {
				var rows [][]string
				var markdown strings.Builder
				for _, a := range answers {
					for _, i := range a.value {
						if found++; found == 1 {
							rows = append(rows, f.withContext("CONTEXT", "BEGAN", "NAME", "BY", "LASTED", "LATE", "KEPT READY", "NOTREADY", "MISSED", "TIMELINE"))
						}
						rows = append(rows, f.withContext(a.context, incidentRow(i)...))
						writeMarkdown(&markdown, a.context, i)
					}
				}
				if f.output == "" {
					return table.Print(cmd.OutOrStdout(), rows)
				}
				_, err := io.WriteString(cmd.OutOrStdout(), markdown.String())
				return err
			},
			document: func(incidents []admin.Incident) any { return map[string][]admin.Incident{"incidents": incidents} },
			finish: func(all []answer[[]admin.Incident]) error {
				if !slices.ContainsFunc(all, func(a answer[[]admin.Incident]) bool { return len(a.value) > 0 }) {
					cmd.PrintErrln(noIncidents(names))
				}
				return nil
			},
		}.run(ctx, cmd, &f, names)
	})
	return cmd
}

// noIncidents cannot refuse a name, which may be that of a tenant that has gone.
func noIncidents(names []string) string {
	if len(names) == 0 {
		return "No incidents found."
	}
	return fmt.Sprintf("No incidents found for %q. Names are not checked: holdfast status lists them.", strings.Join(names, " "))
}

func lasted(i admin.Incident) string {
	switch {
	case i.Ongoing:
		return "ongoing"
	case i.Ended.IsZero():
		return "unknown"
	default:
		return i.Ended.Sub(i.Began).String()
	}
}

func incidentRow(i admin.Incident) []string {
	var states []string
	for _, s := range i.Timeline {
		switch {
		case s.Kind != incident.Entered:
		case len(states) == 0:
			states = append(states, s.Name)
		default:
			states = append(states, fmt.Sprintf("%s +%v", s.Name, s.Time.Sub(i.Began)))
		}
	}
	late := "-"
	if i.Late > 0 {
		late = fmt.Sprintf("%d/%d", i.Late, i.Nodes)
	}
	return []string{
		i.Began.Format(time.RFC3339), i.Subject(), string(i.Part), lasted(i), late,
		fmt.Sprint(i.KeptReady), fmt.Sprint(i.NotReady), fmt.Sprint(i.Missed), strings.Join(states, ", "),
	}
}

// writeMarkdown uses no table, in which not even a code span can hold every text.
func writeMarkdown(text *strings.Builder, context string, i admin.Incident) {
	subject := codeSpan(i.Subject())
	if context != "" {
		subject += " in " + codeSpan(context)
	}
	fmt.Fprintf(text, "## Hold of %s at %s\n\n", subject, i.Began.Format(time.RFC3339))
	fmt.Fprintf(text, "- Held by: the %s\n- Duration: %s\n", i.Part, lasted(i))
	if i.Late > 0 {
		fmt.Fprintf(text, "- Late nodes, at most: %d of %d\n", i.Late, i.Nodes)
	}
	if len(i.Zones) > 0 {
		fmt.Fprintf(text, "- Late by zone: %s\n", admin.DescribeZones(i.Zones, codeSpan))
	}
	fmt.Fprintf(text, "- Outcome: %s\n\n### Timeline\n\n", i.Outcome)
	for _, s := range i.Timeline {
		fmt.Fprintf(text, "- %s: %s\n", s.Time.Format(time.RFC3339), s.Describe(codeSpan))
	}
	if i.SkippedSteps > 0 {
		fmt.Fprintf(text, "\nSteps in the middle that were not kept: %d.\n", i.SkippedSteps)
	}
	text.WriteString("\n")
}

// codeSpan keeps text from becoming markup, a link or a mention. Escaping would not stop the last two.
func codeSpan(text string) string {
	text, fence := cmp.Or(terminal.Safe(text), " "), "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if fence != "`" {
		text = " " + text + " "
	}
	return fence + text + fence
}
