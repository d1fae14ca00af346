package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

// A prober is the running `holdfast prober`, seen from outside as an operator
// sees it: by its metrics, its Events, and the Deployments that it scales.
type prober struct {
	host    *host.Host
	replica *lab.Replica

	events     *eventFeed
	dependents map[string]replicas // as last seen
	original   map[string]int32    // the replicas before the outage
}

type replicas struct{ wanted, ready int32 }

// startProber returns when the prober has probed the protected tenant.
func startProber(ctx context.Context, h *host.Host) (*prober, error) {
	config, err := h.Lab().WriteFile("prober.yaml", host.ProberConfig(grace))
	if err != nil {
		return nil, err
	}
	replica, err := h.Lab().LaunchReplica("prober", lab.Part{Command: "prober", Credentials: h.Admin, Args: []string{"--config-file", config}})
	if err != nil {
		return nil, err
	}
	p := &prober{
		host:       h,
		replica:    replica,
		events:     newEventFeed(h.Cluster, protected, "Secret", host.SecretName(protected)),
		dependents: map[string]replicas{},
		original:   map[string]int32{},
	}
	return p, replica.Await(ctx, "the prober's first probe", func(ctx context.Context) error {
		healthy, err := p.healthy(ctx)
		if err == nil && !healthy {
			return fmt.Errorf("the %s tenant is not reported healthy", protected)
		}
		return err
	})
}

func (p *prober) observe(ctx context.Context) (steps, pending []string, err error) {
	if err := p.replica.CheckRunning(); err != nil {
		return nil, nil, err
	}
	healthy, err := p.healthy(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("read the prober's metrics: %w", err)
	}
	events, err := p.events.next(ctx, "prober")
	if err != nil {
		return nil, nil, fmt.Errorf("read the prober's Events: %w", err)
	}
	scaling, pending, err := p.readDependents(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("read the dependents: %w", err)
	}
	// The prober announces its scaling beforehand, but health only afterwards.
	if healthy {
		return append(scaling, events...), pending, nil
	}
	return append(events, scaling...), append(pending, "the prober's state"), nil
}

// readDependents returns their changes, and those that are not as they were at first.
func (p *prober) readDependents(ctx context.Context) (steps, pending []string, err error) {
	deployments, err := p.host.Client.AppsV1().Deployments(protected).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(deployments.Items, func(a, b appsv1.Deployment) int { return compareWrites(a.ObjectMeta, b.ObjectMeta) })
	for _, d := range deployments.Items {
		now := replicas{wanted: *d.Spec.Replicas, ready: d.Status.ReadyReplicas}
		steps = append(steps, p.changes(d.Name, now)...)
		if original := p.original[d.Name]; now.wanted != original || now.ready < original {
			pending = append(pending, d.Name)
		}
	}
	return steps, pending, nil
}

// changes describes what has become of a dependent since it was last seen.
func (p *prober) changes(name string, now replicas) (steps []string) {
	before, seen := p.dependents[name]
	p.dependents[name] = now
	if !seen {
		p.original[name] = now.wanted
		return nil
	}
	if now.wanted != before.wanted {
		steps = append(steps, fmt.Sprintf("  %s is scaled from %d to %d", name, before.wanted, now.wanted))
	}
	if now.ready > before.ready {
		steps = append(steps, fmt.Sprintf("  %s is ready", name))
	}
	return steps
}

func (p *prober) healthy(ctx context.Context) (bool, error) {
	value, err := p.replica.Metric(ctx, "tenant_state", "state=healthy", "tenant="+protected)
	if errors.Is(err, lab.ErrNoSeries) {
		return false, nil
	}
	return value == 1, err
}
