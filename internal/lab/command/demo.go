package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/demo"
)

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show one outage in two clusters, of which the prober protects one",
		Long: `Runs two clusters side by side, sends requests to a Service in each, cuts all
kubelets off and heals them. One cluster is protected by holdfast's prober.

It takes about two minutes, and exits 0 only if the protected cluster lost no
request, the other did, and all that the prober scaled down is back.`,
		Args: cobra.NoArgs,
		RunE: runDemo(demo.Prober),
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "controller-manager",
		Short: "Show the same outage under holdfast's controller manager and the stock one",
		Long: `Runs two clusters side by side, sends requests to a Service in each, cuts all
kubelets off and heals them. One cluster runs holdfast-controller-manager.

It takes about two minutes, and exits 0 only if that cluster lost no request, the
other did, and the hold has ended.`,
		Args: cobra.NoArgs,
		RunE: runDemo(demo.ControllerManager),
	}, &cobra.Command{
		Use:   "gateway",
		Short: "Kill one of two API servers behind the gateway, under load",
		Long: `Puts holdfast's gateway between the kubelets and two API servers, adds load, and
kills the server that the kubelets are connected to.

It takes about a minute and a half, and exits 0 only if no node was marked, every
kubelet went on renewing its lease, and the load was answered.`,
		Args: cobra.NoArgs,
		RunE: runDemo(demo.Gateway),
	}, &cobra.Command{
		Use:   "real",
		Short: "Show an outage on real nodes, under holdfast's controller manager and the stock one",
		Long: `Runs two kubeadm clusters with real kubelets, containerd, kube-proxy and CoreDNS. One gets
holdfast's controller manager, from a release of the checkout. In each a client pod calls a
Service by its DNS name, while the other workers' kubelets are cut off and healed.

Run it in the checkout, as root, after .ci/install-programs. Once the images are built it
takes at most six minutes. It exits 0 only if the protected cluster lost no request, the
other did, and the hold has ended.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			return inNamespace(cmd, true, nil, func() error { return runDemo(demo.Real)(cmd, args) })
		},
	}, newSentinelDemoCommand())
	return cmd
}

func newSentinelDemoCommand() *cobra.Command {
	var limit time.Duration
	cmd := &cobra.Command{
		Use:   "sentinel",
		Short: "Show a cut and a power loss on real nodes, with the sentinel and without",
		Long: `Runs two kubeadm clusters of real nodes, both under the stock controller manager. Helm installs
the chart in one, with sentinel.enabled=true. In each a client pod calls a Service by its DNS
name, while the other workers' kubelets and pods are cut off and healed. Then a worker that
does not run the leading writer loses power.

Run it in the checkout, as root, after .ci/install-programs. Once the images are built it
takes at most seven minutes. It exits 0 only if the protected cluster lost no request in the
cut, the other did, the hold has ended, and the dead node's endpoint went in time.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit <= 0 {
				return errors.New("--failover-limit must be positive")
			}
			show := func(ctx context.Context, l *lab.Lab, out io.Writer) error { return demo.Sentinel(ctx, l, out, limit) }
			return inNamespace(cmd, true, nil, func() error { return runDemo(show)(cmd, args) })
		},
	}
	cmd.Flags().DurationVar(&limit, "failover-limit", 5*time.Second, "how long the protected cluster may keep the dead node's endpoint")
	return cmd
}

// runDemo gives a demo or a drill a lab in a temporary directory, which stays if it fails.
func runDemo(show func(context.Context, *lab.Lab, io.Writer) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		dir, err := os.MkdirTemp("", "holdfast-"+cmd.Name()+"-")
		if err != nil {
			return err
		}
		l, err := newLab(dir)
		if err != nil {
			return err
		}
		err = show(cmd.Context(), l, cmd.OutOrStdout())
		l.Close()
		switch {
		case cmd.Context().Err() != nil:
			err = errors.New("interrupted")
		case err != nil:
			return fmt.Errorf("%w\nLogs are in %s", err, l.LogDir())
		}
		return errors.Join(err, os.RemoveAll(dir))
	}
}
