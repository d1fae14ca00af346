package tenant

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/kube/managedfields"
)

var (
	clusterResource = schema.GroupVersionResource{Group: "extensions.gardener.cloud", Version: "v1alpha1", Resource: "clusters"}
	machineResource = schema.GroupVersionResource{Group: "machine.sapcloud.io", Version: "v1alpha1", Resource: "machines"}
)

// cluster is what the cache keeps of Gardener's Cluster. A Cluster has the name of its
// tenant's namespace, and embeds a Shoot.
type cluster struct {
	metav1.ObjectMeta
	shoot      shoot
	unreadable error
}

type shoot struct {
	Metadata struct {
		DeletionTimestamp string `json:"deletionTimestamp"`
	} `json:"metadata"`
	Spec struct {
		Hibernation struct {
			Enabled bool `json:"enabled"`
		} `json:"hibernation"`
		Kubernetes struct {
			KubeControllerManager struct {
				NodeMonitorGracePeriod string `json:"nodeMonitorGracePeriod"`
			} `json:"kubeControllerManager"`
		} `json:"kubernetes"`
		Provider struct {
			Workers []workerPool `json:"workers"`
		} `json:"provider"`
	} `json:"spec"`
	Status struct {
		Hibernated    bool `json:"hibernated"`
		LastOperation struct {
			Type  string `json:"type"`
			State string `json:"state"`
		} `json:"lastOperation"`
	} `json:"status"`
}

type workerPool struct {
	Name string `json:"name"`
	// ControlPlane is set, though it may be empty, on the pool that runs the
	// control plane of a self-hosted Shoot.
	ControlPlane             *struct{} `json:"controlPlane"`
	MachineControllerManager struct {
		NodeConditions []corev1.NodeConditionType `json:"nodeConditions"`
	} `json:"machineControllerManager"`
}

func readCluster(u *unstructured.Unstructured) *cluster {
	var whole struct {
		Spec struct {
			Shoot shoot `json:"shoot"`
		} `json:"spec"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &whole)
	c := &cluster{ObjectMeta: identity(u), shoot: whole.Spec.Shoot, unreadable: err}
	c.Annotations, c.DeletionTimestamp = u.GetAnnotations(), u.GetDeletionTimestamp()
	c.Labels, c.ManagedFields = u.GetLabels(), managedfields.Keep(u.GetManagedFields(), ReleasedAtAnnotation)
	return c
}

// inactive says why Gardener, and not the prober, decides what runs now.
func (c *cluster) inactive() string {
	s, op := c.shoot, c.shoot.Status.LastOperation
	switch {
	case c.unreadable != nil:
		return fmt.Sprintf("its Shoot cannot be read: %v", c.unreadable)
	case c.DeletionTimestamp != nil, s.Metadata.DeletionTimestamp != "", op.Type == "Delete":
		return "it is being deleted"
	case slices.ContainsFunc(s.Spec.Provider.Workers, func(pool workerPool) bool { return pool.ControlPlane != nil }):
		return "it is self-hosted" // and Gardener makes no Secret for the prober
	case s.Spec.Hibernation.Enabled:
		return "it is hibernated"
	case s.Status.Hibernated:
		return "it is waking up"
	case op.Type == "Migrate":
		return "it is being migrated"
	case len(s.Spec.Provider.Workers) == 0:
		return "it has no workers"
	case op.Type == "Reconcile", (op.Type == "Create" || op.Type == "Restore") && op.State == "Succeeded":
		return ""
	default:
		return "it is being created or restored"
	}
}

// tenant describes the cluster. secret is nil if there is none named secretName.
func (c *cluster) tenant(secretName string, secret *corev1.Secret, machines machineLister) Tenant {
	t := Tenant{
		NamespacedName: types.NamespacedName{Namespace: c.Name, Name: c.Name},
		Inactive:       c.inactive(),
		Unreadable:     c.unreadable != nil,
		Labels:         c.Labels,
		source:         gardenerSourceID,
		shoot:          &shootRules{machines: machines, unhealthy: map[string][]corev1.NodeConditionType{}},
	}
	if secret != nil {
		t.setSecret(secret, defaultKey)
	} else {
		t.Secret, t.SecretGone = secretReference(c.Name, secretName), true
		t.Access.Missing = fmt.Sprintf("Secret %s does not exist", secretName)
	}
	if text := c.shoot.Spec.Kubernetes.KubeControllerManager.NodeMonitorGracePeriod; text != "" {
		t.setGrace("the Shoot's nodeMonitorGracePeriod", text)
	}
	t.setPartialTimeout(c.Annotations)
	t.readOverrides(c.ObjectMeta)
	for _, pool := range c.shoot.Spec.Provider.Workers {
		t.shoot.unhealthy[pool.Name] = pool.MachineControllerManager.NodeConditions
	}
	return t
}

// machine is what the cache keeps of a Machine.
type machine struct {
	metav1.ObjectMeta
	node   string
	ending bool // Failed or Terminating
}

func readMachine(u *unstructured.Unstructured) *machine {
	phase, _, _ := unstructured.NestedString(u.Object, "status", "currentStatus", "phase")
	return &machine{ObjectMeta: identity(u), node: u.GetLabels()["node"], ending: phase == "Failed" || phase == "Terminating"}
}

func identity(o metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: o.GetNamespace(), Name: o.GetName(), ResourceVersion: o.GetResourceVersion()}
}
