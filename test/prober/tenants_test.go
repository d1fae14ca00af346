package prober

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

// Four tenants in one namespace, of which only one can be read.
func TestProberTenantsDoNotAffectEachOther(t *testing.T) {
	r := newRig(t)
	const namespace = "shared"
	ctx := t.Context()
	dependents := map[string][]string{}
	for _, tenant := range []string{"hung", "exec", "rotated", "annotated"} {
		plane := host.ControlPlane{Namespace: namespace, Prefix: tenant + "-"}
		r.Must(r.Host.Deploy(ctx, plane))
		dependents[tenant] = plane.Deployments()
	}

	relay, err := r.Cluster.Lab().Relay(r.Tenant.Addr())
	r.Must(err)
	r.Must(r.Host.Enrol(ctx, namespace, "hung", r.probe.Via(relay.Addr()).Kubeconfig()))

	proof := filepath.Join(t.TempDir(), "ran")
	r.Must(r.Host.Enrol(ctx, namespace, "exec", fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c,
contexts: [{name: c, context: {cluster: k, user: u}}], clusters: [{name: k, cluster: {server: "https://%s"}}],
users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: touch, args: [%q]}}}]}`, r.Tenant.Addr(), proof)))

	expired := r.probe
	expired.Token = "expired"
	r.Must(r.Host.Enrol(ctx, namespace, "rotated", expired.Kubeconfig()))

	// As Cluster API writes it: another key, and an address that is of no use here.
	_, err = r.Host.Client.CoreV1().Secrets(namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:   "any-name",
			Labels: map[string]string{"holdfast.dev/tenant": "annotated"},
			Annotations: map[string]string{
				"holdfast.dev/kubeconfig-key":            "value",
				"holdfast.dev/server":                    "https://" + r.Tenant.Addr(),
				"holdfast.dev/node-monitor-grace-period": labtest.Grace.String(),
				"holdfast.dev/partial-hold-timeout":      "soon",
			},
		},
		Data: map[string][]byte{"value": r.probe.Via("127.0.0.1:1").Kubeconfig()},
	}, metav1.CreateOptions{})
	r.Must(err)
	// Only with its own grace does this tenant stop waiting for level 0.
	r.Host.SetPace(namespace, "annotated-"+mcm, host.Pace{Stop: host.Never})
	config := strings.Replace(proberConfig("$(TENANT)-"), "Duration: "+labtest.Grace.String(), "Duration: 1h", 1)
	config = strings.ReplaceAll(config, "scaleDown: {level: 0}", "scaleDown: {level: 0, timeout: 1h}") + "probeTimeout: 1h\n"

	p := r.startProber(r.Host.Admin, config)
	r.Eventually("each tenant's state", p.is("hung", "healthy"), p.is("annotated", "healthy"), p.is("exec", "blind"), p.is("rotated", "blind"),
		r.hasEvent(namespace, "Secret", "Blind", `Tenant exec: kubeconfig refused: user "u" has an exec plugin`),
		r.hasEvent(namespace, "Secret", "Blind", "401 Unauthorized"),
		r.hasEvent(namespace, "Secret", "SettingIgnored", "partial-hold-timeout"))

	r.Must(relay.Hang())
	r.CutAll()
	r.Eventually("a hold beside the hung tenant", r.are(0, true, namespace, dependents["annotated"]...), p.is("hung", "blind"))
	for _, tenant := range []string{"hung", "exec", "rotated"} {
		r.Must(r.are(1, false, namespace, dependents[tenant]...)(ctx))
	}
	if _, err := os.Stat(proof); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the exec plugin has run: %v", err)
	}

	r.Must(r.Host.Enrol(ctx, namespace, "rotated", r.probe.Kubeconfig()))
	// A prober that has seen no renewal waits for one, for a third of the grace.
	grace := fmt.Appendf(nil, `{"metadata":{"annotations":{"holdfast.dev/node-monitor-grace-period":"%v"}}}`, labtest.Grace)
	_, err = r.Host.Client.CoreV1().Secrets(namespace).Patch(ctx, host.SecretName("rotated"), types.MergePatchType, grace, metav1.PatchOptions{})
	r.Must(err)
	r.Eventually("the new token to be used", r.are(0, true, namespace, dependents["rotated"]...))

	r.Must(r.Host.Client.CoreV1().Secrets(namespace).Delete(ctx, host.SecretName("exec"), metav1.DeleteOptions{}))
	r.Eventually("a removed tenant's series to go", func(ctx context.Context) error {
		if _, err := p.Metric(ctx, "tenant_state", "tenant=exec"); !errors.Is(err, lab.ErrNoSeries) {
			return errors.Join(err, errors.New("they are still there"))
		}
		return nil
	})
}

func TestProberLeavesShootsToGardener(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	s := r.gardener()
	const hibernated, deleted, migrated, control = "shoot--hibernated", "shoot--deleted", "shoot--migrated", "shoot--control"
	shoots := map[string]*seed.Shoot{}
	for _, name := range []string{hibernated, deleted, migrated, control} {
		shoots[name] = r.addShoot(s, name)
	}
	// The deleted one is caught between two levels of the way down.
	r.Host.SetPace(deleted, mcm, host.Pace{Stop: host.Never})
	r.Must(shoots[deleted].Patch(ctx, `{"spec":{"kubernetes":{"kubeControllerManager":{"nodeMonitorGracePeriod":"1h"}}}}`))
	config := strings.Replace(proberConfig(""), "initialDelay: 1h", "initialDelay: 3s", 1)
	config = strings.ReplaceAll(config, "scaleDown: {level: 0}", "scaleDown: {level: 0, timeout: 1h}")
	p := r.startProber(s.Prober, config, gardenerFlags...)
	r.Eventually("a leader", p.acting(), p.is(control, "healthy"), p.is(deleted, "healthy"))
	r.Eventually("renewals", p.seesRenewals(deleted))

	r.CutAll()
	asLeft := labtest.All(r.held(hibernated), r.held(migrated), r.are(0, true, deleted, mcm, ca), r.are(1, false, deleted, kcm))
	r.Eventually("holds", asLeft, r.held(control))
	r.Must(errors.Join(shoots[hibernated].Hibernate(ctx), shoots[deleted].Delete(ctx), shoots[migrated].Migrate(ctx)))
	r.Eventually("the holds to end", p.is(hibernated, "inactive"), p.is(deleted, "inactive"), p.is(migrated, "inactive"),
		p.Shows(0, "tenant_held", "tenant="+hibernated),
		r.hasEvent(seed.Namespace, "Lease", "Inactive", "it is hibernated; the hold has ended"))

	r.Host.SetPace(deleted, mcm, host.Pace{})
	r.HealAll()
	r.Eventually("the tenant that is awake to be restored", r.running(control))
	r.Throughout(labtest.Renewal, "nothing to be scaled either way", asLeft)

	// Gardener scales the workloads up itself, and leaves the annotations.
	r.Must(shoots[hibernated].BeginWaking(ctx))
	for _, name := range []string{kcm, mcm, ca} {
		r.scale(hibernated, name, 2)
	}
	r.Throughout(labtest.Renewal, "a waking tenant to be left alone", r.are(2, true, hibernated, kcm, mcm, ca), p.is(hibernated, "inactive"))
	r.Must(shoots[hibernated].Wake(ctx))
	r.Eventually("the leftovers to go", r.are(2, false, hibernated, kcm, mcm, ca), p.is(hibernated, "healthy"),
		r.hasEvent(seed.Namespace, "Lease", "Waiting", hibernated))
}

func TestProberCountsByMachinesAndDelaysOnlyNewTenants(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	s := r.gardener()
	const replacing, control, fresh = "shoot--replacing", "shoot--control", "shoot--new"
	shoot := r.addShoot(s, replacing)
	r.addShoot(s, control)
	p := r.startProber(s.Prober, proberConfig(""), gardenerFlags...)
	r.Eventually("no initial delay for what was there", p.is(replacing, "healthy"), p.is(control, "healthy"))
	r.addShoot(s, fresh)

	doomed := r.Nodes.Names()[:4]
	for i, node := range doomed {
		r.Must(shoot.SetMachinePhase(ctx, node, []string{"Failed", "Terminating"}[i%2]))
	}
	r.Must(r.Nodes.Cut(doomed...))
	r.Eventually("a hold where the nodes count", r.held(control), p.Shows(2, "tenant_counted_nodes", "tenant="+replacing))
	r.Throughout(labtest.Renewal, "none elsewhere", r.running(replacing), p.is(replacing, "healthy"), r.running(fresh), p.is(fresh, "waiting"))
}
