package sentinel

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/sentinellab"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

var testNodes = metav1.ListOptions{LabelSelector: "holdfast.dev/doctor"}

func (r *rig) hasTestNodes(want int) labtest.Check {
	return func(ctx context.Context) error {
		nodes, err := r.Cluster.Client.CoreV1().Nodes().List(ctx, testNodes)
		return labtest.Expect(err, len(nodes.Items) == want, "there are %d test Nodes, want %d", len(nodes.Items), want)
	}
}

// disturbDoctor calls disturb once the test Nodes exist, and requires an exit code and a text.
func (r *rig) disturbDoctor(disturb func(*os.Process) error, code int, text string) {
	r.Helper()
	var out bytes.Buffer
	cmd := exec.CommandContext(r.Context(), labtest.Holdfast(r), "doctor", "--kubeconfig", r.Kubeconfig)
	cmd.Stdout, cmd.Stderr = &out, &out
	r.Must(cmd.Start())
	r.Eventually("the test Nodes", r.hasTestNodes(2))
	r.Must(disturb(cmd.Process))
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != code || !strings.Contains(out.String(), text) {
		r.Fatalf("want the exit code %d and %q, got %v:\n%s", code, text, err, &out)
	}
}

func TestDoctor(t *testing.T) {
	r, manager := newRig(t)
	service := r.Serve()
	unharmed := labtest.All(r.hasTestNodes(0), r.NotReady(0), labtest.Endpoints(service, nodeOptions.Count))

	t.Log("Interrupted")
	r.disturbDoctor(func(p *os.Process) error { return p.Signal(os.Interrupt) }, 1, "interrupt")
	r.Now(unharmed)

	t.Log("Something deletes Nodes that are no machines")
	r.disturbDoctor(func(*os.Process) error {
		return r.Cluster.Client.CoreV1().Nodes().DeleteCollection(r.Context(), metav1.DeleteOptions{}, testNodes)
	}, 3, "a test Node was deleted")

	t.Log("A user who could create Nodes, but not delete them")
	creator, err := r.Cluster.User(r.Context(), "creator",
		lab.Grant{Rules: []rbacv1.PolicyRule{lab.Rule("*", "*", "get", "list", "watch"), lab.Rule("", "nodes", "create")}})
	r.Must(err)
	r.doctor("--kubeconfig "+labtest.WriteFile(t, creator.Kubeconfig()), 3, "^unknown +binds .*could not be deleted", "^ok +parameter")
	r.Now(unharmed)

	t.Log("The policy binds, and a killed run has left its Nodes")
	r.disturbDoctor((*os.Process).Kill, -1, "")
	r.doctor("--skip-test-nodes", 3, "^warning +binds .*has left the test Nodes", "^ok +agents")
	// The watch has to outlast the timeout.
	r.doctor("--request-timeout=10s", 0, "^ok +policy", "^ok +parameter", "^ok +writers .* leads", "^ok +writers .*3 of the nodes, in 2 of the zones",
		"^ok +agents", "^ok +binds", "!prober")
	r.Now(unharmed)

	t.Log("The controller runs as another user")
	manager.Kill()
	_, err = r.Cluster.StartControllerManager(r.Context(), stockManager)
	r.Must(err)
	r.doctor("", 2, "^error +binds .*does not bind.*has marked a test Node", "sentinel.controllers", "^ok +policy")
	r.Now(unharmed)

	t.Log("The binding is gone, and the extension is no time")
	r.Must(r.Cluster.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(r.Context(), wire.PolicyName, metav1.DeleteOptions{}))
	r.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: %s, annotations: {%s: tomorrow}}}`,
		sentinellab.Namespace, wire.ParameterName, wire.ExtendAnnotation)
	r.doctor("", 2, "^error +policy +there is no ValidatingAdmissionPolicyBinding", `^warning +parameter .*"tomorrow"`, "^unknown +binds", "!prober")
}
