package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
)

func newExplainCommand() *cobra.Command {
	var f adminFlags
	cmd := &cobra.Command{
		Use:   "explain [TENANT | NODE | cluster]",
		Short: "Say why something is held, what happens next, and what you can do",
		Long: `Says when a hold began, which nodes and zones are late and on what evidence, what holdfast
did and how early, what happens next and when, and which command changes that.

NODE is one of the cluster's own nodes, under holdfast's controller manager or the sentinel.
Write node/NAME if a tenant has the same name. "cluster", the default, is all of them.
In a host that has only the prober, the default is the first tenant that is held.`,
		Args: cobra.MaximumNArgs(1),
	}
	f.takeNamespace(cmd)
	f.attachAll(cmd, func(ctx context.Context, names []string) error {
		if len(names) == 0 {
			names = []string{admin.ClusterName}
		}
		separator := ""
		return fanOut[*admin.Explanation]{
			ask: func(ctx context.Context, s session) (*admin.Explanation, error) {
				return s.host.Explain(ctx, s.selection)
			},
			text: func(answers []answer[*admin.Explanation]) error {
				var text strings.Builder
				for _, a := range answers {
					if a.value != nil {
						text.WriteString(separator + f.prefix(a.context))
						writeExplanation(&text, a.value)
						separator = "\n"
					}
				}
				_, err := io.WriteString(cmd.OutOrStdout(), text.String())
				return err
			},
			document: func(e *admin.Explanation) any { return e },
			finish: func(all []answer[*admin.Explanation]) error {
				if slices.ContainsFunc(all, func(a answer[*admin.Explanation]) bool { return a.value != nil }) {
					return nil
				}
				return unmatched(names, nil)
			},
		}.run(ctx, cmd, &f, names)
	})
	return cmd
}

func writeExplanation(text *strings.Builder, e *admin.Explanation) {
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(text, "\n%s\n  %s\n", title, strings.Join(lines, "\n  "))
		}
	}
	text.WriteString(e.Summary + "\n")
	section("Why", e.Why)
	if i := e.Incident; i != nil {
		title, lines := "What holdfast did", []string{}
		if !i.Ongoing {
			title = "The last hold that was recorded, on " + i.Began.Format(time.DateOnly)
		}
		for _, s := range i.Timeline {
			lines = append(lines, s.Time.Format("15:04:05Z")+"  "+s.Describe(terminal.Safe))
		}
		section(title, append(lines, "Outcome: "+i.Outcome+"."))
	}
	section("What happens next", e.Next)
	var commands []string
	for _, c := range e.Commands {
		commands = append(commands, c.When+":", "  "+c.Command)
	}
	section("What you can do", commands)
}
