// Package cli is the command line of the holdfast binary.
package cli

//go:generate go run ./gendoc ../../docs/commands.md

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/daemon/buildinfo"
)

// NewCommand returns the holdfast command.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:          "holdfast",
		Short:        "Keep Kubernetes clusters serving when their kubelets lose the API server",
		Version:      buildinfo.Version(),
		SilenceUsage: true,
	}
	root.AddCommand(newProberCommand(), newWeederCommand(), newValidateCommand(), newGatewayCommand(), newCRDsCommand(), newVersionCommand())
	root.AddCommand(newSentinelCommand(), newRecommenderCommand(), newRecommendCommand(), newBacktestCommand())
	root.AddCommand(newExplainCommand(), newIncidentsCommand(), newEnrolCommand())
	root.AddCommand(newStatusCommand(), newHoldCommand(), newReleaseCommand(), overContexts(newDoctorCommand, "skip-test-nodes"), newUninstallCommand())
	return root
}

// Main runs the holdfast command, and returns its exit code.
func Main() int {
	root := NewCommand()
	root.SetArgs(longFlags(root, inPlaceOfStock(root, os.Args[1:], isEntrypoint())))
	return exitCode(root.ExecuteContext(context.Background()))
}

// longFlags turns -name into --name. dependency-watchdog uses Go's flag
// package, which takes both.
func longFlags(root *cobra.Command, args []string) []string {
	cmd, _, err := root.Find(args[:min(1, len(args))])
	if err != nil {
		return args
	}
	rewritten := make([]string, len(args))
	for i, arg := range args {
		rewritten[i] = arg
		name, _, _ := strings.Cut(arg, "=")
		if name, ok := strings.CutPrefix(name, "-"); ok && cmd.Flags().Lookup(name) != nil {
			rewritten[i] = "-" + arg
		}
	}
	return rewritten
}
