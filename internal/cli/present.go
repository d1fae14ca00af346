package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
)

// The values of --present.
const (
	fromCluster          = "cluster"
	fromKubeStateMetrics = "kube-state-metrics"
	fromNowhere          = "none"
)

// presentFlags say where the present requests are read.
type presentFlags struct {
	// presentSource is empty for kube-state-metrics if it is there. The kubeconfig's current
	// context is not taken unasked, since it may be another cluster than the usage is of.
	presentSource       string
	kubeconfig, context string
}

func (f *presentFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.presentSource, "present", "", "the `source` of the present requests: cluster, kube-state-metrics or none (default: kube-state-metrics, if Prometheus has it)")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "read the present requests from the cluster of this `file`")
	flags.StringVar(&f.context, "context", "", "read the present requests from the cluster of this `context`")
}

func (f *presentFlags) checkPresent(hasPrometheus bool) error {
	namesCluster := f.kubeconfig != "" || f.context != ""
	switch {
	case !slices.Contains([]string{"", fromCluster, fromKubeStateMetrics, fromNowhere}, f.presentSource):
		return fmt.Errorf("--present must be cluster, kube-state-metrics or none, not %q", f.presentSource)
	case f.presentSource == fromKubeStateMetrics && !hasPrometheus:
		return errors.New("--present kube-state-metrics is for --prometheus, not for a file")
	case namesCluster && f.presentSource == "":
		f.presentSource = fromCluster
	case namesCluster && f.presentSource != fromCluster:
		return fmt.Errorf("--kubeconfig and --context are for --present cluster, not %s", f.presentSource)
	}
	return nil
}

// readPresent returns the present requests of the source's workloads, or none if nothing has them and nothing was named.
func (f *historyFlags) readPresent(ctx context.Context, source history.Source, progress *progress) (workloads present.Workloads, err error) {
	if f.presentSource == fromNowhere {
		return workloads, nil
	}
	progress.show("Reading the present requests")
	// Beside a cluster, kube-state-metrics still knows the kills of pods that are gone.
	if f.server != nil {
		workloads, err = present.FromKubeStateMetrics(ctx, f.server, source, f.since(), f.until)
	}
	switch {
	case f.presentSource == fromKubeStateMetrics && err == nil && !workloads.Covers(source):
		return workloads, errors.New("the Prometheus has no series of kube-state-metrics 2 for any of the workloads; try --present cluster")
	case f.presentSource == fromKubeStateMetrics:
		return workloads, err
	case err != nil:
		progress.warn("kube-state-metrics is left out: %v", err)
	}
	if f.presentSource == "" {
		return workloads, nil
	}
	inCluster, err := f.readCluster(ctx, source)
	inCluster.AddKills(workloads)
	return inCluster, err
}

func (f *historyFlags) readCluster(ctx context.Context, source history.Source) (present.Workloads, error) {
	config, err := kubeconfigLoader(f.kubeconfig, f.context).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return present.Workloads{}, errors.New("there is no kubeconfig to read the workloads with; give --kubeconfig, or --present kube-state-metrics")
	} else if err != nil {
		return present.Workloads{}, err
	}
	config.QPS, config.Burst, config.Timeout, config.ContentType = 50, 100, time.Minute, runtime.ContentTypeProtobuf
	// Some namespaces are read one by one, which needs no permission in the others.
	const few = 10
	namespaces := present.Namespaces(source)
	if namespaces[0] == "" || len(namespaces) > few && len(f.namespaces) == 0 {
		namespaces = []string{""}
	}
	workloads, err := present.FromCluster(ctx, config, namespaces, f.since())
	if err != nil {
		return workloads, fmt.Errorf("read the present requests from %s: %w", config.Host, err)
	}
	if !workloads.Covers(source) {
		return workloads, fmt.Errorf("the cluster at %s has none of the workloads, such as %q; is --context right?", config.Host, source[0].Workload)
	}
	return workloads, nil
}
