package install

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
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

func TestNamedNamespacesNarrowTheProbersRights(t *testing.T) {
	m := parse(t, newHelm(t, "").run(t, "template", "holdfast", chartDir, enable("prober"), "--values="+write(t, `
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
	inTenants := []string{"[secrets] [list watch]", "[deployments] [get patch]"}
	for key, want := range map[string][]string{
		"ClusterRole/holdfast-prober":           {"[deployments] [list watch]", "[hosteds] [list watch]", "[globals] [list watch]", "[globals] [get patch]"},
		"blue/Role/holdfast-prober-tenants":     inTenants,
		"green/Role/holdfast-prober-tenants":    inTenants,
		"clusters/Role/holdfast-prober-tenants": {"[hosteds] [get patch]"},
	} {
		var got []string
		for _, r := range pick[rbacv1.Role](t, m, key).Rules {
			if slices.Contains([]string{"apps", "a.io"}, r.APIGroups[0]) || slices.Contains(r.Resources, "secrets") {
				got = append(got, fmt.Sprint(r.Resources, r.Verbs))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", key, got, want)
		}
	}
}

// enrolElsewhere labels a Secret in a namespace that is not in prober.tenantNamespaces.
func (in *installation) enrolElsewhere(t *testing.T) {
	labtest.Must(t, in.Enrol(t.Context(), "stranger", "stranger", nil))

	client := kubernetes.NewForConfigOrDie(in.account(t, "holdfast-prober").Config())
	_, listErr := client.CoreV1().Secrets("stranger").List(t.Context(), metav1.ListOptions{})
	_, patchErr := client.AppsV1().Deployments("stranger").Patch(t.Context(), "kube-controller-manager", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	if !apierrors.IsForbidden(listErr) || !apierrors.IsForbidden(patchErr) {
		t.Errorf("there, the prober's list of Secrets gives %v, and its patch %v", listErr, patchErr)
	}

	// RBAC does not help with a pattern.
	for pattern, want := range map[string][]string{"bl*": {tenant}, "*": {tenant, "stranger"}} {
		if got := found(t, in.Config(), pattern); !slices.Equal(got, want) {
			t.Errorf("%s finds %q, want %q", pattern, got, want)
		}
	}

	for command, lines := range map[string][]string{
		"status": {"holding", "stranger/stranger is left out"},
		"doctor": {"has the rights that it needs", "it is not protected: its namespace is not among the prober's --tenant-namespaces"},
	} {
		out, _ := exec.CommandContext(t.Context(), labtest.Holdfast(t), command, "-A", "--kubeconfig="+in.KubeconfigPath()).CombinedOutput()
		for _, want := range lines {
			if !strings.Contains(string(out), want) {
				t.Errorf("%s does not say %q:\n%s", command, want, out)
			}
		}
	}
	labtest.Must(t, in.Client.CoreV1().Secrets("stranger").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

// loseNamespace takes away the RoleBinding, as the deletion of its namespace does.
func (in *installation) loseNamespace(t *testing.T) {
	labtest.Must(t, in.Client.RbacV1().RoleBindings(spare).Delete(t.Context(), "holdfast-prober-tenants", metav1.DeleteOptions{}))
	labtest.Eventually(t, "doctor to name the right", func(ctx context.Context) error {
		out, _ := exec.CommandContext(ctx, labtest.Holdfast(t), "doctor", "-A", "--kubeconfig="+in.KubeconfigPath()).CombinedOutput()
		if !strings.Contains(string(out), "list and watch secrets in "+spare) {
			return errors.New(string(out))
		}
		return nil
	})
	if got := found(t, in.account(t, "holdfast-prober").Config(), tenant, spare); !slices.Equal(got, []string{tenant}) {
		t.Errorf("a prober that starts now finds %q", got)
	}
}

// found returns the tenants that a prober has when it becomes ready.
func found(t *testing.T, host *rest.Config, allowed ...string) (names []string) {
	t.Helper()
	directory, err := tenants.NewDirectory(host, "kubeconfig", allowed)
	labtest.Must(t, err)
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	running.Go(func() {
		directory.Run(ctx, func(listing tenants.Listing) {
			for _, one := range listing.Tenants {
				names = append(names, one.Name)
			}
		})
	})
	labtest.Eventually(t, "the tenants to be found", func(context.Context) error {
		if !directory.Ready() {
			return errors.New("not ready")
		}
		return nil
	})
	stop()
	running.Wait()
	slices.Sort(names)
	return names
}
