package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/recommender"
	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

type recommenderFlags struct {
	daemon.Flags
	opts                  recommender.Options
	floorCPU, floorMemory float64
	leastBump             float64
	maxCPU, maxMemory     resource.QuantityValue
	prometheus            history.PrometheusOptions
	historyLength, lease  string
}

func newRecommenderCommand() *cobra.Command {
	var f recommenderFlags
	cmd := &cobra.Command{
		Use:   "recommender",
		Short: "Recommend CPU and memory requests for VerticalPodAutoscalers",
		Long: `The recommender fills in the status of the VerticalPodAutoscalers that name holdfast in
spec.recommenders. With --recommender-name=default it replaces the stock recommender.
The stock updater and admission controller apply what it recommends.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.Run(cmd.Context(), f.describe) },
	}
	f.register(cmd.Flags())
	return cmd
}

func (f *recommenderFlags) register(flags *pflag.FlagSet) {
	f.RegisterInCluster(flags, "recommend")
	flags.StringVar(&f.lease, "leader-elect-resource-name", "", "name of the election Lease (default: holdfast-recommender-NAME)")

	o := &f.opts
	flags.StringVar(&o.Scope.Recommender, "recommender-name", "holdfast", "take the VPAs that have this `NAME` in spec.recommenders; default also takes those that have none")
	flags.StringVar(&o.Scope.Namespace, "vpa-object-namespace", "", "the only namespace to work in (default: all)")
	flags.StringSliceVar(&o.Scope.Ignored, "ignored-vpa-object-namespaces", nil, "namespaces to leave out")
	flags.BoolVar(&o.Scope.Nodes, "fit-largest-node", true, "recommend no more than the largest node has; turn it off if larger nodes are made on demand")
	f.RegisterObserveOnly(flags, "compute for every VPA and export metrics, but take no Lease and write nothing")
	flags.DurationVar(&o.Interval, "recommender-interval", time.Minute, "time between readings of the pods' usage")
	flags.IntVar(&o.StatusWorkers, "update-worker-count", 10, "statuses that may be written at once")
	flags.Float32Var(&o.CheckpointRate, "checkpoint-qps", 10, "checkpoints written in a second, at most; those after an OOM kill are exempt")

	s := &o.Settings
	flags.Float64Var(&f.floorCPU, "pod-recommendation-min-cpu-millicores", float64(sizing.Floor.CPU), "least CPU for a pod, shared among its containers")
	flags.Float64Var(&f.floorMemory, "pod-recommendation-min-memory-mb", float64(sizing.Floor.Memory>>20), "least memory for a pod in MiB, shared among its containers")
	flags.Var(&f.maxCPU, "container-recommendation-max-allowed-cpu", "most CPU for a container whose policy has no maxAllowed (default: none)")
	flags.Var(&f.maxMemory, "container-recommendation-max-allowed-memory", "most memory for a container whose policy has no maxAllowed (default: none)")
	flags.Float64Var(&s.Bump.Ratio, "oom-bump-up-ratio", advice.DefaultBump.Ratio, "factor by which an OOM kill raises memory")
	flags.Float64Var(&f.leastBump, "oom-min-bump-up-bytes", float64(advice.DefaultBump.Least), "least by which an OOM kill raises memory")
	flags.Lookup("oom-min-bump-up-bytes").DefValue = "104857600"
	flags.Int64Var(&s.Step.CPU, "round-cpu-millicores", 1, "round CPU up to a multiple of this")
	flags.Int64Var(&s.Step.Memory, "round-memory-bytes", 1, "round memory up to a multiple of this")
	flags.BoolVar(&s.WholeCPUs, "cpu-integer-post-processor-enabled", false, "round up to whole CPUs where a VPA's annotation asks for it")

	f.prometheus.AddFlags(flags)
	flags.StringVar(&f.historyLength, "history-length", "8d", "how far back to read from Prometheus")
	acceptStockFlags(flags)
}

func (f *recommenderFlags) describe(log klog.Logger) (daemon.Spec, error) {
	opts, err := f.options(log)
	lease := cmp.Or(f.lease, recommender.LeaseName(opts.Scope.Recommender))
	return daemon.Spec{Name: "recommender", Lease: lease, New: func(runtime daemon.Runtime) (daemon.Part, error) {
		opts.Runtime = runtime
		return recommender.New(opts)
	}}, err
}

// options checks the flags that need no cluster.
func (f *recommenderFlags) options(log logr.Logger) (recommender.Options, error) {
	o, s := f.opts, f.opts.Settings
	const most = advice.MaxAmount
	for _, r := range []struct {
		flag               string
		value, least, most float64
	}{
		{"update-worker-count", float64(o.StatusWorkers), 1, 1000},
		{"checkpoint-qps", float64(o.CheckpointRate), 0.125, 10_000},
		{"pod-recommendation-min-cpu-millicores", f.floorCPU, 0, most},
		{"pod-recommendation-min-memory-mb", f.floorMemory, 0, most >> 20},
		{"container-recommendation-max-allowed-cpu", f.maxCPU.AsApproximateFloat64(), 0, most / 1000},
		{"container-recommendation-max-allowed-memory", f.maxMemory.AsApproximateFloat64(), 0, most},
		{"oom-bump-up-ratio", s.Bump.Ratio, 1, 100},
		{"oom-min-bump-up-bytes", f.leastBump, 0, most},
		{"round-cpu-millicores", float64(s.Step.CPU), 1, most},
		{"round-memory-bytes", float64(s.Step.Memory), 1, most},
	} {
		if within := r.least <= r.value && r.value <= r.most; !within {
			return o, fmt.Errorf("--%s must be from %g to %.0f, got %g", r.flag, r.least, r.most, r.value)
		}
	}
	o.Settings.Floor = sizing.Resources{CPU: int64(f.floorCPU), Memory: int64(f.floorMemory * (1 << 20))}
	o.Settings.Max = sizing.Resources{CPU: advice.Amount(corev1.ResourceCPU, f.maxCPU.Quantity), Memory: advice.Amount(corev1.ResourceMemory, f.maxMemory.Quantity)}
	o.Settings.Bump.Least = int64(f.leastBump)
	if o.Interval <= 0 {
		return o, fmt.Errorf("--recommender-interval must be positive, got %s", o.Interval)
	}

	// The name goes into a label and the name of the Lease.
	name := o.Scope.Recommender
	if problems := slices.Concat(validation.IsDNS1123Subdomain(name), validation.IsValidLabelValue(name)); len(problems) > 0 {
		return o, fmt.Errorf("--recommender-name %q: %s", name, problems[0])
	}
	if o.Scope.Namespace != "" && len(o.Scope.Ignored) > 0 {
		return o, errors.New("--vpa-object-namespace cannot be combined with --ignored-vpa-object-namespaces")
	}
	for i, namespace := range o.Scope.Ignored {
		o.Scope.Ignored[i] = strings.TrimSpace(namespace)
	}
	for _, namespace := range slices.Concat(o.Scope.Ignored, []string{o.Scope.Namespace}) {
		if namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
			return o, fmt.Errorf("--vpa-object-namespace or --ignored-vpa-object-namespaces: %q is not the name of a namespace", namespace)
		}
	}

	length, err := model.ParseDuration(f.historyLength)
	if err != nil || length <= 0 {
		return o, fmt.Errorf("--history-length must be a time such as 8d or 36h, got %q", f.historyLength)
	}
	if o.HistoryLength = time.Duration(length); f.prometheus.URL != "" {
		f.prometheus.Warn = func(warning string) { log.Info("Prometheus warns", "warning", warning) }
		o.Prometheus, err = history.NewPrometheus(f.prometheus)
	}
	return o, err
}
