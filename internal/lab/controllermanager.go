package lab

import (
	"context"
	"time"

	"k8s.io/client-go/discovery"
)

// ControllerManagerOptions configure the stock controller manager.
type ControllerManagerOptions struct {
	// Grace is how long a node may be silent. Zero means Kubernetes' default.
	Grace time.Duration
	// MonitorPeriod is how often nodes are checked. Zero means Kubernetes' default.
	MonitorPeriod time.Duration
	// Args are added to its flags.
	Args []string
}

// StartControllerManager starts the stock controller manager, and returns when
// it serves. It stands for no election, so run one at a time.
func (c *Cluster) StartControllerManager(ctx context.Context, opts ControllerManagerOptions) (*Process, error) {
	addr, err := c.lab.FreeAddr()
	if err != nil {
		return nil, err
	}
	health, err := discovery.NewDiscoveryClientForConfig(c.Admin.Via(addr.String()).Config())
	if err != nil {
		return nil, err
	}

	args := append(servingArgs(addr),
		"--kubeconfig="+kubeconfigFile,
		"--leader-elect=false",
		"--authorization-always-allow-paths=",
		"--root-ca-file="+caCertFile,
		"--cluster-signing-cert-file="+caCertFile,
		"--cluster-signing-key-file="+caKeyFile,
		"--service-account-private-key-file="+tokenKeyFile,
		// It creates this directory, by default under /usr.
		"--flex-volume-plugin-dir=volume-plugins",
	)
	if opts.Grace != 0 {
		args = append(args, "--node-monitor-grace-period="+opts.Grace.String())
	}
	if opts.MonitorPeriod != 0 {
		args = append(args, "--node-monitor-period="+opts.MonitorPeriod.String())
	}
	p, err := c.startComponent(ControllerManager, append(args, opts.Args...)...)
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
