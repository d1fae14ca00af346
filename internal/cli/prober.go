package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/prober"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// At rest a prober keeps much for each tenant, and makes little garbage. In a surge it is short of CPU.
const restGCPercent, surgeGCPercent = 35, 100

func tuneProberGC(surging bool) {
	if surging {
		setDefaultGCPercent(surgeGCPercent)
	} else {
		setDefaultGCPercent(restGCPercent)
	}
}

type proberFlags struct {
	daemon.Flags
	configFile string
	namespaces tenant.Namespaces
}

func newProberCommand() *cobra.Command {
	var f proberFlags
	var usual election.Config
	cmd := &cobra.Command{
		Use:   "prober --config-file FILE",
		Short: "Stop a tenant's harmful controllers during a meltdown, and restore them after",
		Long: `The prober runs in the cluster that hosts control planes. When most kubelets of a
tenant stop renewing their leases, it scales that tenant's dependents to zero before
the first node is NotReady. It restores them when the kubelets are back.

It takes the flags, config file and annotations of dependency-watchdog's prober. If one of
the three --leader-elect-* timings is given, the others default to its 15s, 10s and 2s.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f.settleElection(cmd.Flags(), usual)
			return f.Run(cmd.Context(), f.describe)
		},
	}
	f.Register(cmd.Flags())
	usual = f.Election
	daemon.RedefineElection(cmd.Flags(), shortElection)
	cmd.Flags().StringVar(&f.configFile, "config-file", "", "the config file (required)")
	f.RegisterObserveOnly(cmd.Flags(), "report holds, but never take the election Lease or write to a dependent")
	cmd.Flags().Var(&f.namespaces, "tenant-namespaces", "the namespaces that may have tenants: names, or patterns such as cluster-* (default: all)")
	cmd.Flags().Int("concurrent-reconciles", 1, "has no effect: all tenants are always handled at once")
	return cmd
}

// shortElection lets a standby take over in time even if the leader dies just before
// its verdict, which 15 s do not.
var shortElection = election.Config{LeaseDuration: 8 * time.Second, RenewDeadline: 6 * time.Second, RetryPeriod: time.Second}

// settleElection gives an operator who has set one timing the usual defaults of the
// others, since the three constrain each other.
func (f *proberFlags) settleElection(flags *pflag.FlagSet, usual election.Config) {
	const lease, renew, retry = "leader-elect-lease-duration", "leader-elect-renew-deadline", "leader-elect-retry-period"
	if !slices.ContainsFunc([]string{lease, renew, retry}, flags.Changed) {
		return
	}
	if !flags.Changed(lease) {
		f.Election.LeaseDuration = usual.LeaseDuration
	}
	if !flags.Changed(renew) {
		f.Election.RenewDeadline = usual.RenewDeadline
	}
	if !flags.Changed(retry) {
		f.Election.RetryPeriod = usual.RetryPeriod
	}
}

func (f *proberFlags) describe(log klog.Logger) (daemon.Spec, error) {
	tuneProberGC(false)
	cfg, err := loadConfig(log, f.configFile, prober.ParseConfig)
	return daemon.Spec{Name: "prober", Lease: prober.LeaseName, Annotates: true, New: func(runtime daemon.Runtime) (daemon.Part, error) {
		return prober.New(cfg, prober.Options{Runtime: runtime, Namespaces: f.namespaces, Surge: tuneProberGC})
	}}, err
}
