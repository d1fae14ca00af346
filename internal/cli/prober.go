package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/buildinfo"
	"github.com/holdfast-k8s/holdfast/internal/diagnostics"
	"github.com/holdfast-k8s/holdfast/internal/election"
	"github.com/holdfast-k8s/holdfast/internal/prober"
)

type proberFlags struct {
	daemonFlags
	configFile  string
	observeOnly bool
	namespaces  namespacesFlag
}

func newProberCommand() *cobra.Command {
	var f proberFlags
	cmd := &cobra.Command{
		Use:   "prober --config-file FILE",
		Short: "Stop a tenant's harmful controllers during a meltdown, and restore them after",
		Long: `The prober runs in the cluster that hosts control planes. When most kubelets of a
tenant stop renewing their leases, it scales that tenant's dependents to zero before
the first node is marked. It restores them when the kubelets are back.

It takes the flags, config file and annotations of dependency-watchdog's prober. Unless
one of the three --leader-elect-* timings is given, they are 8s, 6s and 1s.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			f.hurryElection(cmd.Flags())
			return f.run(ctx)
		},
	}
	f.register(cmd.Flags())
	cmd.Flags().StringVar(&f.configFile, "config-file", "", "the config file (required)")
	cmd.Flags().BoolVar(&f.observeOnly, "observe-only", false, "report holds, but never take the election Lease or write to a dependent")
	cmd.Flags().Var(&f.namespaces, "tenant-namespaces", "the namespaces that may have tenants: names, or patterns such as cluster-* (default: all)")
	cmd.Flags().Int("concurrent-reconciles", 1, "has no effect: all tenants are always handled at once")
	return cmd
}

// hurryElection lets a standby take over in time even if the leader dies just before
// its verdict, which 15 s do not. The three timings constrain each other, so an
// operator who has set one keeps the usual defaults of the others.
func (f *proberFlags) hurryElection(flags *pflag.FlagSet) {
	if !slices.ContainsFunc([]string{"leader-elect-lease-duration", "leader-elect-renew-deadline", "leader-elect-retry-period"}, flags.Changed) {
		f.election.LeaseDuration, f.election.RenewDeadline, f.election.RetryPeriod = 8*time.Second, 6*time.Second, time.Second
	}
}

func (f *proberFlags) run(ctx context.Context) error {
	log := f.logger()
	ctx = klog.NewContext(ctx, log)
	cfg, err := loadConfig(log, f.configFile, prober.ParseConfig)
	if err != nil {
		return err
	}
	host, err := f.cluster("holdfast-prober")
	if err != nil {
		return err
	}
	f.election.Lease.Name = prober.LeaseName
	f.elect = f.elect && !f.observeOnly
	seat, err := f.seat(host)
	if !f.elect {
		seat, err = election.UnopposedAt(host, f.election) // for holdfast status to hear from it
	}
	if err != nil {
		return err
	}

	registry := diagnostics.NewRegistry()
	p, err := prober.New(cfg, prober.Options{
		Host:        host,
		Namespaces:  f.namespaces.Namespaces,
		Leadership:  seat,
		ObserveOnly: f.observeOnly,
		Lease:       f.election.Lease,
		Registerer:  registry,
	})
	if err != nil {
		return err
	}
	stopServing, err := f.serve(ctx, registry, p.Ready)
	if err != nil {
		return err
	}
	defer stopServing()

	log.Info("Starting the prober", "version", buildinfo.Version(), "observeOnly", f.observeOnly, "leaderElection", f.elect)
	seat.Run(ctx, p.Run)
	log.Info("Stopped the prober")
	return nil
}
