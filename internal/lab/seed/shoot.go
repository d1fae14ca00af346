package seed

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

// Pool is the name of each shoot's worker pool, and PoolLabel puts a node in one.
const (
	Pool      = "worker"
	PoolLabel = "worker.gardener.cloud/pool"
)

const concurrentWrites = 8

// object is a piece of JSON. Gardener's Go types are not a dependency.
type object = map[string]any

// ShootOptions describe a shoot. Any number of shoots may stand for one cluster.
type ShootOptions struct {
	// ControlPlane is deployed. Its namespace also names the Cluster object.
	ControlPlane host.ControlPlane
	// Kubeconfig goes into the Secret. See [host.ProbeCredentials].
	Kubeconfig []byte
	// Nodes each get a Running Machine of the same name.
	Nodes []string
	// Grace is the Shoot's nodeMonitorGracePeriod. Zero leaves it unset.
	Grace time.Duration
}

// A Shoot is a tenant of a seed. Its methods change only what the prober reads:
// unlike Gardener, they scale nothing.
type Shoot struct {
	// Namespace holds the control plane, and is the name of the Cluster object.
	Namespace string

	seed *Seed
}

// AddShoot adds a reconciled shoot. The Cluster comes last, so a prober that sees
// it finds all the rest.
func (s *Seed) AddShoot(ctx context.Context, opts ShootOptions) (*Shoot, error) {
	if err := s.Deploy(ctx, opts.ControlPlane); err != nil {
		return nil, err
	}
	return s.EnrolShoot(ctx, opts)
}

// EnrolShoot is AddShoot for a control plane that is deployed already.
func (s *Seed) EnrolShoot(ctx context.Context, opts ShootOptions) (*Shoot, error) {
	shoot := &Shoot{Namespace: opts.ControlPlane.Namespace, seed: s}
	if err := shoot.SetKubeconfig(ctx, opts.Kubeconfig); err != nil {
		return nil, err
	}
	if err := shoot.AddMachines(ctx, opts.Nodes...); err != nil {
		return nil, err
	}

	kubernetes := object{}
	if opts.Grace != 0 {
		kubernetes["kubeControllerManager"] = object{"nodeMonitorGracePeriod": opts.Grace.String()}
	}
	return shoot, s.create(ctx, Clusters, "", "Cluster", object{
		"metadata": object{"name": shoot.Namespace},
		"spec": object{"shoot": object{
			"apiVersion": "core.gardener.cloud/v1beta1",
			"kind":       "Shoot",
			"metadata":   object{"name": shoot.Namespace},
			"spec":       object{"kubernetes": kubernetes, "provider": object{"workers": []object{{"name": Pool}}}},
			"status":     object{"lastOperation": object{"type": "Reconcile", "state": "Succeeded"}},
		}},
	})
}

// SetKubeconfig replaces the kubeconfig, as a rotation of its token does.
func (s *Shoot) SetKubeconfig(ctx context.Context, kubeconfig []byte) error {
	return s.seed.PutKubeconfig(ctx, s.Namespace, SecretName, nil, kubeconfig)
}

// AddMachines creates a Running Machine for each node, named as the node is.
func (s *Shoot) AddMachines(ctx context.Context, nodes ...string) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(concurrentWrites)
	for _, node := range nodes {
		g.Go(func() error {
			return s.seed.create(ctx, Machines, s.Namespace, "Machine", object{
				"metadata": object{"name": node, "labels": object{"node": node}},
				"status":   object{"currentStatus": object{"phase": "Running"}},
			})
		})
	}
	return g.Wait()
}

// SetMachinePhase moves a node's Machine to a phase such as Failed or Terminating.
func (s *Shoot) SetMachinePhase(ctx context.Context, node, phase string) error {
	return s.seed.patch(ctx, Machines, s.Namespace, node, fmt.Sprintf(`{"status":{"currentStatus":{"phase":%q}}}`, phase))
}

// Hibernate marks the Shoot as hibernated.
func (s *Shoot) Hibernate(ctx context.Context) error { return s.setHibernation(ctx, true, true) }

// BeginWaking turns hibernation off while the status still says hibernated.
func (s *Shoot) BeginWaking(ctx context.Context) error { return s.setHibernation(ctx, false, true) }

// Wake marks the Shoot as fully awake.
func (s *Shoot) Wake(ctx context.Context) error { return s.setHibernation(ctx, false, false) }

// Delete gives the Shoot a deletion timestamp. The Cluster object stays.
func (s *Shoot) Delete(ctx context.Context) error {
	return s.Patch(ctx, fmt.Sprintf(`{"metadata":{"deletionTimestamp":%q}}`, time.Now().UTC().Format(time.RFC3339)))
}

// Migrate marks the Shoot as moving to another seed.
func (s *Shoot) Migrate(ctx context.Context) error {
	return s.Patch(ctx, `{"status":{"lastOperation":{"type":"Migrate","state":"Processing"}}}`)
}

// Patch applies a JSON merge patch to the Shoot inside the Cluster object.
func (s *Shoot) Patch(ctx context.Context, patch string) error {
	return s.seed.patch(ctx, Clusters, "", s.Namespace, `{"spec":{"shoot":`+patch+`}}`)
}

func (s *Shoot) setHibernation(ctx context.Context, enabled, hibernated bool) error {
	return s.Patch(ctx, fmt.Sprintf(`{"spec":{"hibernation":{"enabled":%t}},"status":{"hibernated":%t}}`, enabled, hibernated))
}

func (s *Seed) create(ctx context.Context, resource schema.GroupVersionResource, namespace, kind string, content object) error {
	obj := &unstructured.Unstructured{Object: content}
	obj.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	if _, err := s.Dynamic.Resource(resource).Namespace(namespace).Create(ctx, obj, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create %s %s: %w", kind, obj.GetName(), err)
	}
	return nil
}

func (s *Seed) patch(ctx context.Context, resource schema.GroupVersionResource, namespace, name, patch string) error {
	_, err := s.Dynamic.Resource(resource).Namespace(namespace).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("patch %s %s: %w", resource.Resource, name, err)
	}
	return nil
}
