package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

// A prober is the running `holdfast prober`, seen from outside as an operator
// sees it: by its metrics, its Events, and the Deployments that it scales.
type prober struct {
	host       *host.Host
	process    *lab.Process
	metricsURL string

	events     *eventFeed
	dependents map[string]replicas // as last seen
	original   map[string]int32    // the replicas before the outage
}

type replicas struct{ wanted, ready int32 }

// startProber returns when the prober has had a good look at the protected tenant.
func startProber(ctx context.Context, h *host.Host) (*prober, error) {
	config, err := h.Lab().WriteFile("prober.yaml", host.ProberConfig(grace))
	if err != nil {
		return nil, err
	}
	metrics, err := h.Lab().FreeAddr()
	if err != nil {
		return nil, err
	}
	process, err := h.Lab().StartComponent("prober", lab.Holdfast, "prober", "--config-file", config,
		"--kubeconfig", h.KubeconfigPath(), "--metrics-bind-addr", metrics.String(), "--health-bind-addr", "0")
	if err != nil {
		return nil, err
	}
	p := &prober{
		host:       h,
		process:    process,
		metricsURL: "http://" + metrics.String() + "/metrics",
		events:     newEventFeed(h.Cluster, protected, "Secret", host.SecretName(protected)),
		dependents: map[string]replicas{},
		original:   map[string]int32{},
	}
	return p, process.Await(ctx, "the prober's first look", func(ctx context.Context) error {
		healthy, err := p.healthy(ctx)
		if err == nil && !healthy {
			return fmt.Errorf("the %s tenant is not reported healthy", protected)
		}
		return err
	})
}

func (p *prober) observe(ctx context.Context) (steps, pending []string, err error) {
	if _, exited := p.process.ExitedAt(); exited {
		return nil, nil, fmt.Errorf("the prober has exited; its log ends:\n%s", lab.Tail(p.process.LogPath(), 10))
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
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.metricsURL, nil)
	if err != nil {
		return false, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	metrics, err := io.ReadAll(resp.Body)
	series := fmt.Sprintf("\nholdfast_prober_tenant_state{state=\"healthy\",tenant=%q,tenant_namespace=%[1]q} 1\n", protected)
	return strings.Contains(string(metrics), series), err
}
