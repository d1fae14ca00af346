package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/weeder"
)

type weederFlags struct {
	daemon.Flags
	configFile string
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
		RunE: func(cmd *cobra.Command, _ []string) error { return f.Run(cmd.Context(), f.describe) },
	}
	flags := cmd.Flags()
	f.Register(flags)
	flags.Lookup("kube-api-qps").Usage = "requests a second to the host; leader election is exempt"
	flags.StringVar(&f.configFile, "config-file", "", "the config file (required)")
	f.RegisterObserveOnly(flags, "report pods, but never take the election Lease or delete one")
	flags.Int("concurrent-reconciles", 1, "has no effect: all Services are always handled at once")
	return cmd
}

func (f *weederFlags) describe(log klog.Logger) (daemon.Spec, error) {
	cfg, err := loadConfig(log, f.configFile, weeder.ParseConfig)
	return daemon.Spec{Name: "weeder", Lease: weeder.LeaseName, New: func(runtime daemon.Runtime) (daemon.Part, error) {
		return weeder.New(cfg, runtime)
	}}, err
}
