package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
)

// patience is how long the answers of some contexts wait for the others, so as to be printed in order.
const patience = 2 * time.Second

// takeContexts lets cmd be run in several contexts. That is not left to --context, of
// which the last counts, as in kubectl: an alias may well have one already.
func (f *adminFlags) takeContexts(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.contexts, "contexts", nil, "several of the kubeconfig's contexts, with commas, to use at once")
	cmd.Flags().BoolVar(&f.allContexts, "all-contexts", false, "use all of the kubeconfig's contexts at once")
	cmd.MarkFlagsMutuallyExclusive("context", "contexts", "all-contexts")
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("contexts", f.completeContexts))
}

// several reports whether the output names contexts, which it does even if there is only one.
func (f *adminFlags) several() bool { return f.contexts != nil || f.allContexts }

// contextNames returns the contexts to use. An unknown one is an error before anything is done.
func (f *adminFlags) contextNames() ([]string, error) {
	if !f.several() {
		return []string{f.context}, nil
	}
	raw, err := f.loader().RawConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	names := slices.Compact(slices.Sorted(slices.Values(f.contexts)))
	if f.allContexts {
		names = slices.Sorted(maps.Keys(raw.Contexts))
	}
	for _, name := range names {
		if raw.Contexts[name] == nil {
			return nil, fmt.Errorf("context %q does not exist", name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("there is no context to use")
	}
	return names, nil
}

// An answer is what one context came to. It may have both a value and an error.
type answer[T any] struct {
	context string
	value   T
	err     error
}

// inParallel asks each context at once. It shows the answers in order, but those that take
// long as they come, so that an unreachable context does not hide the others.
func inParallel[T any](contexts []string, ask func(context string) (T, error), show func([]answer[T])) []answer[T] {
	answers := make(chan answer[T])
	for _, name := range contexts {
		go func() {
			value, err := ask(name)
			answers <- answer[T]{name, value, err}
		}()
	}
	byContext := func(a, b answer[T]) int { return strings.Compare(a.context, b.context) }
	var all []answer[T]
	for shown, waiting := 0, time.After(patience); len(all) < len(contexts); {
		select {
		case a := <-answers:
			all = append(all, a)
		case <-waiting:
			waiting = nil
		}
		if len(all) > shown && (waiting == nil || len(all) == len(contexts)) {
			show(slices.SortedFunc(slices.Values(all[shown:]), byContext))
			shown = len(all)
		}
	}
	slices.SortFunc(all, byContext)
	return all
}

// fanOut is a command that does the same in each context.
type fanOut[T any] struct {
	ask func(context.Context, session) (T, error)
	// text prints values as they come. It is not called with --output json or yaml.
	text func([]answer[T]) error
	// document returns what those print for one context, which must encode as an object.
	document func(T) any
	// finish, unless it is nil, is called last with the values of all contexts that have one.
	finish func([]answer[T]) error
	// usable, unless it is nil, reports whether a value that came with an error is worth showing.
	usable func(T) bool
}

// run returns an error if any context has failed.
func (o fanOut[T]) run(ctx context.Context, cmd *cobra.Command, f *adminFlags, names []string) error {
	contexts, err := f.contextNames()
	if err == nil {
		_, err = f.checkArguments(names)
	}
	if err != nil {
		return err
	}
	structured, console := f.output == "json" || f.output == "yaml", newConsole(cmd)
	hasValue := func(a answer[T]) bool { return a.err == nil || o.usable != nil && o.usable(a.value) }
	withValue := func(answers []answer[T]) []answer[T] {
		return slices.DeleteFunc(slices.Clone(answers), func(a answer[T]) bool { return !hasValue(a) })
	}

	var printErr error
	all := inParallel(contexts, func(name string) (value T, err error) {
		s, err := f.openIn(name, names, console)
		if err == nil {
			value, err = o.ask(ctx, s)
		}
		if err != nil && f.several() {
			fmt.Fprintf(console.notes(f.prefix(name)), "Error: %s\n", terminal.Safe(err.Error()))
		}
		return value, err
	}, func(answers []answer[T]) {
		if answers = withValue(answers); !structured && len(answers) > 0 {
			console.exclusively(func() { printErr = errors.Join(printErr, o.text(answers)) })
		}
	})

	switch {
	case !structured || o.document == nil:
	case f.several():
		printErr = printContexts(cmd.OutOrStdout(), f.output, all, func(a answer[T]) any {
			if !hasValue(a) {
				return nil
			}
			return o.document(a.value)
		})
	case hasValue(all[0]):
		printErr = printAs(cmd.OutOrStdout(), f.output, o.document(all[0].value))
	}
	var finishErr error
	if values := withValue(all); o.finish != nil && len(values) > 0 {
		finishErr = o.finish(values)
	}
	if !f.several() {
		return cmp.Or(printErr, finishErr, all[0].err)
	}
	return cmp.Or(printErr, contextsFailed(all), finishErr)
}

func contextsFailed[T any](all []answer[T]) error {
	var failed []string
	for _, a := range all {
		if a.err != nil {
			failed = append(failed, a.context)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d contexts failed: %s", len(failed), len(all), strings.Join(failed, ", "))
}

// contextOutput is one context's part of the JSON or YAML for several.
type contextOutput struct {
	Context string `json:"context"`
	Error   string `json:"error,omitempty"`
	// Output is what the command prints for this context alone.
	Output any `json:"output,omitempty"`
}

func printContexts[T any](out io.Writer, format string, all []answer[T], output func(answer[T]) any) error {
	outputs := make([]contextOutput, len(all))
	for i, a := range all {
		if outputs[i] = (contextOutput{Context: a.context, Output: output(a)}); a.err != nil {
			outputs[i].Error = terminal.Safe(a.err.Error())
		}
	}
	return printAs(out, format, map[string][]contextOutput{"contexts": outputs})
}

// unmatched returns an error for a name that means none of these subjects.
func unmatched(names, subjects []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(subjects, func(s string) bool { return s == name || strings.HasSuffix(s, "/"+name) }) {
			return fmt.Errorf("there is no %q in any of the contexts", name)
		}
	}
	return nil
}
