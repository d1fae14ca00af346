package daemon

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/holdfast-k8s/holdfast/internal/daemon/diagnostics"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
)

const kubeconfigUsage = "kubeconfig of the cluster (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)"

// Flags are the flags of a part that runs in a cluster. Their names and
// defaults are dependency-watchdog's, except that pprof is off.
type Flags struct {
	// Election has the Lease's namespace and the timings. The name comes from the [Spec].
	Election election.Config

	kubeconfig         string
	qps                float32
	burst              int
	addresses          diagnostics.Addresses
	elect, observeOnly bool
	log                zap.Options
}

// Register adds the flags of a part that runs in a host, in dependency-watchdog's place.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig of the host cluster (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	flags.Float32Var(&f.qps, "kube-api-qps", rest.DefaultQPS, "requests a second to the host; scaling down and leader election are exempt")
	flags.IntVar(&f.burst, "kube-api-burst", rest.DefaultBurst, "requests that may exceed --kube-api-qps in a burst")

	flags.StringVar(&f.addresses.Metrics, "metrics-bind-addr", ":9643", "address of /metrics, or 0 for none")
	flags.StringVar(&f.addresses.Health, "health-bind-addr", ":9644", "address of /healthz and /readyz, or 0 for none")
	flags.StringVar(&f.addresses.Profiling, "pprof-bind-addr", "", "address of /debug/pprof, which has no authentication (default: none)")

	flags.BoolVar(&f.elect, "enable-leader-election", false, "act only while holding the election Lease")
	flags.StringVar(&f.Election.Lease.Namespace, "leader-election-namespace", "garden", "namespace of the election Lease")
	flags.DurationVar(&f.Election.LeaseDuration, "leader-elect-lease-duration", 15*time.Second, "how long a standby waits for a silent leader")
	flags.DurationVar(&f.Election.RenewDeadline, "leader-elect-renew-deadline", 10*time.Second, "how long a leader that cannot renew goes on acting")
	flags.DurationVar(&f.Election.RetryPeriod, "leader-elect-retry-period", 2*time.Second, "time between attempts to take or renew the Lease")

	f.log.TimeEncoder = zapcore.RFC3339NanoTimeEncoder
	f.log.StacktraceLevel = zapcore.PanicLevel // errors here are about clusters, not about code
	logFlags := flag.NewFlagSet("", flag.ContinueOnError)
	f.log.BindFlags(logFlags)
	flags.AddGoFlagSet(logFlags)
	flags.Lookup("zap-devel").Usage = "log for a console, at debug level"
	flags.Lookup("zap-time-encoding").Usage = "epoch, millis, nano, iso8601, rfc3339 or rfc3339nano (default rfc3339nano)"
}

// RegisterInCluster is Register for a part that serves the cluster it runs in, and so needs
// none of dependency-watchdog's defaults. duty is what only its leader does.
func (f *Flags) RegisterInCluster(flags *pflag.FlagSet, duty string) {
	f.Register(flags)
	redefine(flags, "kubeconfig", "", kubeconfigUsage)
	redefine(flags, "kube-api-qps", "50", "requests a second to the API server; leader election is exempt")
	redefine(flags, "kube-api-burst", "100", "requests that may exceed --kube-api-qps in a burst")
	redefine(flags, "enable-leader-election", "true", duty+" only while holding the election Lease")
	redefine(flags, "leader-election-namespace", "", "namespace of the election Lease (default: the kubeconfig's, or the pod's)")
}

// RegisterClient adds only what [Flags.Cluster] needs, for a command that runs once.
func (f *Flags) RegisterClient(flags *pflag.FlagSet) {
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", kubeconfigUsage)
	f.qps, f.burst = 50, 100
}

// RedefineElection gives the election's timings other defaults.
func RedefineElection(flags *pflag.FlagSet, defaults election.Config) {
	for name, d := range map[string]time.Duration{
		"leader-elect-lease-duration": defaults.LeaseDuration,
		"leader-elect-renew-deadline": defaults.RenewDeadline,
		"leader-elect-retry-period":   defaults.RetryPeriod,
	} {
		redefine(flags, name, d.String(), flags.Lookup(name).Usage)
	}
}

// RegisterObserveOnly adds --observe-only, which sets [Runtime.ObserveOnly].
func (f *Flags) RegisterObserveOnly(flags *pflag.FlagSet, usage string) {
	flags.BoolVar(&f.observeOnly, "observe-only", false, usage)
}

// redefine gives a registered flag another default and description.
func redefine(flags *pflag.FlagSet, name, value, usage string) {
	f := flags.Lookup(name)
	utilruntime.Must(f.Value.Set(value))
	f.DefValue, f.Usage = value, usage
}

// loader finds a cluster as kubectl does.
func (f *Flags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
}

// Cluster returns the one that the flags name.
func (f *Flags) Cluster(userAgent string) (*rest.Config, error) {
	if f.burst < 0 {
		return nil, fmt.Errorf("--kube-api-burst must not be negative, got %d", f.burst)
	}
	config, err := f.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster to connect to: pass --kubeconfig, set $KUBECONFIG, or run in a pod")
	} else if err != nil {
		return nil, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	config.QPS, config.Burst = cmp.Or(f.qps, rest.DefaultQPS), cmp.Or(f.burst, rest.DefaultBurst)
	config.UserAgent = userAgent
	return config, nil
}
