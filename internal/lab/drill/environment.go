package drill

import (
	"context"
	_ "embed" // for the manifest
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
)

const (
	// grace is Gardener's. The kubelets renew every 10 s, as real ones do.
	grace   = 40 * time.Second
	renewal = 10 * time.Second
	// monitorPeriod is Kubernetes' default.
	monitorPeriod = 5 * time.Second
	// partialTimeout is shorter than the default, so that many outages can outlast it.
	partialTimeout = 90 * time.Second
	// stockTime is the most that a dead node's endpoints may take to go. Stock takes up to one
	// period to see the last renewal and one to see the grace end. holdfast may take one more.
	stockTime = grace + 3*monitorPeriod
	never     = 100 * 24 * time.Hour

	nodeCount = 10
	// namespace has the parts' accounts and Leases.
	namespace = "holdfast-system"
)

// Zone a has four nodes, and the others three each. No node of zone a dies, since the gateway's backends are there.
var (
	nodeOptions = lab.NodeOptions{Count: nodeCount, Zones: []string{"a", "b", "c"}}
	mortalZones = nodeOptions.Zones[1:]
)

//go:embed environment.yaml
var manifest []byte

// An environment is where a drill takes place.
type environment struct {
	*progress

	// host runs the prober and the weeder, and the stock controller manager of hosted.
	host       *host.Host
	tenant     *host.Tenant
	hosted     *site
	dependents *dependents
	// standalone runs holdfast's controller manager, the gateway and the recommender.
	standalone *site
	managed    *managed

	prober, manager, gateway *part
	parts                    []*part

	// race is held from a cut of hosted's kubelets until its dependents have stopped.
	// A prober that cannot reach the host or the tenant then protects nothing.
	race exclusion
	// blindness keeps a prober from starting just as hosted's API server returns,
	// when it could not tell that from a cut.
	blindness exclusion
	// managerStart keeps standalone's API server up while a controller manager starts its
	// controllers. As upstream's, it would exit. It also keeps two changes of its leader apart.
	managerStart exclusion
	// freezeOnly is set between the phases.
	freezeOnly bool
}

func newEnvironment(ctx context.Context, l *lab.Lab, kind lab.NodeKind, j *progress) (*environment, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*timeout)
	defer cancel()
	e := &environment{progress: j, race: newExclusion(), blindness: newExclusion(), managerStart: newExclusion()}

	var inHost, inStandalone []*part
	g, starting := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		inHost, err = e.setUpHost(starting, l, kind)
		return err
	})
	g.Go(func() (err error) {
		inStandalone, err = e.setUpStandalone(starting, l, kind)
		return err
	})
	g.Go(func() (err error) {
		e.managed, err = startManaged(starting, l, j)
		return err
	})
	if err := g.Wait(); err != nil {
		return nil, err
	}
	e.parts = slices.Concat(inHost, inStandalone)
	return e, e.awaitWork(ctx)
}

func (e *environment) setUpHost(ctx context.Context, l *lab.Lab, kind lab.NodeKind) (_ []*part, err error) {
	if e.host, err = host.StartLight(ctx, l, "host"); err != nil {
		return nil, err
	}
	if e.tenant, err = e.host.StartTenant(ctx, "hosted", lab.ControllerManagerOptions{Grace: grace}, kind, nodeOptions); err != nil {
		return nil, err
	}
	e.dependents = newDependents(e.host.Client.AppsV1().Deployments(e.tenant.Name))
	e.hosted, err = newSite(ctx, e.progress, e.tenant.Cluster, e.tenant.Nodes)
	proberConfig, proberErr := l.WriteFile("prober.yaml", fmt.Appendf(host.ProberConfig(grace), "partialHoldTimeout: %v\n", partialTimeout))
	weederConfig, weederErr := l.WriteFile("weeder.yaml", []byte(weederConfig))
	if err := errors.Join(err, proberErr, weederErr, e.tenant.Enrol(ctx), vpa.InstallCheckpointCRD(ctx, e.host.Cluster)); err != nil {
		return nil, err
	}

	scaling := lab.Rule("apps", "deployments", "get", "list", "watch", "patch")
	if e.prober, err = startDaemon(ctx, e.host.Cluster, "prober", "acting", both("--config-file="+proberConfig), scaling); err != nil {
		return nil, err
	}
	weeder, err := startDaemon(ctx, e.host.Cluster, "weeder", "acting", both("--config-file="+weederConfig))
	return []*part{e.prober, weeder}, errors.Join(err, e.dependents.checkRestored(ctx))
}

func (e *environment) setUpStandalone(ctx context.Context, l *lab.Lab, kind lab.NodeKind) (_ []*part, err error) {
	c, err := l.StartCluster(ctx, "standalone", lab.ClusterOptions{Scheduler: true})
	if err != nil {
		return nil, err
	}
	reporting := lab.Rule("*", "controllerreconcilers/status", "patch")
	_, grantErr := c.User(ctx, user.KubeControllerManager, lab.Grant{Rules: []rbacv1.PolicyRule{reporting}})
	usage, metricsErr := podmetrics.Start(ctx, c)
	err = errors.Join(grantErr, metricsErr, gatewayapi.InstallCRDs(ctx, c, "gatewayclasses", "gateways", "httproutes"),
		vpa.InstallCRDs(ctx, c), vpa.InstallCheckpointCRD(ctx, c))
	if err != nil {
		return nil, err
	}
	usage.Vary(podmetrics.Match{}, wanderingUsage)

	if e.manager, err = startControllerManager(ctx, c); err != nil {
		return nil, err
	}
	nodes, err := kind(ctx, c, nodeOptions)
	if err != nil {
		return nil, err
	}
	if e.standalone, err = newSite(ctx, e.progress, c, nodes); err != nil {
		return nil, err
	}
	if err := c.Apply(ctx, manifest); err != nil {
		return nil, err
	}

	e.gateway, err = startDaemon(ctx, c, "gateway", "leader", [2][]string{{"--bind-address=" + gatewayAddrs[0]}, {"--bind-address=" + gatewayAddrs[1]}})
	if err != nil {
		return nil, err
	}
	recommender, err := startDaemon(ctx, c, "recommender", "leader", both("--recommender-interval=2s"))
	return []*part{e.manager, e.gateway, recommender}, err
}

func both(args ...string) [2][]string { return [2][]string{args, args} }

// awaitWork returns when each part has one leader, and is seen to do its job.
func (e *environment) awaitWork(ctx context.Context) error {
	err := await(ctx, timeout, "every part to be at work", func(ctx context.Context) error {
		errs := []error{e.checkProtected(ctx), e.checkRecommendation(ctx), e.managed.checkAtRest(ctx)}
		for _, p := range e.parts {
			_, _, err := p.roles(ctx)
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
	if err != nil {
		return err
	}
	return e.route(ctx, steadyHost, "0")
}

// apply outlasts a restart of the API server.
func apply(ctx context.Context, cluster *lab.Cluster, manifest []byte) error {
	return await(ctx, timeout, fmt.Sprint("the API server of ", cluster.Name), func(ctx context.Context) error { return cluster.Apply(ctx, manifest) })
}
