package prober

import (
	"context"
	"regexp"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// Two tenants of one name, and a prober without an election or its namespace.
func TestAdminWithLabelledSecrets(t *testing.T) {
	c := newAdmin(newRig(t))
	ctx := t.Context()
	const east, west = "east", "west"
	for _, namespace := range []string{east, west} {
		c.Must(c.Host.Deploy(ctx, host.ControlPlane{Namespace: namespace}))
		c.Must(c.Host.Enrol(ctx, namespace, "blue", c.probe.Kubeconfig()))
		c.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: switch, namespace: %s}, data: {paused: "no"}}`, namespace)
	}
	paused := func(namespace, want string) labtest.Check {
		return func(ctx context.Context) error {
			m, err := c.Host.Client.CoreV1().ConfigMaps(namespace).Get(ctx, "switch", metav1.GetOptions{})
			return labtest.Expect(err, m.Data["paused"] == want, "the switch in %s is %v", namespace, m.Data)
		}
	}
	config := proberConfig("") + `  - {ref: {apiVersion: v1, kind: ConfigMap, name: switch}, pause: {field: data.paused, value: "yes"}, scaleDown: {level: 0}, scaleUp: {level: 3}}` + "\n"
	grant := func(deploymentVerbs ...string) lab.Credentials {
		user, err := c.Host.User(ctx, "prober", lab.Grant{Rules: []rbacv1.PolicyRule{
			rule("", "secrets", "list", "watch"), rule("", "events", "create"), rule("coordination.k8s.io", "leases", "get", "create", "update"),
			rule("", "configmaps", "get", "list", "watch", "patch"), rule("apps", "deployments", append(deploymentVerbs, "get", "list", "watch")...),
		}})
		c.Must(err)
		return user
	}

	c.do("release blue", 1, "say which: east/blue, west/blue")
	c.do("release red", 1, `no tenant "red"`)
	c.do("hold -l a=b --for 1h", 1, "nothing is held")
	c.do("__complete release w", 0, "^west/blue$", "!east")
	c.do("__complete release -n east b", 0, "^blue$")
	c.do("hold east/blue --for 1h", 1, "the order is stored until .*, but no prober is acting")
	c.Now(c.running(east))

	p := c.startProber(grant("patch"), config)
	c.Eventually("the stored order to be obeyed", c.held(east), paused(east, "yes"),
		c.Says("status", 0, `^east +blue +planned .*ConfigMap/switch \(data.paused="no"\)`, `^west +blue +healthy`))

	grant()
	c.Eventually("the permission to be gone", c.Says("doctor -n east", 2, "Let prober patch deployments.apps"))
	c.expire("east/blue")
	c.Eventually("the failure to show", p.Shows(1, "tenant_restore_failing", "tenant_namespace="+east), c.Says("status -n east", 0, "restoring .*forbidden"))
	c.do("doctor -n east", 2, "^error +dependents +the prober fails to restore Deployment/kube-controller-manager")
	c.do("release blue -n east", 0, "scaled Deployment/kube-controller-manager to 1")
	c.Now(c.running(east), paused(east, "no"))
	c.Eventually("the failure to end", p.Shows(0, "tenant_restore_failing", "tenant_namespace="+east))
	grant("patch")

	// Orders need no connection to the tenant.
	expired := c.probe
	expired.Token = "expired"
	c.Must(c.Host.Enrol(ctx, west, "blue", expired.Kubeconfig()))
	c.Eventually("a blind tenant", c.Says("status west/blue", 0, "blind .* 401 Unauthorized"))
	c.do("hold west/blue --for 1h", 0)
	c.Now(c.held(west))
	c.do("hold west/blue --for 1m --dry-run", 0, "shortens the hold of west/blue")
	c.Eventually("explain to find the held tenant", c.Says("explain", 0, "^west/blue: "))
	c.do("release west/blue", 0, "!scaled")
	c.Now(c.running(west), paused(west, "no"))
	c.do("explain west/blue", 0, "401 Unauthorized", "holdfast doctor west/blue")
	c.Eventually("the history", c.Says("incidents -n east -o markdown", 0, "^## Hold of `east/blue`", "scaled down `Deployment/kube-controller-manager`", ": ended$", "!west"))

	// A kind that is no dependent has a record that cannot be read.
	c.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: stray, namespace: east,
  labels: {holdfast.dev/paused: east}, annotations: {holdfast.dev/pause: garbled}}}`)
	c.do("status -n east", 0, "Warning: Secret/stray", `^east +blue +healthy .* -$`)
	c.Must(c.Host.Client.CoreV1().Secrets(east).Delete(ctx, "stray", metav1.DeleteOptions{}))

	const bare = "bare"
	c.Must(c.Host.Deploy(ctx, host.ControlPlane{Namespace: bare}))
	for _, name := range []string{kcm, mcm, ca} {
		c.patchDeployment(bare, name, `{"metadata":{"annotations":{"dependency-watchdog.gardener.cloud/ignore-scaling":"true"}}}`)
	}
	c.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: switch, namespace: bare,
  annotations: {dependency-watchdog.gardener.cloud/ignore-scaling: "true"}}}`)
	c.Must(c.Host.Enrol(ctx, bare, "grey", c.probe.Kubeconfig()))
	c.do("hold grey --for 1h", 1, "each of its dependents is absent or ignored")
	c.Must(c.Host.Client.CoreV1().Secrets(bare).Delete(ctx, host.SecretName("grey"), metav1.DeleteOptions{}))
	c.Must(c.Host.Client.CoreV1().ConfigMaps(bare).Delete(ctx, "switch", metav1.DeleteOptions{}))
	c.Must(c.Host.Client.AppsV1().Deployments(bare).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))

	c.do("hold --all --for 1h", 0)
	c.Must(c.Host.Client.CoreV1().Secrets(west).Delete(ctx, host.SecretName("blue"), metav1.DeleteOptions{}))
	c.do("status -n west", 0, `blue +unenrolled .*kube-controller-manager \(1\)`)
	c.do("doctor -n west", 2, "^error +tenants +.* its dependents stay down")
	c.do("release --all -n west", 0, "skipped: .*by name")

	uninstall, printed := c.background("uninstall")
	c.Eventually("uninstall to wait", printed("Waiting for the prober"))
	c.Now(c.held(east), c.held(west))
	c.Stop(p.Process)
	c.Must(uninstall.Wait(ctx))
	c.Now(c.running(east), c.running(west), paused(east, "no"), paused(west, "no"),
		c.unannotated("/api/v1/secrets", "/api/v1/configmaps", "/apis/apps/v1/deployments", "/apis/coordination.k8s.io/v1/leases"))
}

func TestRunbookWithKubectl(t *testing.T) {
	labtest.Program(t, "kubectl")
	r := newRig(t)
	s := r.gardener()
	r.addShoot(s, shootA)
	r.enrol("blue")
	objects := map[string]string{shootA: "clusters.extensions.gardener.cloud/" + shootA, "blue": "secret/" + host.SecretName("blue")}
	both := func(heading string, env ...string) (out string) {
		for namespace, object := range objects {
			out += r.runbook(heading, append(env, "ns="+namespace, "object="+object)...)
		}
		return out
	}
	p := r.startProber(s.Prober, proberConfig(""), gardenerFlags...)
	held, running := labtest.All(r.held(shootA), r.held("blue")), labtest.All(r.running(shootA), r.running("blue"))

	both("Hold")
	r.Eventually("planned holds", held, p.is(shootA, "planned"), p.is("blue", "planned"))
	if out := both("See what is scaled down"); len(regexp.MustCompile(`(?m) 0 +20\S+Z +1$`).FindAllString(out, -1)) != 6 {
		t.Errorf("the scaled-down dependents are shown as:\n%s", out)
	}
	r.CutAll()
	r.Eventually("late nodes", p.Shows(6, "tenant_late_nodes", "tenant=blue"), p.Shows(6, "tenant_late_nodes", "tenant="+shootA))
	both("Release")
	r.Eventually("releases", running, p.is(shootA, "released"), p.is("blue", "released"))
	both("Remove an override")
	r.Eventually("the holds to return", held)

	r.Stop(p.Process)
	for _, name := range []string{kcm, mcm, ca} {
		both("Restore without a prober", "name="+name)
	}
	r.Now(running, r.unannotated("/apis/apps/v1/deployments", "/api/v1/secrets"))
}
