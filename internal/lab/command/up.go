package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/control"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
)

const concurrentTenantStarts = 4

type upOptions struct {
	dir            control.Dir
	nodes, tenants int
	zones          []string
	grace, renewal time.Duration
	real           bool
	manager        string
}

// managers are the values of --controller-manager.
var managers = map[string]lab.Component{"stock": lab.ControllerManager, "holdfast": lab.HoldfastControllerManager}

func newUpCommand() *cobra.Command {
	var o upOptions
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run a cluster, or a host with tenants, until Ctrl-C",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.real && !cmd.Flags().Changed("nodes") {
				o.nodes = defaultRealNodes
			}
			switch err := o.validate(); {
			case err != nil:
				return err
			case o.real:
				return o.runReal(cmd)
			case o.tenants > 0:
				return o.run(cmd.Context(), cmd.OutOrStdout(), o.startHost)
			default:
				return o.run(cmd.Context(), cmd.OutOrStdout(), o.startCluster)
			}
		},
	}
	addDirFlag(cmd, &o.dir)
	flags := cmd.Flags()
	flags.IntVar(&o.nodes, "nodes", 10, fmt.Sprintf("workers in each cluster; with --real the default is %d", defaultRealNodes))
	flags.StringSliceVar(&o.zones, "zones", []string{"a", "b", "c"}, "zones, given to the nodes in turn")
	flags.DurationVar(&o.grace, "grace", 40*time.Second, "how long a node may be silent before it is marked")
	flags.DurationVar(&o.renewal, "renewal", 10*time.Second, "how often a kubelet renews its lease")
	flags.IntVar(&o.tenants, "tenants", 0, "run a host with this many tenants instead of one cluster")
	flags.BoolVar(&o.real, "real", false, "run a kubeadm cluster of real nodes; it needs root, and .ci/install-programs")
	flags.StringVar(&o.manager, "controller-manager", "stock", "which controller manager to run: stock or holdfast")
	return cmd
}

func (o *upOptions) validate() error {
	switch {
	case o.nodes < 1:
		return fmt.Errorf("--nodes must be at least 1, not %d", o.nodes)
	case o.real && o.nodes > maxRealNodes:
		return fmt.Errorf("--nodes must be at most %d with --real, not %d", maxRealNodes, o.nodes)
	case o.real && o.tenants > 0:
		return errors.New("--real runs one cluster, and cannot be used with --tenants")
	case managers[o.manager] == "":
		return fmt.Errorf("--controller-manager must be stock or holdfast, not %q", o.manager)
	case o.tenants < 0:
		return fmt.Errorf("--tenants must not be negative, but is %d", o.tenants)
	case o.renewal < time.Second || o.renewal > time.Hour || o.renewal%time.Second != 0:
		return fmt.Errorf("--renewal must be whole seconds from 1s to 1h, not %s", o.renewal)
	case o.grace <= o.renewal:
		return fmt.Errorf("--grace (%s) must be longer than --renewal (%s), or healthy nodes are marked", o.grace, o.renewal)
	}
	for _, zone := range o.zones {
		if zone == "" || len(validation.IsValidLabelValue(zone)) > 0 {
			return fmt.Errorf("--zones: %q is not a valid label value", zone)
		}
	}
	return nil
}

func (o *upOptions) run(ctx context.Context, out io.Writer, start func(context.Context, *lab.Lab, io.Writer) (control.Clusters, error)) error {
	listener, release, err := o.dir.Claim()
	if err != nil {
		return err
	}
	defer release()
	l, err := newLab(o.dir.Work())
	if err != nil {
		return err
	}

	fmt.Fprintf(out, "Starting. Logs are in %s\n\n", l.LogDir())
	var ready atomic.Pointer[control.Clusters]
	served := make(chan error, 1)
	go func() { served <- control.Serve(ctx, listener, &ready) }() // It ends with the listener.
	clusters, err := start(ctx, l, out)
	if err == nil {
		ready.Store(&clusters)
		fmt.Fprintf(out, "Cut kubelets off and heal them from another terminal:\n\n"+
			"  holdfast-lab cut 70%% --dir %[1]s\n  holdfast-lab heal --dir %[1]s\n\n"+
			"The lab is up. Ctrl-C stops it and deletes its data.\n", shellQuote(string(o.dir)))
		err = <-served
	}
	l.Close()
	if ctx.Err() == nil {
		return err // The logs stay, to say why.
	}
	return os.RemoveAll(l.Dir())
}

func (o *upOptions) startCluster(ctx context.Context, l *lab.Lab, out io.Writer) (control.Clusters, error) {
	cluster, err := l.StartCluster(ctx, "lab", lab.ClusterOptions{ControllerManager: new(o.controllerManager()), Scheduler: true})
	if err != nil {
		return nil, err
	}
	nodes, err := fleet.Simulated(ctx, cluster, o.nodeOptions())
	if err != nil {
		return nil, err
	}
	if _, err := podmetrics.Start(ctx, cluster); err != nil {
		return nil, err
	}
	fmt.Fprintf(out, "Use the cluster:\n\n  export KUBECONFIG=%s\n  kubectl get nodes\n\n", shellQuote(cluster.KubeconfigPath()))
	return control.Clusters{cluster.Name: {Client: cluster.Client, Nodes: nodes}}, nil
}

func (o *upOptions) startHost(ctx context.Context, l *lab.Lab, out io.Writer) (control.Clusters, error) {
	h, err := host.Start(ctx, l, "host")
	if err != nil {
		return nil, err
	}
	tenants := make([]*host.Tenant, o.tenants)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(concurrentTenantStarts)
	for i := range tenants {
		g.Go(func() (err error) {
			if tenants[i], err = h.StartTenant(ctx, fmt.Sprint("tenant-", i), o.controllerManager(), fleet.Simulated, o.nodeOptions()); err != nil {
				return err
			}
			return tenants[i].Enrol(ctx)
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	config, err := l.WriteFile("prober.yaml", host.ProberConfig(o.grace))
	if err != nil {
		return nil, err
	}

	hostKubeconfig := shellQuote(h.KubeconfigPath())
	fmt.Fprintf(out, "Use the host:\n\n  export KUBECONFIG=%s\n  kubectl get deployments --all-namespaces\n\nUse its tenants:\n\n", hostKubeconfig)
	clusters := control.Clusters{}
	for _, t := range tenants {
		clusters[t.Name] = control.Cluster{Client: t.Client, Nodes: t.Nodes}
		fmt.Fprintf(out, "  kubectl --kubeconfig %s get nodes\n", shellQuote(t.KubeconfigPath()))
	}
	fmt.Fprintf(out, "\nProtect them:\n\n  holdfast prober --metrics-bind-addr 0 --health-bind-addr 0 \\\n"+
		"    --config-file %s \\\n    --kubeconfig %s\n\n", shellQuote(config), hostKubeconfig)
	return clusters, nil
}

// controllerManager keeps Kubernetes' monitor period of 5 s unless the grace is so
// short that it would blur it.
func (o *upOptions) controllerManager() lab.ControllerManagerOptions {
	return lab.ControllerManagerOptions{Component: managers[o.manager], Grace: o.grace, MonitorPeriod: min(5*time.Second, o.grace/8)}
}

func (o *upOptions) nodeOptions() lab.NodeOptions {
	return lab.NodeOptions{Count: o.nodes, Zones: o.zones, LeaseDurationSeconds: int32(4 * o.renewal / time.Second)}
}

// shellQuote makes a path safe to paste into a shell.
func shellQuote(path string) string {
	if !strings.ContainsAny(path, " \t\n\"'`\\$&|;<>()[]{}*?!#~") {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
