package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/prober"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

type proberFlags struct {
	daemon.Flags
	configFile string
	namespaces tenant.Namespaces
}

func newProberCommand() *cobra.Command {
	var f proberFlags
	cmd := &cobra.Command{
		Use:   "prober --config-file FILE",
		Short: "Stop a tenant's harmful controllers during a meltdown, and restore them after",
		Long: `The prober runs in the cluster that hosts control planes. When most kubelets of a
tenant stop renewing their leases, it scales that tenant's dependents to zero before
the first node is NotReady. It restores them when the kubelets are back.

It takes the flags, config file and annotations of dependency-watchdog's prober. Unless
one of the three --leader-elect-* timings is given, they are 8s, 6s and 1s.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f.shortenElection(cmd.Flags())
			return f.Run(cmd.Context(), f.describe)
		},
	}
	f.Register(cmd.Flags())
	cmd.Flags().StringVar(&f.configFile, "config-file", "", "the config file (required)")
	f.RegisterObserveOnly(cmd.Flags(), "report holds, but never take the election Lease or write to a dependent")
	cmd.Flags().Var(&f.namespaces, "tenant-namespaces", "the namespaces that may have tenants: names, or patterns such as cluster-* (default: all)")
	cmd.Flags().Int("concurrent-reconciles", 1, "has no effect: all tenants are always handled at once")
	return cmd
}

// shortenElection lets a standby take over in time even if the leader dies just before
// its verdict, which 15 s do not. The three timings constrain each other, so an
// operator who has set one keeps the usual defaults of the others.
func (f *proberFlags) shortenElection(flags *pflag.FlagSet) {
	if !slices.ContainsFunc([]string{"leader-elect-lease-duration", "leader-elect-renew-deadline", "leader-elect-retry-period"}, flags.Changed) {
		f.Election.LeaseDuration, f.Election.RenewDeadline, f.Election.RetryPeriod = 8*time.Second, 6*time.Second, time.Second
	}
}

func (f *proberFlags) describe(log klog.Logger) (daemon.Spec, error) {
	cfg, err := loadConfig(log, f.configFile, prober.ParseConfig)
	return daemon.Spec{Name: "prober", Lease: prober.LeaseName, Annotates: true, New: func(runtime daemon.Runtime) (daemon.Part, error) {
		return prober.New(cfg, prober.Options{Runtime: runtime, Namespaces: f.namespaces})
	}}, err
}
