package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
)

// overContexts gives --contexts to a command that knows only --context, by running a copy of
// it in each. The exit code is the lowest of theirs but 0, which for doctor is the worst.
//
// The flag whenSeveral is switched on if there is more than one context, since two may be
// of the same cluster.
func overContexts(newCommand func() *cobra.Command, whenSeveral string) *cobra.Command {
	cmd, f := newCommand(), adminFlags{}
	f.takeContexts(cmd)
	inOne := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !f.several() {
			return inOne(cmd, args)
		}
		f.kubeconfig, f.output = cmd.Flag("kubeconfig").Value.String(), cmd.Flag("output").Value.String()
		contexts, err := f.contextNames()
		if err = cmp.Or(err, f.checkOutput()); err != nil {
			return err
		}

		if flag := cmd.Flag(whenSeveral); len(contexts) > 1 && flag.Value.String() != "true" {
			cmd.PrintErrf("With several contexts, --%s applies. To do without it, run this for one --context at a time.\n", whenSeveral)
			if err := cmd.Flags().Set(whenSeveral, "true"); err != nil {
				return err
			}
		}

		console := newConsole(cmd)
		all := inParallel(contexts, func(name string) ([]byte, error) {
			var out bytes.Buffer
			one := newCommand()
			one.SetOut(&out)
			one.SetErr(console.notes(f.prefix(name)))
			err := runCopy(cmd.Context(), cmd, one, name, args)
			return out.Bytes(), err
		}, func(answers []answer[[]byte]) {
			for _, a := range answers {
				if f.output == "" && len(a.value) > 0 {
					console.exclusively(func() { fmt.Fprintf(cmd.OutOrStdout(), "%s:\n%s\n", terminal.Safe(a.context), a.value) })
				}
			}
		})
		if f.output != "" {
			err = printContexts(cmd.OutOrStdout(), f.output, all, func(a answer[[]byte]) any {
				if len(a.value) == 0 {
					return nil
				}
				return json.RawMessage(a.value)
			})
		}

		failed := slices.DeleteFunc(slices.Clone(all), func(a answer[[]byte]) bool { return a.err == nil })
		if err != nil || len(failed) == 0 {
			return err
		}
		worst := slices.MinFunc(failed, func(a, b answer[[]byte]) int { return cmp.Compare(exitCode(a.err), exitCode(b.err)) })
		return exitError{fmt.Sprintf("%d of %d contexts have not passed", len(failed), len(all)), exitCode(worst.err)}
	}
	return cmd
}

// runCopy runs one with the flags that were given to cmd, in one context.
func runCopy(ctx context.Context, cmd, one *cobra.Command, context string, args []string) error {
	err := one.Flags().Set("context", context)
	cmd.Flags().Visit(func(given *pflag.Flag) {
		switch flag := one.Flag(given.Name); {
		case flag == nil:
		case given.Name == "output" && given.Value.String() != "": // YAML is made of the whole.
			err = errors.Join(err, one.Flags().Set(given.Name, "json"))
		case flag.Value.Type() == "stringSlice":
			err = errors.Join(err, flag.Value.(pflag.SliceValue).Replace(given.Value.(pflag.SliceValue).GetSlice()))
		default:
			err = errors.Join(err, one.Flags().Set(given.Name, given.Value.String()))
		}
	})
	if err != nil {
		return err
	}
	one.SilenceUsage = true
	one.SetArgs(append([]string{"--"}, args...))
	return one.ExecuteContext(ctx)
}
