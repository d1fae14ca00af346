package cli

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
	"github.com/holdfast-k8s/holdfast/internal/sentinel"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

type sentinelFlags struct {
	daemon.Flags
	cfg                    sentinel.Config
	listen, partialTimeout string
}

func newSentinelCommand() *cobra.Command {
	f := sentinelFlags{cfg: sentinel.DefaultConfig()}
	cmd := &cobra.Command{
		Use:   "sentinel",
		Short: "Keep cut-off nodes Ready on any cluster, and remove a dead node's endpoints within seconds",
		Long: `This is one of the sentinel's writers. It needs the admission policy and the agents,
which the chart installs along with it under sentinel.enabled=true.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.Run(cmd.Context(), func(klog.Logger) (daemon.Spec, error) { return f.describe(cmd.Context()) })
		},
	}
	flags, cfg := cmd.Flags(), &f.cfg
	f.RegisterInCluster(flags, "write")
	daemon.RedefineElection(flags, sentinel.DefaultElection)
	flags.StringVar(&f.listen, "listen-addr", fmt.Sprint(":", wire.WriterPort), "address to which the agents connect")
	flags.StringVar(&cfg.Pod, "pod-name", "", "name of its own pod, in the namespace of the election Lease (default: the host name)")
	flags.StringVar(&cfg.AgentAccount, "agent-service-account", cfg.AgentAccount, "ServiceAccount of the agents' pods, in that namespace")
	flags.DurationVar(&cfg.Grace, "node-monitor-grace-period", cfg.Grace, "as this cluster's controller manager has it")
	flags.DurationVar(&cfg.MaxHold, "max-hold", cfg.MaxHold, "how long the policy holds nodes while no writer reaches the API server")
	flags.Float64Var(&cfg.FailureFraction, "failure-fraction", cfg.FailureFraction, "share of the workers that must be late to hold those on which there is no evidence")
	flags.StringVar(&f.partialTimeout, "partial-timeout", cfg.PartialTimeout.String(), `how long a few cut-off nodes are held, and nodes without evidence while a fifth or more renew, or "never"`)
	flags.BoolVar(&cfg.FastFailover, "fast-failover", cfg.FastFailover, "remove the endpoints of a node as soon as the other nodes find it dead")
	flags.BoolVar(&cfg.ObserveOnly, "observe-only", false, "report verdicts, but have the policy refuse nothing, and change no node or pod")
	cmd.AddCommand(newSentinelUninstallCommand())
	return cmd
}

func (f *sentinelFlags) describe(ctx context.Context) (spec daemon.Spec, err error) {
	if f.cfg.PartialTimeout, err = hold.ParsePartialTimeout(f.partialTimeout); err != nil {
		return spec, fmt.Errorf("--partial-timeout: %w", err)
	}
	if f.cfg.Pod == "" {
		if f.cfg.Pod, err = os.Hostname(); err != nil {
			return spec, err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
	if err != nil {
		return spec, fmt.Errorf("--listen-addr: %w", err)
	}
	writer, err := sentinel.New(f.cfg, sentinel.Network{Listener: listener, Dial: witness.Direct, DialAPI: witness.Direct})
	if err != nil {
		listener.Close()
		return spec, err
	}
	return daemon.Spec{Name: "sentinel", Lease: wire.LeaseName, Connect: writer.Connect, New: writer.Part}, nil
}

func newSentinelUninstallCommand() *cobra.Command {
	var f daemon.Flags
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the hold's taint and condition from all nodes",
		Long: `The chart runs this after helm uninstall. Run it yourself if you have removed the sentinel
in another way during a hold. A sentinel that still runs would put them back.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, err := f.Cluster("holdfast-sentinel")
			if err != nil {
				return err
			}
			core, err := corev1client.NewForConfig(cluster)
			if err != nil {
				return err
			}
			cleared, err := nodehold.Clear(cmd.Context(), core)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Removed the hold from %d nodes.\n", cleared)
			}
			return err
		},
	}
	f.RegisterClient(cmd.Flags())
	return cmd
}
