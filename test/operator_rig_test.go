package e2e

import (
	"bytes"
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
	"syscall"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

// quickElection makes a change of leader, and a dead one's report, last seconds.
var quickElection = []string{"--enable-leader-election", "--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=6s", "--leader-elect-retry-period=500ms"}

// console runs the operator's commands as someone with the documented rights.
type console struct {
	*rig
	kubeconfig string
}

func rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

func newConsole(r *rig) *console {
	user, err := r.host.User(r.Context(), "operator", lab.Grant{Rules: []rbacv1.PolicyRule{
		rule("", "secrets", "get", "list", "patch"),
		rule(seed.Clusters.Group, seed.Clusters.Resource, "get", "list", "patch"),
		rule("apps", "deployments", "get", "list", "patch"),
		rule("", "configmaps", "get", "list", "patch"),
		rule("", "namespaces", "get"),
		rule("coordination.k8s.io", "leases", "list", "update"),
		rule("authorization.k8s.io", "subjectaccessreviews", "create"),
	}})
	r.must(err)
	path, err := r.lab.WriteFile("operator.kubeconfig", user.Kubeconfig())
	r.must(err)
	return &console{r, path}
}

// try runs a command line, and returns its output and exit code.
func (c *console) try(ctx context.Context, line string) (stdout, stderr string, code int) {
	cmd := exec.CommandContext(ctx, labtest.Holdfast(c), strings.Fields(line)...)
	var out, errs bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+c.kubeconfig), &out, &errs
	_ = cmd.Run() // the code tells
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// says checks a command's exit code, and that its output has a line for each
// pattern. One that starts with ! must match none.
func (c *console) says(line string, code int, patterns ...string) check {
	return func(ctx context.Context) error {
		stdout, stderr, got := c.try(ctx, line)
		var errs []error
		if got != code {
			errs = append(errs, fmt.Errorf("exit code %d, want %d", got, code))
		}
		for _, pattern := range patterns {
			text, absent := strings.CutPrefix(pattern, "!")
			if regexp.MustCompile("(?m)"+text).MatchString(stdout+stderr) == absent {
				errs = append(errs, fmt.Errorf("want %s", pattern))
			}
		}
		if len(errs) > 0 {
			return fmt.Errorf("holdfast %s: %w\n%s%s", line, errors.Join(errs...), stdout, stderr)
		}
		c.Logf("holdfast %s\n%s%s", line, stderr, stdout)
		return nil
	}
}

func (c *console) do(line string, code int, patterns ...string) {
	c.Helper()
	c.now(c.says(line, code, patterns...))
}

// expire moves the end of a planned hold to now. On a busy machine that passes
// before the prober has answered, so the command may fail.
func (c *console) expire(tenant string) {
	c.Helper()
	if stdout, stderr, _ := c.try(c.Context(), "hold --for 1s "+tenant); !strings.Contains(stdout, "until") {
		c.Fatalf("no order was stored: %s%s", stdout, stderr)
	}
}

// now is for what a command has promised by returning.
func (r *rig) now(checks ...check) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), labtest.Patience)
	defer cancel()
	r.must(all(checks...)(ctx))
}

// background starts a command, and returns a check of all that it has printed.
func (c *console) background(line string) (p *lab.Process, printed func(pattern string) check) {
	c.started++
	p, err := c.lab.Start(fmt.Sprint("command-", c.started), labtest.Holdfast(c), append(strings.Fields(line), "--kubeconfig", c.kubeconfig)...)
	c.must(err)
	return p, func(pattern string) check {
		return func(context.Context) error {
			text, err := os.ReadFile(p.LogPath())
			if err == nil && !regexp.MustCompile(pattern).Match(text) {
				return fmt.Errorf("no %s in:\n%s", pattern, text)
			}
			return err
		}
	}
}

// runbook runs the commands under a heading of the runbook, as they stand there.
func (r *rig) runbook(heading string, env ...string) string {
	r.Helper()
	kubectl := labtest.Program(r, "kubectl")
	page, err := os.ReadFile("../docs/runbook.md")
	r.must(err)
	block := regexp.MustCompile("(?s)\n### " + heading + "\n.*?```sh\n(.*?)```").FindSubmatch(page)
	if block == nil {
		r.Fatalf("the runbook has no commands under %q", heading)
	}
	cmd := exec.CommandContext(r.Context(), "sh", "-ec", string(block[1]))
	cmd.Env = append([]string{"PATH=" + filepath.Dir(kubectl) + ":" + os.Getenv("PATH"), "KUBECONFIG=" + r.host.KubeconfigPath(), "HOME=" + r.TempDir()}, env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v\n%s", heading, err, out)
	}
	return string(out)
}

func (r *rig) stop(probers ...*prober) {
	r.Helper()
	for _, p := range probers {
		r.must(p.Signal(syscall.SIGTERM))
		r.must(p.Wait(r.Context()))
	}
}

func (r *rig) patchDeployment(namespace, name, patch string) {
	r.Helper()
	_, err := r.host.Client.AppsV1().Deployments(namespace).Patch(r.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	r.must(err)
}

// endsWith checks the last changes of a history.
func endsWith(history func() []string, want ...string) check {
	return func(context.Context) error {
		if got := history(); len(got) < len(want) || !slices.Equal(got[len(got)-len(want):], want) {
			return fmt.Errorf("the changes are %q, want them to end in %q", got, want)
		}
		return nil
	}
}

// unannotated checks that no object under the paths has a trace of a hold or an order.
func (r *rig) unannotated(paths ...string) check {
	return func(ctx context.Context) error {
		for _, path := range paths {
			var list metav1.PartialObjectMetadataList
			text, err := r.host.Client.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
			if err := errors.Join(err, json.Unmarshal(text, &list)); err != nil {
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
