package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/gateway"
)

type gatewayFlags struct {
	daemon.Flags
	addressing   addressingFlags
	proxy        proxyFlags
	serviceSyncs int
	stateDir     string
	accessLog    io.Writer
}

func newGatewayCommand() *cobra.Command {
	var f gatewayFlags
	cmd := &cobra.Command{
		Use:   "gateway",
		Short: "Serve Gateways, and Services of type LoadBalancer",
		Long: `The gateway is a Gateway API controller and its proxy in one process. It serves the
GatewayClasses whose controllerName is holdfast.dev/gateway, and the Services whose
loadBalancerClass is. Policies set health checks, affinity, timeouts and logs.

Access logs go to standard output, and all else to standard error.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f.accessLog = cmd.OutOrStdout()
			ctx, stop := context.WithCancel(cmd.Context())
			var pacer sync.WaitGroup
			defer pacer.Wait()
			defer stop()
			pacer.Go(func() { paceGC(ctx) })
			return f.Run(ctx, f.describe)
		},
	}
	f.register(cmd.Flags())
	return cmd
}

func (f *gatewayFlags) register(flags *pflag.FlagSet) {
	f.RegisterInCluster(flags, "write statuses")
	flags.Lookup("kube-api-qps").Usage = "requests a second to each API group; leader election is exempt"
	f.addressing.register(flags)
	f.proxy.register(flags)
	flags.IntVar(&f.serviceSyncs, "concurrent-service-syncs", 1, "Services of type LoadBalancer whose status may be written at once")
	flags.StringVar(&f.stateDir, "state-dir", "", "where the table and its TLS keys are saved for a restart, or \"none\" (default: /dev/shm/holdfast in a pod, or else holdfast in the user's cache directory)")
}

func (f *gatewayFlags) describe(log klog.Logger) (daemon.Spec, error) {
	opts, err := f.options()
	opts.StateDir = stateDir(f.stateDir, log)
	opts.Proxy.AccessLog, opts.Proxy.Logger = f.accessLog, log
	return daemon.Spec{Name: "gateway", Lease: gateway.LeaseName, New: func(runtime daemon.Runtime) (daemon.Part, error) {
		opts.Runtime = runtime
		return gateway.New(opts)
	}}, err
}

func stateDir(flag string, log klog.Logger) string {
	switch flag {
	case "none":
		return ""
	case "":
		// A pod's /dev/shm is in memory, as a mounted Secret is. It is writable under a read-only root, and outlasts the container.
		if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
			return "/dev/shm/holdfast"
		}
		cache, err := os.UserCacheDir()
		if err != nil {
			log.Info("Not saving the table, so a restart needs the API server. Set --state-dir", "cause", err.Error())
			return ""
		}
		return filepath.Join(cache, "holdfast")
	}
	return flag
}

func (f *gatewayFlags) options() (opts gateway.Options, err error) {
	if opts.ServiceSyncs = f.serviceSyncs; f.serviceSyncs < 1 {
		return opts, fmt.Errorf("--concurrent-service-syncs must be at least 1, got %d", f.serviceSyncs)
	}
	if opts.Addressing, err = f.addressing.parse(); err != nil {
		return opts, err
	}
	opts.Proxy, err = f.proxy.parse()
	return opts, err
}
