package command

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

// inNamespace starts this command again in a network namespace of its own, and there calls
// run. Only a namespace for real nodes inherits the files.
func inNamespace(cmd *cobra.Command, realNodes bool, files []*os.File, run func() error) (err error) {
	var status int
	switch {
	case netns.Inside():
		if err := netns.SetUp(); err != nil {
			return err
		}
		return run()
	case realNodes:
		var dirs []string
		if dir := cmd.Flag("dir"); dir != nil {
			dirs = append(dirs, dir.Value.String())
		}
		if err := realnodes.Check(dirs...); err != nil {
			return err
		}
		status, err = netns.RerunAsRoot(cmd.Context(), files...)
	default:
		status, err = netns.Rerun(cmd.Context())
	}
	if status != 0 {
		cmd.SilenceErrors = true // It has said why.
		return fmt.Errorf("exit status %d", status)
	}
	return err
}
