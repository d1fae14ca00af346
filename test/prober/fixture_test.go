package prober

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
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
`, seed.SecretName, labtest.Grace, prefix, kcm, mcm, ca)
}

// A rig is a host, and a tenant with nodes.
type rig struct {
	*labtest.Rig
	probe lab.Credentials // the prober's, in the tenant
}

// newRig uses one API server as host and tenant, for tests in which no
// controller manager has to run.
func newRig(t *testing.T) *rig {
	t.Parallel()
	r := labtest.StartHost(t, host.StartLight)
	r.StartNodes(r.Cluster, fleet.Options{Count: 6})
	return &rig{r, r.ProbeCredentials()}
}

// newTwoClusterRig has a tenant cluster of its own, whose controller manager is to
// run in the host.
func newTwoClusterRig(t *testing.T, start func(context.Context, *lab.Lab, string) (*host.Host, error), nodes fleet.Options) *rig {
	t.Parallel()
	r := labtest.StartHost(t, start)
	r.StartNodes(labtest.StartCluster(t, r.Cluster.Lab(), "tenant", lab.ClusterOptions{Scheduler: true}), nodes)
	return &rig{r, r.ProbeCredentials()}
}

// controlPlane runs the tenant's real controller manager, if it has one.
func (r *rig) controlPlane(namespace string) host.ControlPlane {
	if r.Tenant == r.Host.Cluster {
		return host.ControlPlane{Namespace: namespace}
	}
	return host.ControlPlane{Namespace: namespace, Tenant: r.Tenant, ControllerManager: lab.ControllerManagerOptions{Grace: labtest.Grace, MonitorPeriod: time.Second}}
}

// enrol deploys a control plane, as the tenant named like its namespace.
func (r *rig) enrol(namespace string) {
	r.Helper()
	r.Must(r.Host.Deploy(r.Context(), r.controlPlane(namespace)))
	r.Must(r.Host.Enrol(r.Context(), namespace, namespace, r.probe.Kubeconfig()))
}

func (r *rig) gardener() *seed.Seed {
	r.Helper()
	s, err := seed.Install(r.Context(), r.Host)
	r.Must(err)
	return s
}

func (r *rig) addShoot(s *seed.Seed, namespace string) *seed.Shoot {
	r.Helper()
	shoot, err := s.AddShoot(r.Context(), seed.ShootOptions{
		ControlPlane: r.controlPlane(namespace), Kubeconfig: r.probe.Kubeconfig(), Nodes: r.Nodes.Names(), Grace: labtest.Grace,
	})
	r.Must(err)
	return shoot
}

func (r *rig) scale(namespace, name string, replicas int) {
	r.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	_, err := r.Host.Client.AppsV1().Deployments(namespace).Patch(r.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "scale")
	r.Must(err)
}

// are checks that Deployments have a count, and have a hold's annotation or not.
func (r *rig) are(replicas int32, annotated bool, namespace string, names ...string) labtest.Check {
	return func(ctx context.Context) error {
		for _, name := range names {
			d, err := r.Host.Client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if _, has := d.Annotations[activeAnnotation]; *d.Spec.Replicas != replicas || has != annotated {
				return fmt.Errorf("%s/%s has %d replicas and the annotations %v", namespace, name, *d.Spec.Replicas, d.Annotations)
			}
		}
		return nil
	}
}

func (r *rig) held(namespace string) labtest.Check { return r.are(0, true, namespace, kcm, mcm, ca) }
func (r *rig) running(namespace string) labtest.Check {
	return r.are(1, false, namespace, kcm, mcm, ca)
}

// history records each change of spec.replicas in a namespace from now on, as
// NAME=COUNT, however briefly it lasts.
func (r *rig) history(namespace string) func() []string {
	client := r.Host.Client.AppsV1().Deployments(namespace)
	list, err := client.List(r.Context(), metav1.ListOptions{})
	r.Must(err)
	replicas := map[string]int32{}
	for _, d := range list.Items {
		replicas[d.Name] = *d.Spec.Replicas
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(r.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) { return client.Watch(ctx, o) },
	})
	r.Must(err)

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
func changes(history func() []string, want int) labtest.Check {
	return func(context.Context) error {
		got := history()
		return labtest.Expect(nil, len(got) == want, "the changes are %q, want %d", got, want)
	}
}

func (r *rig) hasEvent(namespace, kind, reason, text string) labtest.Check {
	return r.HasEvent(namespace, "source=holdfast-prober,involvedObject.kind="+kind+",reason="+reason, text)
}

type prober struct{ *labtest.Replica }

// startProber does not wait for the prober to be ready.
func (r *rig) startProber(as lab.Credentials, config string, args ...string) *prober {
	r.Helper()
	return &prober{r.LaunchReplica("prober", as, append(args, "--config-file", labtest.WriteFile(r, config))...)}
}

func (p *prober) is(tenant, state string) labtest.Check {
	return p.Shows(1, "tenant_state", "tenant="+tenant, "state="+state)
}

func (p *prober) acting() labtest.Check { return p.Shows(1, "acting") }

// seesRenewals passes once a tenant that is healthy now has been probed after its next
// renewals. A prober that has seen none waits for one before a hold, for up to a third of the grace.
func (p *prober) seesRenewals(tenant string) labtest.Check {
	after := time.Now().Add(2 * labtest.Renewal)
	return p.ShowsBetween(float64(after.Unix()), math.Inf(1), "tenant_last_look_timestamp_seconds", "tenant="+tenant)
}
