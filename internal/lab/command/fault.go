package command

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/control"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

const faultGroup = "faults"

// A fault is a command that asks the running lab for an action.
type fault struct {
	action control.Action
	short  string
	// done is said of the nodes or the pod afterwards.
	done string

	dir     control.Dir
	request control.Request
}

func addFaultCommands(root *cobra.Command) {
	root.AddGroup(&cobra.Group{ID: faultGroup, Title: "Faults, for a lab that is up:"})
	for _, f := range []*fault{
		{action: control.Cut, short: "Cut nodes off from their API server", done: "cut off"},
		{action: control.Isolate, short: "Cut nodes off from the control plane in both directions", done: "isolated"},
		{action: control.Partition, short: "Drop all packets between real nodes and the other workers", done: "partitioned off"},
		{action: control.Heal, short: "End the network faults of nodes, by default of all", done: "healed"},
		{action: control.PowerOff, short: "Power nodes off", done: "powered off"},
		{action: control.Reboot, short: "Power nodes off, unless they are, and on", done: "booted"},
		{action: control.RestartKubelet, short: "Restart the kubelets of nodes, and leave their pods running", done: "restarted the kubelet of"},
	} {
		root.AddCommand(f.nodeCommand())
	}
	for _, f := range []*fault{
		{action: control.Crash, short: "Kill the first container of a pod", done: "killed a container of"},
		{action: control.FailReadiness, short: "Make a pod's readiness probe fail", done: "the probe fails for"},
		{action: control.PassReadiness, short: "Let a pod's readiness probe pass again", done: "the probe passes for"},
		{action: control.RefuseConnections, short: "Make a pod close its ports", done: "closed the ports of"},
		{action: control.AcceptConnections, short: "Let a pod open its ports again", done: "opened the ports of"},
	} {
		root.AddCommand(f.podCommand())
	}
}

func (f *fault) nodeCommand() *cobra.Command {
	cmd := f.command("{SHARE | COUNT | NODE...}", func(args []string) error {
		if f.request.Nodes = args; len(args) == 0 && f.request.Zone == "" && f.action != control.Heal {
			return fmt.Errorf("say which nodes %s is for: a share such as 70%%, a count, names, or --zone", f.action)
		}
		return nil
	})
	cmd.Example = fmt.Sprintf("  holdfast-lab %[1]s 70%%\n  holdfast-lab %[1]s node-0 node-3\n  holdfast-lab %[1]s --zone a", f.action)
	cmd.Flags().StringVar(&f.request.Zone, "zone", "", "choose among the nodes of this zone only")
	if f.action == control.Cut {
		cmd.Flags().BoolVar(&f.request.Hang, "hang", false, "let their requests time out instead of refusing them")
		cmd.Flags().StringSliceVar(&f.request.Clients, "clients", []string{string(realnodes.Kubelets)},
			"what to cut off: kubelets, and on real nodes also kube-proxies or pods")
	}
	return cmd
}

func (f *fault) podCommand() *cobra.Command {
	cmd := f.command("POD", func(args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("say which pod %s is for, by its name", f.action)
		}
		f.request.Pod = strings.TrimPrefix(args[0], "pod/") // as `kubectl get -o name` prints it
		return nil
	})
	cmd.Flags().StringVarP(&f.request.Namespace, "namespace", "n", metav1.NamespaceDefault, "the pod's namespace")
	return cmd
}

func (f *fault) command(usage string, readArgs func([]string) error) *cobra.Command {
	f.request.Action = f.action
	cmd := &cobra.Command{
		Use: string(f.action) + " " + usage, Short: f.short, GroupID: faultGroup,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := readArgs(args); err != nil {
				return err
			}
			outcomes, err := f.dir.Send(cmd.Context(), f.request)
			if f.action == control.Cut {
				f.done += " the " + strings.Join(f.request.Clients, " and ") + " of"
			}
			for _, o := range outcomes {
				fmt.Fprintf(cmd.OutOrStdout(), "%s: %s %s\n", o.Cluster, f.done, list(o.Targets))
				// Only a kubelet makes its node count as cut off.
				if f.request.Pod == "" {
					fmt.Fprintf(cmd.OutOrStdout(), "%s: %d of %d nodes are cut off\n", o.Cluster, o.CutOff, o.Nodes)
				}
			}
			return err
		},
	}
	addDirFlag(cmd, &f.dir)
	cmd.Flags().StringVar(&f.request.Cluster, "cluster", "", "act on this tenant only")
	return cmd
}

func list(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
