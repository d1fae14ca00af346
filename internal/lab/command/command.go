// Package command is the command line of holdfast-lab.
package command

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/control"
)

// New returns the root command. Its subcommands end when their context does.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:               "holdfast-lab",
		Short:             "Run real Kubernetes control planes, with simulated or real nodes, on this machine",
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(newDemoCommand(), newDrillCommand(), newUpCommand())
	addFaultCommands(root)
	return root
}

// newLab returns a lab whose components are this very binary.
func newLab(dir string) (*lab.Lab, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return lab.New(self, dir)
}

func addDirFlag(cmd *cobra.Command, dir *control.Dir) {
	// Not the temporary directory, where another user could make it first.
	var fallback string
	if cache, err := os.UserCacheDir(); err == nil {
		fallback = filepath.Join(cache, "holdfast-lab")
	}
	cmd.Flags().StringVar((*string)(dir), "dir", fallback, "directory of the lab; give each its own to run several")
	if fallback == "" {
		cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	}
}
