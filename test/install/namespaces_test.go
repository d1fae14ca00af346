package install

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	tenants "github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// spare is in prober.tenantNamespaces, and has no tenant.
const spare = "green"

func TestNamedNamespacesNarrowTheProbersRBAC(t *testing.T) {
	m := parse(t, newHelm(t, "").run(t, "template", "holdfast", chartDir, enable("prober"), "--values="+labtest.WriteFile(t, `
image: {repository: a, tag: b}
prober:
  tenantNamespaces: [blue, green]
  config:
    kubeConfigSecretName: a
    dependentResourceInfos:
      - {ref: {apiVersion: apps/v1, kind: Deployment, name: kcm}, scaleDown: {}, scaleUp: {}}
      - {ref: {apiVersion: a.io/v1, kind: Hosted, name: $(TENANT)}, outside: {namespace: clusters, tenantNamespace: $(TENANT)},
         pause: {field: spec.paused, value: true}, scaleDown: {}, scaleUp: {}}
      - {ref: {apiVersion: a.io/v1, kind: Global, name: $(TENANT)}, outside: {tenantNamespace: $(TENANT)},
         pause: {field: spec.paused, value: true}, scaleDown: {}, scaleUp: {}}
`)))
	inTenants := []string{"[secrets] [list watch]", "[replicasets] [list]", "[replicasets/scale] [patch]", "[pods] [list delete]", "[deployments] [get patch]"}
	for key, want := range map[string][]string{
		"ClusterRole/holdfast-prober":           {"[deployments] [list watch]", "[hosteds] [list watch]", "[globals] [list watch]", "[globals] [get patch]"},
		"blue/Role/holdfast-prober-tenants":     inTenants,
		"green/Role/holdfast-prober-tenants":    inTenants,
		"clusters/Role/holdfast-prober-tenants": {"[hosteds] [get patch]"},
	} {
		var got []string
		for _, r := range pick[rbacv1.Role](t, m, key).Rules {
			if slices.Contains([]string{"apps", "a.io"}, r.APIGroups[0]) || slices.Contains([]string{"secrets", "pods"}, r.Resources[0]) {
				got = append(got, fmt.Sprint(r.Resources, r.Verbs))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", key, got, want)
		}
	}
}

// enrolElsewhere labels a Secret in a namespace that is not in prober.tenantNamespaces.
func (in *installation) enrolElsewhere() {
	in.Must(in.Host.Enrol(in.Context(), "stranger", "stranger", nil))

	client := kubernetes.NewForConfigOrDie(in.account("holdfast-prober").Config())
	_, listErr := client.CoreV1().Secrets("stranger").List(in.Context(), metav1.ListOptions{})
	_, patchErr := client.AppsV1().Deployments("stranger").Patch(in.Context(), "kube-controller-manager", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	if !apierrors.IsForbidden(listErr) || !apierrors.IsForbidden(patchErr) {
		in.Errorf("there, the prober's list of Secrets gives %v, and its patch %v", listErr, patchErr)
	}

	// RBAC does not help with a pattern.
	for pattern, want := range map[string][]string{"bl*": {tenant}, "*": {tenant, "stranger"}} {
		if got := found(in.T, in.Cluster.Config(), pattern); !slices.Equal(got, want) {
			in.Errorf("%s finds %q, want %q", pattern, got, want)
		}
	}

	cli := labtest.CLI{Test: in.T, Kubeconfig: in.Cluster.KubeconfigPath()}
	in.Now(cli.Says("status -A", labtest.AnyCode, "holding", "stranger/stranger is left out"),
		cli.Says("doctor -A", labtest.AnyCode, "has the rights that it needs", "it is not protected: its namespace is not among the prober's --tenant-namespaces"))
	in.Must(in.Cluster.Client.CoreV1().Secrets("stranger").DeleteCollection(in.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

// loseNamespace takes away the RoleBinding, as the deletion of its namespace does.
func (in *installation) loseNamespace() {
	in.Must(in.Cluster.Client.RbacV1().RoleBindings(spare).Delete(in.Context(), "holdfast-prober-tenants", metav1.DeleteOptions{}))
	cli := labtest.CLI{Test: in.T, Kubeconfig: in.Cluster.KubeconfigPath()}
	in.Eventually("doctor to name the permission", cli.Says("doctor -A", labtest.AnyCode, "list and watch secrets in "+spare))
	if got := found(in.T, in.account("holdfast-prober").Config(), tenant, spare); !slices.Equal(got, []string{tenant}) {
		in.Errorf("a prober that starts now finds %q", got)
	}
}

// found returns the tenants that a prober has when it becomes ready.
func found(t *testing.T, host *rest.Config, allowed ...string) (names []string) {
	t.Helper()
	watcher, err := tenants.NewWatcher(host, "kubeconfig", allowed)
	labtest.Must(t, err)
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	running.Go(func() {
		watcher.Run(ctx, func(update tenants.Update) {
			for _, one := range update.Tenants {
				names = append(names, one.Name)
			}
		})
	})
	labtest.Eventually(t, "the tenants to be found", func(context.Context) error {
		return labtest.Expect(nil, watcher.Ready(), "not ready")
	})
	stop()
	running.Wait()
	slices.Sort(names)
	return names
}
