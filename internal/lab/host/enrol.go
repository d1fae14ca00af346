package host

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	tenantLabel   = "holdfast.dev/tenant"
	kubeconfigKey = "kubeconfig"
)

// ProbeAccount is the service account, in a tenant's kube-system, of ProbeCredentials.
const ProbeAccount = "probe"

// ProbeCredentials returns a new token with the permissions that a prober has in a
// tenant: to get and list nodes and their leases, but not to watch them.
func ProbeCredentials(ctx context.Context, tenant *lab.Cluster) (lab.Credentials, error) {
	return tenant.ServiceAccount(ctx, metav1.NamespaceSystem, ProbeAccount,
		lab.Grant{Rules: []rbacv1.PolicyRule{lab.Rule(corev1.GroupName, "nodes", "get", "list")}},
		lab.Grant{Namespace: corev1.NamespaceNodeLease, Rules: []rbacv1.PolicyRule{lab.Rule(coordinationv1.GroupName, "leases", "get", "list")}},
	)
}

// SecretName returns the name of the Secret that Enrol writes for a tenant.
func SecretName(tenant string) string { return tenant + "-kubeconfig" }

// Enrol makes a tenant known to the prober by a labelled Secret. Calling it again
// replaces the kubeconfig.
func (h *Host) Enrol(ctx context.Context, namespace, tenant string, kubeconfig []byte) error {
	return h.PutKubeconfig(ctx, namespace, SecretName(tenant), map[string]string{tenantLabel: tenant}, kubeconfig)
}

// PutKubeconfig creates or updates a Secret that holds a kubeconfig, and creates
// its namespace if need be.
func (h *Host) PutKubeconfig(ctx context.Context, namespace, name string, labels map[string]string, kubeconfig []byte) error {
	if err := h.EnsureNamespace(ctx, namespace); err != nil {
		return err
	}
	secret := corev1ac.Secret(name, namespace).WithLabels(labels).WithData(map[string][]byte{kubeconfigKey: kubeconfig})
	if _, err := h.Client.CoreV1().Secrets(namespace).Apply(ctx, secret, lab.ApplyOptions); err != nil {
		return fmt.Errorf("write Secret %s/%s: %w", namespace, name, err)
	}
	return nil
}
