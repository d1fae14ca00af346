package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/buildinfo"
	"github.com/holdfast-k8s/holdfast/internal/diagnostics"
	"github.com/holdfast-k8s/holdfast/internal/weeder"
)

type weederFlags struct {
	daemonFlags
	configFile  string
	observeOnly bool
}

func newWeederCommand() *cobra.Command {
	var f weederFlags
	cmd := &cobra.Command{
		Use:   "weeder --config-file FILE",
		Short: "Restart crash-looping pods as soon as the Service that they need is back",
		Long: `When a Service goes from no ready endpoint to one, the weeder deletes the pods that
depend on it and are in CrashLoopBackOff, so that they do not wait out their back-off.

It takes the flags and config file of dependency-watchdog's weeder.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			return f.run(klog.NewContext(ctx, f.logger()))
		},
	}
	flags := cmd.Flags()
	f.register(flags)
	flags.Lookup("kube-api-qps").Usage = "requests a second to the host; leader election is exempt"
	flags.StringVar(&f.configFile, "config-file", "", "the config file (required)")
	flags.BoolVar(&f.observeOnly, "observe-only", false, "report pods, but never take the election Lease or delete one")
	flags.Int("concurrent-reconciles", 1, "has no effect: all Services are always handled at once")
	return cmd
}

func (f *weederFlags) run(ctx context.Context) error {
	log := klog.FromContext(ctx)
	cfg, err := loadConfig(log, f.configFile, weeder.ParseConfig)
	if err != nil {
		return err
	}
	cluster, err := f.cluster("holdfast-weeder")
	if err != nil {
		return err
	}
	f.election.Lease.Name, f.elect = weeder.LeaseName, f.elect && !f.observeOnly
	seat, err := f.seat(cluster)
	if err != nil {
		return err
	}

	registry := diagnostics.NewRegistry()
	w, err := weeder.New(cfg, weeder.Options{
		Cluster: cluster, Leading: seat.Leading, ObserveOnly: f.observeOnly, Lease: f.election.Lease, Registerer: registry,
	})
	if err != nil {
		return err
	}
	stopServing, err := f.serve(ctx, registry, w.Ready)
	if err != nil {
		return err
	}
	defer stopServing()

	log.Info("Starting the weeder", "version", buildinfo.Version(), "observeOnly", f.observeOnly, "leaderElection", f.elect)
	seat.Run(ctx, w.Run)
	log.Info("Stopped the weeder")
	return nil
}
