package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/buildinfo"
	"github.com/holdfast-k8s/holdfast/internal/diagnostics"
	"github.com/holdfast-k8s/holdfast/internal/gateway"
)

// gatewayGCPercent trades a little memory for CPU. A proxy's live heap is so small
// that at Go's default the collector runs many times a second under load.
const gatewayGCPercent = 200

type gatewayFlags struct {
	daemonFlags
	addressing   addressingFlags
	proxy        proxyFlags
	serviceSyncs int
}

func newGatewayCommand() *cobra.Command {
	var f gatewayFlags
	cmd := &cobra.Command{
		Use:   "gateway",
		Short: "Serve Gateways, and Services of type LoadBalancer",
		Long: `The gateway is a Gateway API controller and its proxy in one process. It serves the
GatewayClasses whose controllerName is holdfast.dev/gateway, and the Services whose
loadBalancerClass is. An LBPolicy sets health checks, affinity, timeouts and logs.

Access logs go to standard output, and all else to standard error.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			return f.run(ctx, cmd.OutOrStdout())
		},
	}
	f.register(cmd.Flags())
	return cmd
}

func (f *gatewayFlags) register(flags *pflag.FlagSet) {
	f.registerAtHome(flags, "write statuses")
	flags.Lookup("kube-api-qps").Usage = "requests a second to each API group; leader election is exempt"
	f.addressing.register(flags)
	f.proxy.register(flags)
	flags.IntVar(&f.serviceSyncs, "concurrent-service-syncs", 1, "Services of type LoadBalancer whose status may be written at once")
}

func (f *gatewayFlags) run(ctx context.Context, accessLog io.Writer) error {
	log := f.logger()
	ctx = klog.NewContext(ctx, log)
	opts, err := f.options()
	if err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gatewayGCPercent)
	}
	registry := diagnostics.NewRegistry()
	opts.Proxy.Registerer, opts.Proxy.AccessLog, opts.Proxy.Logger = registry, accessLog, log
	g, err := gateway.New(opts)
	if err != nil {
		return err
	}
	stopServing, err := f.serve(ctx, registry, g.Ready)
	if err != nil {
		return err
	}
	defer stopServing()

	log.Info("Starting the gateway", "version", buildinfo.Version(), "apiServer", opts.Cluster.Host, "leaderElection", f.elect)
	defer log.Info("Stopped the gateway")
	return g.Run(ctx)
}

func (f *gatewayFlags) options() (opts gateway.Options, err error) {
	if opts.ServiceSyncs = f.serviceSyncs; f.serviceSyncs < 1 {
		return opts, fmt.Errorf("--concurrent-service-syncs must be at least 1, got %d", f.serviceSyncs)
	}
	if opts.Addressing, err = f.addressing.parse(); err != nil {
		return opts, err
	}
	if opts.Proxy, err = f.proxy.parse(); err != nil {
		return opts, err
	}
	if opts.Cluster, err = f.cluster("holdfast-gateway"); err != nil {
		return opts, err
	}
	f.election.Lease.Name = gateway.LeaseName
	opts.Seat, err = f.seat(opts.Cluster)
	return opts, err
}
