// Package component is the servers' side of the lab: it turns this process into
// etcd or a Kubernetes server.
//
// It alone links them, which takes minutes on a cold cache. Only the
// holdfast-lab command may import it, and it is tested through that command.
package component

import (
	"os"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	stock "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager"
	_ "github.com/holdfast-k8s/holdfast/internal/kube/kubeversion" // what the servers report
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// Commands are built on demand because building one has effects on the whole
// process, such as taking over its signals.
var commands = map[lab.Component]func() *cobra.Command{
	lab.Etcd:                      newEtcdCommand,
	lab.APIServer:                 apiserver.NewAPIServerCommand,
	lab.ControllerManager:         stock.NewControllerManagerCommand,
	lab.HoldfastControllerManager: func() *cobra.Command { return controllermanager.NewCommand(os.Args[2:]) },
	lab.Scheduler:                 func() *cobra.Command { return scheduler.NewSchedulerCommand() },
}

// IsServer reports whether Run knows c.
func IsServer(c lab.Component) bool { return commands[c] != nil }

// Run runs a server and returns its exit code.
func Run(c lab.Component, args []string) int {
	cmd := commands[c]()
	cmd.SetArgs(args)
	return cli.Run(cmd)
}
