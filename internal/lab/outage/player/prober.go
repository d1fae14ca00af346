package player

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
	"github.com/holdfast-k8s/holdfast/internal/lab/relay"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

// proberNamespace has the prober's election Lease, and no other.
const proberNamespace = "holdfast"

// A prober is holdfast prober, and the host in which it scales the tenant's dependents.
type prober struct {
	host   *host.Host
	tenant *lab.Cluster
	// secret is the name of the one with the tenant's kubeconfig.
	secret string
	// shoot is nil unless the scenario deletes the tenant, which only Gardener tells the prober.
	shoot *seed.Shoot

	process *supervisor
	// The prober alone goes through these relays.
	toHost, toTenant *relay.Relay
	probeCredentials lab.Credentials

	dependents *informer.Informer[*appsv1.Deployment]
	leases     *informer.Informer[*coordinationv1.Lease]
	// clusterObject is nil unless the scenario deletes it.
	clusterObject *clusterObject
}

// startHost returns when the tenant's controller manager runs.
func startHost(ctx context.Context, tenant *lab.Cluster, manager lab.ControllerManagerOptions) (*prober, error) {
	h, err := host.StartLight(ctx, tenant.Lab(), "host")
	if err != nil {
		return nil, err
	}
	return &prober{host: h, tenant: tenant}, h.Deploy(ctx, host.ControlPlane{Namespace: tenantName, Tenant: tenant, ControllerManager: manager})
}

// start returns when the prober reports the tenant healthy.
func (p *prober) start(ctx context.Context, nodes []string, timings outage.Timings, uses func(...outage.Verb) bool, changed worker.Signal) (err error) {
	l := p.host.Lab()
	if err := errors.Join(p.enrol(ctx, nodes, uses(outage.DeleteTenant)), p.host.EnsureNamespace(ctx, proberNamespace)); err != nil {
		return err
	}
	if p.dependents, err = watch(ctx, p.host.Cluster, informer.Source(p.host.Client.AppsV1().Deployments(tenantName), "", ""), &appsv1.Deployment{}, changed); err != nil {
		return err
	}
	if p.leases, err = watch(ctx, p.host.Cluster, informer.Source(p.host.Client.CoordinationV1().Leases(proberNamespace), "", ""), &coordinationv1.Lease{}, changed); err != nil {
		return err
	}

	// Only a Shoot's Secret is found by the name in the config.
	config := bytes.Replace(host.ProberConfig(timings.Grace), []byte("kubeConfigSecretName: kubeconfig"), []byte("kubeConfigSecretName: "+p.secret), 1)
	if uses(outage.DeleteCluster) {
		if p.clusterObject, err = createClusterObject(ctx, p.host.Cluster, changed); err != nil {
			return err
		}
		config = append(config, clusterDependent...)
	}
	path, err := l.WriteFile("prober.yaml", fmt.Appendf(config, "initialDelay: 0s\npartialHoldTimeout: %s\n", timings.Partial))
	if err != nil {
		return err
	}
	if p.toHost, err = l.Relay(p.host.Addr()); err != nil {
		return err
	}
	part := lab.Part{Command: "prober", Credentials: p.host.Admin.Via(p.toHost.Addr()), Namespace: proberNamespace, Args: []string{
		"--config-file=" + path,
		// holdfast status reads its report from the election Lease.
		"--enable-leader-election",
		fmt.Sprint("--leader-elect-lease-duration=", timings.Renewal*3/2),
		fmt.Sprint("--leader-elect-renew-deadline=", timings.Renewal),
		fmt.Sprint("--leader-elect-retry-period=", timings.Renewal/5),
	}}
	p.process, err = supervise(ctx, l, uses(outage.StopHost), func(context.Context) (*lab.Process, error) {
		replica, err := l.LaunchReplica("prober", part)
		if err != nil {
			return nil, err
		}
		return replica.Process, nil
	})
	if err != nil {
		return err
	}
	return p.process.current().Await(ctx, "the prober's first probe", func(context.Context) error {
		report, err := p.report()
		if err == nil && report.State != status.StateHealthy {
			err = fmt.Errorf("the tenant's state is %q", report.State)
		}
		return err
	})
}

func (p *prober) enrol(ctx context.Context, nodes []string, asShoot bool) (err error) {
	if p.toTenant, err = p.host.Lab().Relay(p.tenant.Addr()); err != nil {
		return err
	}
	if p.probeCredentials, err = host.ProbeCredentials(ctx, p.tenant); err != nil {
		return err
	}
	kubeconfig := p.probeCredentials.Via(p.toTenant.Addr()).Kubeconfig()
	if !asShoot {
		p.secret = host.SecretName(tenantName)
		return p.host.Enrol(ctx, tenantName, tenantName, kubeconfig)
	}
	s, err := seed.Install(ctx, p.host)
	if err != nil {
		return err
	}
	p.secret = seed.SecretName
	p.shoot, err = s.EnrolShoot(ctx, seed.ShootOptions{ControlPlane: host.ControlPlane{Namespace: tenantName}, Kubeconfig: kubeconfig, Nodes: nodes})
	return err
}

// manager returns the controller manager's last process.
func (p *prober) manager() *lab.Process { return p.host.Process(tenantName, host.ControllerManager) }

func (p *prober) do(ctx context.Context, verb outage.Verb) error {
	switch verb {
	case outage.RestartProber:
		p.process.restart()
	case outage.Blind:
		p.toTenant.Cut()
	case outage.Unblind:
		return p.toTenant.Heal()
	case outage.StopHost:
		p.toHost.Cut()
	case outage.StartHost:
		return p.toHost.Heal()
	case outage.ExpireToken:
		return p.expireToken(ctx)
	case outage.DeleteSecret:
		return p.host.Client.CoreV1().Secrets(tenantName).Delete(ctx, p.secret, metav1.DeleteOptions{})
	case outage.DeleteTenant:
		return p.shoot.Delete(ctx)
	case outage.DeleteCluster:
		return p.clusterObject.delete(ctx)
	default:
		return errors.ErrUnsupported
	}
	return nil
}

// expireToken returns when the token is refused. The API server remembers a good one for 10 s.
func (p *prober) expireToken(ctx context.Context) error {
	if err := p.tenant.Client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Delete(ctx, host.ProbeAccount, metav1.DeleteOptions{}); err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(p.probeCredentials.Config())
	if err != nil {
		return err
	}
	return lab.Await(ctx, "the token to be refused", func(ctx context.Context) error {
		if _, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1}); !apierrors.IsUnauthorized(err) {
			return cmp.Or(err, errors.New("it is accepted"))
		}
		return nil
	})
}

// report returns what holdfast status would read of the tenant, which may be nothing.
func (p *prober) report() (status.Tenant, error) {
	for _, lease := range p.leases.List() {
		text := election.ReadAnnotation(lease, time.Now()).Text
		if text == "" {
			continue
		}
		report, err := status.Decode(text)
		if err != nil {
			return status.Tenant{}, fmt.Errorf("read the prober's report: %w", err)
		}
		if len(report.Tenants) > 0 {
			return report.Tenants[0], nil
		}
	}
	return status.Tenant{}, nil
}

func (p *prober) observe(o *outage.Observation) error {
	report, err := p.report()
	o.Holding, o.Late = report.Held, report.Late
	o.ManagerRunning = running(p.manager())
	o.Paused = p.clusterObject != nil && p.clusterObject.paused()
	for _, d := range p.dependents.List() {
		if *d.Spec.Replicas == 0 || hasHoldAnnotation(d.Annotations) {
			o.Lowered++
		}
		if d.Name != host.ControllerManager && d.Status.ReadyReplicas > 0 {
			o.MachineControllers++
		}
	}
	return errors.Join(err, p.process.check())
}

func hasHoldAnnotation(annotations map[string]string) bool {
	for key := range annotations {
		if key == hold.ActiveAnnotation || strings.HasPrefix(key, "holdfast.dev/") {
			return true
		}
	}
	return false
}
