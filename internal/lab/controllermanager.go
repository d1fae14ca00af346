package lab

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"k8s.io/client-go/discovery"
)

// ControllerManagerOptions configure a controller manager.
type ControllerManagerOptions struct {
	// Component is which of the lab's own to run. Empty means the stock one.
	Component Component
	// Binary is a program to run in its place.
	Binary string
	// Name tells its log from another replica's. Empty means the component's.
	Name string
	// Addr is where it serves, to the cluster's clients. Zero means anywhere.
	Addr netip.AddrPort
	// AsKubeadm runs it as kubeadm does: as system:kube-controller-manager under
	// the stock RBAC, with a service account for each controller, delegated
	// authorization and leader election. Otherwise it is the cluster's admin and
	// stands for no election, so only one may run.
	AsKubeadm bool

	// Grace is how long a node may be silent. Zero means Kubernetes' default.
	Grace time.Duration
	// MonitorPeriod is how often nodes are checked. Zero means Kubernetes' default.
	MonitorPeriod time.Duration
	// Args are added to its flags.
	Args []string
}

// Flags returns those for Grace, MonitorPeriod and Args.
func (o ControllerManagerOptions) Flags() (flags []string) {
	if o.Grace != 0 {
		flags = append(flags, "--node-monitor-grace-period="+o.Grace.String())
	}
	if o.MonitorPeriod != 0 {
		flags = append(flags, "--node-monitor-period="+o.MonitorPeriod.String())
	}
	return append(flags, o.Args...)
}

// StartControllerManager starts a controller manager, and returns when it serves.
func (c *Cluster) StartControllerManager(ctx context.Context, opts ControllerManagerOptions) (p *Process, err error) {
	addr := opts.Addr
	if !addr.IsValid() {
		if addr, err = c.lab.FreeAddr(); err != nil {
			return nil, err
		}
	}
	health, err := discovery.NewDiscoveryClientForConfig(c.Admin.Via(addr.String()).Config())
	if err != nil {
		return nil, err
	}

	args := append(servingArgs(addr),
		"--authorization-always-allow-paths=",
		"--root-ca-file="+caCertFile,
		"--cluster-signing-cert-file="+caCertFile,
		"--cluster-signing-key-file="+caKeyFile,
		"--service-account-private-key-file="+tokenKeyFile,
		// It creates this directory, by default under /usr.
		"--flex-volume-plugin-dir=volume-plugins",
	)
	if opts.AsKubeadm {
		args = append(args,
			"--kubeconfig="+managerKubeconfigFile,
			"--authentication-kubeconfig="+managerKubeconfigFile,
			"--authorization-kubeconfig="+managerKubeconfigFile,
			"--authentication-skip-lookup", // The lab has no front proxy to look up.
			"--use-service-account-credentials",
			"--controllers=*,bootstrapsigner,tokencleaner",
		)
	} else {
		args = append(args, "--kubeconfig="+kubeconfigFile, "--leader-elect=false")
	}
	component := cmp.Or(opts.Component, ControllerManager)
	p, err = c.startServer(cmp.Or(opts.Name, string(component)), component, opts.Binary, append(args, opts.Flags()...))
	if err != nil {
		return nil, err
	}
	err = p.Await(ctx, "the controller manager to serve", func(ctx context.Context) error {
		return health.RESTClient().Get().AbsPath("/healthz").MaxRetries(0).Do(ctx).Error()
	})
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}
