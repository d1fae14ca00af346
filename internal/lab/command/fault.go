package command

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/lab/control"
)

func newCutCommand() *cobra.Command {
	var f faultOptions
	var hang bool
	cmd := &cobra.Command{
		Use:   "cut {SHARE | COUNT | NODE...}",
		Short: "Cut kubelets of the running lab off from their API server",
		Example: `  holdfast-lab cut 70%
  holdfast-lab cut node-0 node-3
  holdfast-lab cut --zone a --cluster tenant-1`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && f.request.Zone == "" {
				return errors.New("say which nodes to cut off: a share such as 70%, a count, names, or --zone")
			}
			if hang {
				return f.send(cmd, control.Hang, args)
			}
			return f.send(cmd, control.Cut, args)
		},
	}
	f.addFlags(cmd)
	cmd.Flags().BoolVar(&hang, "hang", false, "let their requests time out instead of refusing them")
	return cmd
}

func newHealCommand() *cobra.Command {
	var f faultOptions
	cmd := &cobra.Command{
		Use:   "heal [SHARE | COUNT | NODE...]",
		Short: "Reconnect kubelets of the running lab, by default all",
		RunE:  func(cmd *cobra.Command, args []string) error { return f.send(cmd, control.Heal, args) },
	}
	f.addFlags(cmd)
	return cmd
}

type faultOptions struct {
	dir     control.Dir
	request control.Request
}

func (f *faultOptions) addFlags(cmd *cobra.Command) {
	addDirFlag(cmd, &f.dir)
	cmd.Flags().StringVar(&f.request.Zone, "zone", "", "choose among the nodes of this zone only")
	cmd.Flags().StringVar(&f.request.Cluster, "cluster", "", "act on this tenant only")
}

func (f *faultOptions) send(cmd *cobra.Command, action control.Action, nodes []string) error {
	f.request.Action, f.request.Nodes = action, nodes
	outcomes, err := f.dir.Send(cmd.Context(), f.request)
	for _, o := range outcomes {
		fmt.Fprintf(cmd.OutOrStdout(), "%s: %d of %d nodes are cut off\n", o.Cluster, o.CutOff, o.Nodes)
	}
	return err
}
