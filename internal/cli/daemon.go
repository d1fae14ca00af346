package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/holdfast-k8s/holdfast/internal/diagnostics"
	"github.com/holdfast-k8s/holdfast/internal/election"
	"github.com/holdfast-k8s/holdfast/internal/tuning"
)

// daemonFlags are the flags of a part that runs in a cluster. Their names and
// defaults are dependency-watchdog's, except that pprof is off.
type daemonFlags struct {
	kubeconfig string
	qps        float32
	burst      int
	addresses  diagnostics.Addresses
	elect      bool
	election   election.Config
	log        zap.Options

	tuner *tuning.Tuner // set by cluster
}

func (f *daemonFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig of the host cluster (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	flags.Float32Var(&f.qps, "kube-api-qps", rest.DefaultQPS, "requests a second to the host; lowering and leader election are exempt")
	flags.IntVar(&f.burst, "kube-api-burst", rest.DefaultBurst, "requests that may exceed --kube-api-qps in a burst")

	flags.StringVar(&f.addresses.Metrics, "metrics-bind-addr", ":9643", "address of /metrics, or 0 for none")
	flags.StringVar(&f.addresses.Health, "health-bind-addr", ":9644", "address of /healthz and /readyz, or 0 for none")
	flags.StringVar(&f.addresses.Profiling, "pprof-bind-addr", "", "address of /debug/pprof, which has no authentication (default: none)")

	flags.BoolVar(&f.elect, "enable-leader-election", false, "act only while holding the election Lease")
	flags.StringVar(&f.election.Lease.Namespace, "leader-election-namespace", "garden", "namespace of the election Lease")
	flags.DurationVar(&f.election.LeaseDuration, "leader-elect-lease-duration", 15*time.Second, "how long a standby waits for a silent leader")
	flags.DurationVar(&f.election.RenewDeadline, "leader-elect-renew-deadline", 10*time.Second, "how long a leader that cannot renew goes on acting")
	flags.DurationVar(&f.election.RetryPeriod, "leader-elect-retry-period", 2*time.Second, "time between attempts to take or renew the Lease")

	f.log.TimeEncoder = zapcore.RFC3339NanoTimeEncoder
	f.log.StacktraceLevel = zapcore.PanicLevel // errors here are about clusters, not about code
	logFlags := flag.NewFlagSet("", flag.ContinueOnError)
	f.log.BindFlags(logFlags)
	flags.AddGoFlagSet(logFlags)
	flags.Lookup("zap-devel").Usage = "log for a console, at debug level"
	flags.Lookup("zap-time-encoding").Usage = "epoch, millis, nano, iso8601, rfc3339 or rfc3339nano (default rfc3339nano)"
}

// registerAtHome is register for a part that serves the cluster it runs in, and takes
// over no command line from dependency-watchdog. duty is what only its leader does.
func (f *daemonFlags) registerAtHome(flags *pflag.FlagSet, duty string) {
	f.register(flags)
	redefine(flags, "kubeconfig", "", "kubeconfig of the cluster (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	redefine(flags, "kube-api-qps", "50", "requests a second to the API server; leader election is exempt")
	redefine(flags, "kube-api-burst", "100", "requests that may exceed --kube-api-qps in a burst")
	redefine(flags, "enable-leader-election", "true", duty+" only while holding the election Lease")
	redefine(flags, "leader-election-namespace", "", "namespace of the election Lease (default: the kubeconfig's, or the pod's)")
}

// redefine gives a registered flag another default and description.
func redefine(flags *pflag.FlagSet, name, value, usage string) {
	f := flags.Lookup(name)
	utilruntime.Must(f.Value.Set(value))
	f.DefValue, f.Usage = value, usage
}

// logger also takes over client-go's output.
func (f *daemonFlags) logger() logr.Logger {
	log := zap.New(zap.UseFlagOptions(&f.log))
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	return log
}

// loader finds a cluster as kubectl does.
func (f *daemonFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
}

// cluster returns the config of a part's own cluster. Its rate limit yields to the
// ControllerReconciler that is named after the part.
func (f *daemonFlags) cluster(part string) (*rest.Config, error) {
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
	config.UserAgent = part
	if f.tuner, err = tuning.New(part, config); err != nil {
		return nil, err
	}
	return f.tuner.Limit(config), nil
}

// serve starts what every replica runs beside its work: the endpoints, and tuning.
// It must follow cluster.
func (f *daemonFlags) serve(ctx context.Context, metrics prometheus.Gatherer, ready func() bool) (stop func(), err error) {
	stopServing, err := diagnostics.Serve(ctx, f.addresses, metrics, ready)
	if err != nil {
		return nil, err
	}
	stopTuning := f.tuner.Start(ctx)
	return func() {
		stopTuning()
		stopServing()
	}, nil
}

func (f *daemonFlags) seat(cluster *rest.Config) (seat *election.Seat, err error) {
	if lease := &f.election.Lease; lease.Namespace == "" {
		if lease.Namespace, _, err = f.loader().Namespace(); err != nil {
			return nil, fmt.Errorf("cannot choose a --leader-election-namespace: %w", err)
		}
	}
	if !f.elect {
		return election.Unopposed(), nil
	}
	if seat, err = election.New(cluster, f.election); err != nil {
		return nil, fmt.Errorf("the --leader-elect-* flags: %w", err)
	}
	return seat, nil
}
