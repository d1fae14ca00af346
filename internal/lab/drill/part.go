package drill

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/discovery"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const requestTimeout = 10 * time.Second

// A part is one of holdfast's, in the cluster that it calls its own.
type part struct {
	name    string // as its ControllerReconciler has it
	cluster *lab.Cluster
	// leading is the series that is 1 on the leader.
	leading  string
	replicas [2]*replica
}

// A replica is a process, and those that follow it.
type replica struct {
	name   string
	launch func(context.Context) (*lab.Process, error) // returns when it is ready
	// scrape and profile get a path from the ports of those names.
	scrape, profile func(ctx context.Context, path string) (string, error)

	process atomic.Pointer[lab.Process]
	// disturbances is odd while the drill keeps the replica from working.
	disturbances atomic.Int64
}

func (r *replica) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p, err := r.launch(ctx)
	if err == nil {
		r.process.Store(p)
	}
	return err
}

// unlessDisturbed runs f, and drops its error if the replica was disturbed meanwhile.
func (r *replica) unlessDisturbed(f func() error) error {
	before := r.disturbances.Load()
	if before%2 == 1 {
		return nil
	}
	if err := f(); err != nil && r.disturbances.Load() == before {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	return nil
}

func (r *replica) metrics(ctx context.Context) (lab.Metrics, error) {
	page, err := r.scrape(ctx, "/metrics")
	return lab.Metrics(page), err
}

// shows checks that a series is 1.
func (r *replica) shows(ctx context.Context, series string) error {
	m, err := r.metrics(ctx)
	if err != nil {
		return err
	}
	value, err := m.Value(series)
	if err == nil && value != 1 {
		err = fmt.Errorf("%s of %s is %v", series, r.name, value)
	}
	return err
}

// roles fails unless exactly one replica leads.
func (p *part) roles(ctx context.Context) (leader, standby *replica, err error) {
	a, b := p.replicas[0], p.replicas[1]
	switch errA, errB := a.shows(ctx, p.leading), b.shows(ctx, p.leading); {
	case errA == nil && errB == nil:
		return nil, nil, fmt.Errorf("both replicas of %s lead", p.name)
	case errA == nil:
		return a, b, nil
	case errB == nil:
		return b, a, nil
	default:
		return nil, nil, errors.Join(errA, errB)
	}
}

func (p *part) start(ctx context.Context) error {
	return errors.Join(p.replicas[0].start(ctx), p.replicas[1].start(ctx))
}

// startDaemon starts a command of the holdfast binary, whose leader shows the named
// gauge. args has each replica's own.
func startDaemon(ctx context.Context, cluster *lab.Cluster, command, gauge string, args [2][]string, more ...rbacv1.PolicyRule) (*part, error) {
	l := cluster.Lab()
	p := &part{name: "holdfast-" + command, cluster: cluster, leading: "holdfast_" + command + "_" + gauge}
	as, err := cluster.ChartAccount(ctx, namespace, command, more...)
	if err != nil {
		return nil, err
	}
	for i := range p.replicas {
		pprof, err := l.FreeAddr()
		if err != nil {
			return nil, err
		}
		spec := lab.Part{
			Command: command, Credentials: as, Namespace: namespace,
			Args: append([]string{"--enable-leader-election", "--pprof-bind-addr=" + pprof.String()}, args[i]...),
		}
		var current atomic.Pointer[lab.Replica]
		r := &replica{name: fmt.Sprint(p.name, "-", i), profile: pagesAt(pprof)}
		r.scrape = func(ctx context.Context, path string) (string, error) {
			return pagesAt(current.Load().MetricsAddr())(ctx, path)
		}
		r.launch = func(ctx context.Context) (*lab.Process, error) {
			started, err := l.StartReplica(ctx, r.name, spec)
			if err != nil {
				return nil, err
			}
			current.Store(started)
			return started.Process, nil
		}
		p.replicas[i] = r
	}
	return p, p.start(ctx)
}

func pagesAt(addr netip.AddrPort) func(context.Context, string) (string, error) {
	return func(ctx context.Context, path string) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return lab.Get(ctx, "http://"+addr.String()+path)
	}
}

// startControllerManager starts holdfast's, as kubeadm would run it.
func startControllerManager(ctx context.Context, cluster *lab.Cluster) (*part, error) {
	p := &part{name: string(lab.HoldfastControllerManager), cluster: cluster, leading: "leader_election_master_status"}
	for i := range p.replicas {
		addr, err := cluster.Lab().FreeAddr()
		if err != nil {
			return nil, err
		}
		config := cluster.Admin.Via(addr.String()).Config()
		config.Timeout = requestTimeout
		client, err := discovery.NewDiscoveryClientForConfig(config)
		if err != nil {
			return nil, err
		}
		get := func(ctx context.Context, path string) (string, error) {
			page, err := client.RESTClient().Get().RequestURI(path).SetHeader("Accept", "text/plain").DoRaw(ctx)
			return string(page), err
		}
		r := &replica{name: fmt.Sprint(p.name, "-", i), scrape: get, profile: get}
		r.launch = func(ctx context.Context) (*lab.Process, error) {
			return cluster.StartControllerManager(ctx, lab.ControllerManagerOptions{
				Component: lab.HoldfastControllerManager, Name: r.name, Addr: addr, AsKubeadm: true, Grace: grace,
				// As upstream's, it exits when it loses its Lease. It has to outlast a
				// restart of the API server, or there would be no leak to find.
				Args: []string{"--leader-elect-lease-duration=45s", "--leader-elect-renew-deadline=40s", "--hold-partial-timeout=" + partialTimeout.String()},
			})
		}
		p.replicas[i] = r
	}
	return p, p.start(ctx)
}
