package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

// Faster than Kubernetes' defaults, with slack for a busy machine.
const (
	renewal = 3 * time.Second
	grace   = 20 * time.Second
)

const (
	kcm = host.ControllerManager
	mcm = host.MachineControllerManager
	ca  = host.ClusterAutoscaler

	activeAnnotation   = "dependency-watchdog.gardener.cloud/meltdown-protection-active"
	replicasAnnotation = "dependency-watchdog.gardener.cloud/replicas"
)

// proberConfig has Gardener's dependents, their names after prefix. The interval
// and the initial delay are so long that no test can pass by waiting them out.
func proberConfig(prefix string) string {
	return fmt.Sprintf(`kubeConfigSecretName: %s
probeInterval: 1h
initialDelay: 1h
kcmNodeMonitorGraceDuration: %v
dependentResourceInfos:
  - {ref: {apiVersion: apps/v1, kind: Deployment, name: %[3]s%[4]s}, scaleDown: {level: 1}, scaleUp: {level: 0}}
  - {ref: {apiVersion: apps/v1, kind: Deployment, name: %[3]s%[5]s}, scaleDown: {level: 0}, scaleUp: {level: 1}}
  - {ref: {apiVersion: apps/v1, kind: Deployment, name: %[3]s%[6]s}, scaleDown: {level: 0}, scaleUp: {level: 2}, optional: true}
`, seed.SecretName, grace, prefix, kcm, mcm, ca)
}

// rig is a host, and a tenant with a fleet.
type rig struct {
	*testing.T
	lab    *lab.Lab
	host   *host.Host
	tenant *lab.Cluster
	nodes  *fleet.Fleet
	probe  lab.Credentials // the prober's, in the tenant

	started int // processes, to name their logs
}

// newRig uses one API server as host and tenant, for tests in which no
// controller manager has to run.
func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, lab: labtest.New(t)}
	var err error
	r.host, err = host.StartLight(t.Context(), r.lab, "host")
	r.must(err)
	r.join(r.host.Cluster, fleet.Options{Count: 6})
	return r
}

// newRealRig has a tenant cluster of its own, whose controller manager is to
// run in the host.
func newRealRig(t *testing.T, start func(context.Context, *lab.Lab, string) (*host.Host, error), nodes fleet.Options) *rig {
	t.Parallel()
	r := &rig{T: t, lab: labtest.New(t)}
	var err error
	r.host, err = start(t.Context(), r.lab, "host")
	r.must(err)
	tenant, err := r.lab.StartCluster(t.Context(), "tenant", lab.ClusterOptions{Scheduler: true})
	r.must(err)
	r.join(tenant, nodes)
	return r
}

func (r *rig) join(tenant *lab.Cluster, nodes fleet.Options) {
	var err error
	r.tenant, nodes.LeaseDurationSeconds = tenant, int32(4*renewal/time.Second)
	r.nodes, err = fleet.Start(r.Context(), tenant, nodes)
	r.must(err)
	r.probe, err = host.ProbeCredentials(r.Context(), tenant)
	r.must(err)
}

func (r *rig) must(err error) {
	r.Helper()
	labtest.Must(r, err)
}

// controlPlane runs the tenant's real controller manager, if it has one.
func (r *rig) controlPlane(namespace string) host.ControlPlane {
	if r.tenant == r.host.Cluster {
		return host.ControlPlane{Namespace: namespace}
	}
	return host.ControlPlane{Namespace: namespace, Tenant: r.tenant, ControllerManager: lab.ControllerManagerOptions{Grace: grace, MonitorPeriod: time.Second}}
}

// enrol deploys a control plane, as the tenant named like its namespace.
func (r *rig) enrol(namespace string) {
	r.Helper()
	r.must(r.host.Deploy(r.Context(), r.controlPlane(namespace)))
	r.must(r.host.Enrol(r.Context(), namespace, namespace, r.probe.Kubeconfig()))
}

func (r *rig) gardener() *seed.Seed {
	r.Helper()
	s, err := seed.Install(r.Context(), r.host)
	r.must(err)
	return s
}

func (r *rig) addShoot(s *seed.Seed, namespace string) *seed.Shoot {
	r.Helper()
	shoot, err := s.AddShoot(r.Context(), seed.ShootOptions{
		ControlPlane: r.controlPlane(namespace), Kubeconfig: r.probe.Kubeconfig(), Nodes: r.nodes.Names(), Grace: grace,
	})
	r.must(err)
	return shoot
}

func (r *rig) cutAll()  { r.must(r.nodes.Cut(r.nodes.Names()...)) }
func (r *rig) healAll() { r.must(r.nodes.Heal(r.nodes.Names()...)) }

func (r *rig) deployment(ctx context.Context, namespace, name string) (*appsv1.Deployment, error) {
	return r.host.Client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (r *rig) scale(namespace, name string, replicas int) {
	r.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	_, err := r.host.Client.AppsV1().Deployments(namespace).Patch(r.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "scale")
	r.must(err)
}

type check = func(context.Context) error

func all(checks ...check) check {
	return func(ctx context.Context) error {
		var errs []error
		for _, c := range checks {
			errs = append(errs, c(ctx))
		}
		return errors.Join(errs...)
	}
}

// are checks that Deployments have a count, and carry a hold's mark or not.
func (r *rig) are(replicas int32, marked bool, namespace string, names ...string) check {
	return func(ctx context.Context) error {
		for _, name := range names {
			d, err := r.deployment(ctx, namespace, name)
			if err != nil {
				return err
			}
			if _, has := d.Annotations[activeAnnotation]; *d.Spec.Replicas != replicas || has != marked {
				return fmt.Errorf("%s/%s has %d replicas and the annotations %v", namespace, name, *d.Spec.Replicas, d.Annotations)
			}
		}
		return nil
	}
}

func (r *rig) held(namespace string) check    { return r.are(0, true, namespace, kcm, mcm, ca) }
func (r *rig) running(namespace string) check { return r.are(1, false, namespace, kcm, mcm, ca) }

func (r *rig) await(what string, checks ...check) {
	r.Helper()
	labtest.Eventually(r, what, all(checks...))
}

func (r *rig) keep(d time.Duration, what string, checks ...check) {
	r.Helper()
	labtest.Throughout(r, d, what, all(checks...))
}

// history records each change of spec.replicas in a namespace from now on, as
// NAME=COUNT, however briefly it lasts.
func (r *rig) history(namespace string) func() []string {
	client := r.host.Client.AppsV1().Deployments(namespace)
	list, err := client.List(r.Context(), metav1.ListOptions{})
	r.must(err)
	replicas := map[string]int32{}
	for _, d := range list.Items {
		replicas[d.Name] = *d.Spec.Replicas
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(r.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) { return client.Watch(ctx, o) },
	})
	r.must(err)

	var mu sync.Mutex
	var changes []string
	var wg sync.WaitGroup
	r.Cleanup(wg.Wait)
	wg.Go(func() {
		for e := range watcher.ResultChan() {
			if d, ok := e.Object.(*appsv1.Deployment); ok && *d.Spec.Replicas != replicas[d.Name] {
				replicas[d.Name] = *d.Spec.Replicas
				mu.Lock()
				changes = append(changes, fmt.Sprintf("%s=%d", d.Name, *d.Spec.Replicas))
				mu.Unlock()
			}
		}
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(changes)
	}
}

// changes checks the length of a history.
func changes(history func() []string, want int) check {
	return func(context.Context) error {
		if got := history(); len(got) != want {
			return fmt.Errorf("the changes are %q, want %d", got, want)
		}
		return nil
	}
}

// events returns the prober's Events in a namespace, oldest first.
func (r *rig) events(ctx context.Context, namespace string) ([]corev1.Event, error) {
	list, err := r.host.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "source=holdfast-prober"})
	return list.Items, err // sorted by name, which ends in the time
}

func (r *rig) hasEvent(namespace, kind, reason, text string) check {
	return func(ctx context.Context) error {
		events, err := r.events(ctx, namespace)
		var seen []string
		for _, e := range events {
			if e.InvolvedObject.Kind == kind && e.Reason == reason && strings.Contains(e.Message, text) {
				return nil
			}
			seen = append(seen, e.InvolvedObject.Kind+" "+e.Reason+" "+e.Message)
		}
		return errors.Join(err, fmt.Errorf("no %s Event with %q among %q", reason, text, seen))
	}
}

// prober is a process of the shipped binary.
type prober struct {
	*lab.Process
	metricsAddr, healthAddr string
}

func (r *rig) startProber(kubeconfig []byte, config string, args ...string) *prober {
	r.Helper()
	r.started++
	name := fmt.Sprint("prober-", r.started)
	configPath, err := r.lab.WriteFile(name+".yaml", []byte(config))
	r.must(err)
	kubeconfigPath, err := r.lab.WriteFile(name+".kubeconfig", kubeconfig)
	r.must(err)
	metricsAddr, err := r.lab.FreeAddr()
	r.must(err)
	healthAddr, err := r.lab.FreeAddr()
	r.must(err)

	p := &prober{metricsAddr: metricsAddr.String(), healthAddr: healthAddr.String()}
	p.Process, err = r.lab.Start(name, labtest.Holdfast(r), append([]string{
		"prober", "--config-file", configPath, "--kubeconfig", kubeconfigPath,
		"--metrics-bind-addr", p.metricsAddr, "--health-bind-addr", p.healthAddr,
	}, args...)...)
	r.must(err)
	return p
}

var errNoSeries = errors.New("no such series")

// metric returns the first series of holdfast_prober_NAME that has all the labels,
// which are given as key=value.
func (p *prober) metric(ctx context.Context, name string, labels ...string) (float64, error) {
	text, err := lab.Get(ctx, "http://"+p.metricsAddr+"/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(text) {
		fields := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune("{,} \n", r) })
		has := func(label string) bool {
			key, value, _ := strings.Cut(label, "=")
			return slices.Contains(fields, key+"="+strconv.Quote(value))
		}
		if fields[0] == "holdfast_prober_"+name && !slices.ContainsFunc(labels, func(l string) bool { return !has(l) }) {
			return strconv.ParseFloat(fields[len(fields)-1], 64)
		}
	}
	return 0, fmt.Errorf("%w: %s%q", errNoSeries, name, labels)
}

// shows checks that a series is between lo and hi.
func (p *prober) shows(lo, hi float64, name string, labels ...string) check {
	return func(ctx context.Context) error {
		got, err := p.metric(ctx, name, labels...)
		if err == nil && (got < lo || got > hi) {
			return fmt.Errorf("%s%q is %v, want %v to %v", name, labels, got, lo, hi)
		}
		return err
	}
}

func (p *prober) is(tenant, state string) check {
	return p.shows(1, 1, "tenant_state", "tenant="+tenant, "state="+state)
}

func (p *prober) acting() check { return p.shows(1, 1, "acting") }

func (p *prober) log(t *testing.T) string {
	text, err := os.ReadFile(p.LogPath())
	labtest.Must(t, err)
	return string(text)
}
