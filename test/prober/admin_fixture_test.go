package prober

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

// quickElection makes a change of leader, and a dead one's report, last seconds.
var quickElection = []string{"--enable-leader-election", "--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=6s", "--leader-elect-retry-period=500ms"}

// An admin runs holdfast's commands with the documented permissions.
type admin struct {
	*rig
	labtest.CLI
}

func rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

func newAdmin(r *rig) *admin {
	user, err := r.Host.User(r.Context(), "admin", lab.Grant{Rules: []rbacv1.PolicyRule{
		rule("", "secrets", "get", "list", "patch"),
		rule(seed.Clusters.Group, seed.Clusters.Resource, "get", "list", "patch"),
		rule("apps", "deployments", "get", "list", "patch"),
		rule("", "configmaps", "get", "list", "patch"),
		rule("", "namespaces", "get"),
		rule("coordination.k8s.io", "leases", "list", "update"),
		rule("authorization.k8s.io", "subjectaccessreviews", "create"),
	}})
	r.Must(err)
	return &admin{r, labtest.CLI{Test: r, Kubeconfig: labtest.WriteFile(r, user.Kubeconfig())}}
}

func (c *admin) do(line string, code int, patterns ...string) {
	c.Helper()
	c.Now(c.Says(line, code, patterns...))
}

// expire moves the end of a planned hold to now. On a busy machine that passes
// before the prober has answered, so the command may fail.
func (c *admin) expire(tenant string) {
	c.Helper()
	if stdout, stderr, _ := c.Try(c.Context(), "hold --for 1s "+tenant); !strings.Contains(stdout, "until") {
		c.Fatalf("no order was stored: %s%s", stdout, stderr)
	}
}

// background starts a command, and returns a check of all that it has printed.
func (c *admin) background(line string) (p *lab.Process, printed func(pattern string) labtest.Check) {
	p, err := c.Cluster.Lab().Start(c.ProcessName("command"), labtest.Holdfast(c), append(strings.Fields(line), "--kubeconfig", c.Kubeconfig)...)
	c.Must(err)
	return p, func(pattern string) labtest.Check {
		return func(context.Context) error {
			text, err := os.ReadFile(p.LogPath())
			return labtest.Expect(err, regexp.MustCompile(pattern).Match(text), "no %s in:\n%s", pattern, text)
		}
	}
}

// runbook runs the commands under a heading of the runbook, as they stand there.
func (r *rig) runbook(heading string, env ...string) string {
	r.Helper()
	kubectl := labtest.Program(r, "kubectl")
	cmd := exec.CommandContext(r.Context(), "sh", "-ec", labtest.DocumentedCommands(r, "../../docs/runbook.md", heading))
	cmd.Env = append([]string{"PATH=" + filepath.Dir(kubectl) + ":" + os.Getenv("PATH"), "KUBECONFIG=" + r.Host.KubeconfigPath(), "HOME=" + r.TempDir()}, env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v\n%s", heading, err, out)
	}
	return string(out)
}

func (r *rig) patchDeployment(namespace, name, patch string) {
	r.Helper()
	_, err := r.Host.Client.AppsV1().Deployments(namespace).Patch(r.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	r.Must(err)
}

// endsWith checks the last changes of a history.
func endsWith(history func() []string, want ...string) labtest.Check {
	return func(context.Context) error {
		if got := history(); len(got) < len(want) || !slices.Equal(got[len(got)-len(want):], want) {
			return fmt.Errorf("the changes are %q, want them to end in %q", got, want)
		}
		return nil
	}
}

// unannotated checks that no object under the paths has a trace of a hold or an order.
func (r *rig) unannotated(paths ...string) labtest.Check {
	return func(ctx context.Context) error {
		for _, path := range paths {
			var list metav1.PartialObjectMetadataList
			text, err := r.Get(ctx, path)
			if err := errors.Join(err, json.Unmarshal([]byte(text), &list)); err != nil {
				return err
			}
			for _, o := range list.Items {
				delete(o.Labels, "holdfast.dev/tenant")
				if marks := fmt.Sprint(o.Annotations, o.Labels); strings.Contains(marks, "holdfast.dev/") || strings.Contains(marks, "dependency-watchdog") {
					return fmt.Errorf("%s/%s under %s has %s", o.Namespace, o.Name, path, marks)
				}
			}
		}
		return nil
	}
}
