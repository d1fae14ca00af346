package prober

import (
	"context"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

const shootA, shootB, shootAsleep = "shoot--a", "shoot--b", "shoot--asleep"

func newSeedAdmin(t *testing.T) (*admin, *seed.Seed, map[string]*seed.Shoot) {
	r := newRig(t)
	s := r.gardener()
	shoots := map[string]*seed.Shoot{}
	for _, name := range []string{shootA, shootB, shootAsleep} {
		shoots[name] = r.addShoot(s, name)
	}
	r.scale(shootA, kcm, 2)
	return newAdmin(r), s, shoots
}

func TestAdminPlansAHoldInASeed(t *testing.T) {
	c, s, shoots := newSeedAdmin(t)
	c.Must(shoots[shootAsleep].Hibernate(t.Context()))
	_, err := s.Dynamic.Resource(seed.Clusters).Patch(t.Context(), shootA, types.MergePatchType, []byte(`{"metadata":{"labels":{"zone":"east"}}}`), metav1.PatchOptions{})
	c.Must(err)
	a, asleep := c.history(shootA), c.history(shootAsleep)

	first := c.startProber(s.Prober, proberConfig(""), quickElection...)
	c.Eventually("a report", c.Says("status", 0, `shoot--a +healthy +\d+s +0/6 +-$`, `shoot--b +healthy`, `shoot--asleep +inactive .* it is hibernated`))
	second := c.startProber(s.Prober, proberConfig(""), quickElection...)
	_, watched := c.background("status --watch -l zone=east")
	c.Eventually("a watch", watched(`shoot--a +healthy`))

	c.do("hold --all --for 1h --dry-run", 0, `^shoot--a/shoot--a held: until .* \(dry run\)`)
	c.Now(c.unannotated("/apis/extensions.gardener.cloud/v1alpha1/clusters"))
	c.do("hold shoot--asleep --for 1h", 1, "failed: it is hibernated")
	c.do("hold --all --for 1h", 0, "shoot--a held", "shoot--b held", "shoot--asleep skipped")
	c.Now(c.held(shootA), c.held(shootB))
	c.Eventually("the hold to show", endsWith(a, kcm+"=0"), c.hasEvent(seed.Namespace, "Lease", "PlannedHold", shootA),
		watched(`shoot--a +planned .*kube-controller-manager \(2\), machine-controller-manager \(1\), cluster-autoscaler \(1\) +a hold is ordered until`))

	// Gardener reconciles, and the leader dies.
	c.Must(shoots[shootA].Patch(t.Context(), `{"status":{"lastOperation":{"state":"Processing"}}}`))
	first.Kill()
	c.Eventually("a new leader", second.acting(), c.Says("status shoot--a -o yaml", 0, "state: planned", "replicas: 2", "holdUntil: "))
	c.Throughout(2*labtest.Renewal, "the hold to stand", changes(a, 3))

	c.do("release -l zone=east --dry-run=server", 0, `level 0: Deployment/kube-controller-manager to 2 replicas`, `dry run`, "!shoot--b")
	c.Now(changes(a, 3))
	c.do("release -l zone=east", 0, "^shoot--a/shoot--a released$", "!scaled")
	c.Now(c.are(2, false, shootA, kcm), c.are(1, false, shootA, mcm, ca), c.held(shootB))
	c.Eventually("the order of the config", endsWith(a, kcm+"=2", mcm+"=1", ca+"=1"), c.Says("release shoot--a", 0, "skipped: it is not held"))

	c.expire(shootB)
	c.Eventually("the hold to expire", c.running(shootB))

	// The work overruns.
	c.do("hold shoot--b --for 1h", 0)
	c.CutAll()
	c.Eventually("a released tenant to be protected again", c.held(shootA), c.Says("status shoot--b", 0, "planned .* 6/6"))
	b := c.history(shootB)
	c.expire(shootB)
	c.Eventually("a real hold", c.Says("status shoot--b", 0, "holding .* 6/6", "!ordered"))
	c.Throughout(2*labtest.Renewal, "nothing to be scaled up", changes(b, 0), changes(asleep, 0))

	second.Kill()
	c.Eventually("a dead leader's report to go stale", c.Says("status", 0, "no prober is acting", `shoot--b +unknown +- +- +kube-controller-manager \(1\)`), watched(`shoot--a +unknown`))

	c.Must(shoots[shootB].Hibernate(t.Context()))
	c.do("uninstall --dry-run", 0, "shoot--a released .dry run")
	c.Now(c.held(shootA), c.held(shootB))
	c.do("uninstall", 0, "shoot--a released", "shoot--b released: it is hibernated")
	c.Now(c.are(2, false, shootA, kcm), c.are(1, false, shootA, mcm, ca), c.are(0, false, shootB, kcm, mcm, ca),
		c.unannotated("/apis/extensions.gardener.cloud/v1alpha1/clusters", "/apis/apps/v1/deployments", "/apis/coordination.k8s.io/v1/leases"))
	c.Eventually("no other scaling", endsWith(a, kcm+"=2", mcm+"=1", ca+"=1"), changes(b, 0), changes(asleep, 0))
}

func TestAdminReleasesInASeed(t *testing.T) {
	c, s, shoots := newSeedAdmin(t)
	a, b := c.history(shootA), c.history(shootB)
	p := c.startProber(s.Prober, proberConfig(""), quickElection...)
	c.Eventually("a leader", p.acting(), p.is(shootA, "healthy"))
	c.CutAll()
	c.Eventually("holds", c.held(shootA), c.held(shootB), c.held(shootAsleep), c.Says("status shoot--a", 0, "holding .* 6/6"))

	c.do("release shoot--a", 0, "released$", "Warning: shoot--a/shoot--a: 6 nodes are late and still Ready", "!Warning.*prober")
	c.Now(c.are(2, false, shootA, kcm), c.are(1, false, shootA, mcm, ca))
	c.Eventually("the release to show", p.Shows(0, "tenant_held", "tenant="+shootA), c.Says("status -n shoot--a", 0, "released .* 6/6 +-$"))
	c.Stop(p.Process)

	// Without a prober, one Shoot goes to sleep between two levels.
	c.Host.SetPace(shootAsleep, kcm, host.Pace{Start: host.Never})
	release, printed := c.background("release shoot--asleep shoot--b")
	c.Eventually("the first level", c.are(1, false, shootAsleep, kcm))
	c.Must(shoots[shootAsleep].Hibernate(t.Context()))
	c.Host.SetPace(shootAsleep, kcm, host.Pace{})
	if release.Wait(t.Context()) == nil {
		t.Error("the release has succeeded")
	}
	c.Now(printed("shoot--asleep failed: .*it is hibernated"), printed("shoot--b released"), c.running(shootB))
	c.do("release shoot--asleep", 0, "skipped: it is hibernated")

	p = c.startProber(s.Prober, proberConfig(""), quickElection...)
	c.Eventually("a new prober to know the outage", p.acting(), p.is(shootA, "released"), p.is(shootB, "released"))
	c.Throughout(2*labtest.Renewal, "nothing to be scaled down again", changes(a, 6), changes(b, 6), endsWith(b, kcm+"=1", mcm+"=1", ca+"=1"), c.are(0, true, shootAsleep, mcm, ca))

	c.HealAll()
	c.Eventually("a recovery", p.is(shootA, "healthy"), p.is(shootB, "healthy"))
	c.CutAll()
	c.Eventually("the next outage to be held", c.held(shootA), c.held(shootB))

	// dependency-watchdog takes the Lease with its annotations, and has a hold of its own.
	p.Kill()
	c.Eventually("the Lease to be taken", func(ctx context.Context) error {
		lease, err := c.electionLease(ctx)
		if err == nil {
			lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new("watchdog\x1b[2J"), new(int32(3600))
			_, err = c.Host.Client.CoordinationV1().Leases(seed.Namespace).Update(ctx, lease, metav1.UpdateOptions{})
		}
		return err
	})
	for _, name := range []string{kcm, mcm, ca} {
		c.patchDeployment(shootB, name, `{"metadata":{"annotations":{"holdfast.dev/held-for":null,"holdfast.dev/held-since":null,"holdfast.dev/restore":null}}}`)
	}
	c.do("status", 0, "held by watchdog.* dependency-watchdog", "!\x1b", `shoot--b +unknown .*cluster-autoscaler \(1\)`, "!holding")
	reversed := labtest.WriteFile(t, strings.Replace(proberConfig(""), "scaleUp: {level: 0}", "scaleUp: {level: 3}", 1))
	c.do("release shoot--b --config-file "+reversed, 0, "may lower the dependents again")
	c.Eventually("the order of that config", endsWith(b, mcm+"=1", ca+"=1", kcm+"=1"))
}

func TestDoctorInASeed(t *testing.T) {
	c, s, shoots := newSeedAdmin(t)
	const manager = `{"spec":{"template":{"spec":{"containers":[{"name":"main","command":["/usr/local/bin/kube-controller-manager"],"args":["--node-monitor-grace-period=%s"]}]}}}}`
	for name, shoot := range shoots {
		c.Must(shoot.Patch(t.Context(), `{"spec":{"kubernetes":{"kubeControllerManager":{"nodeMonitorGracePeriod":"40s"}}}}`))
		c.patchDeployment(name, kcm, strings.Replace(manager, "%s", "40s", 1))
	}
	config := strings.Replace(proberConfig(""), labtest.Grace.String(), "40s", 1)
	path := labtest.WriteFile(t, config)
	_, err := c.Host.ServiceAccount(t.Context(), seed.Namespace, "powerless")
	c.Must(err)

	c.do("doctor", 2, "^error +prober +no prober is acting", "Pass --config-file", "Pass --service-account")
	c.do("doctor --config-file "+path+" --service-account garden/dependency-watchdog-prober", 3,
		"^ok +rights", "^ok +secrets .*3 of", "^ok +dependents", "^ok +grace", "^ok +api-server", "^unknown +reachability", "!^(error|warning)")
	c.do("doctor --config-file "+path+" --service-account garden/powerless", 2, "!^ok +rights",
		"powerless list and watch machines.machine.sapcloud.io in all", "get and patch deployments.apps in the tenant's namespace", "create leases")

	p := c.startProber(s.Prober, config, gardenerFlags...)
	c.Eventually("no finding", c.Says("doctor", 0, "^ok +rights +system:serviceaccount:garden:dependency-watchdog-prober", "^ok +reachability .*3 of"))

	c.patchDeployment(shootA, kcm, strings.Replace(manager, "%s", "30s", 1))
	c.patchDeployment(shootA, mcm, `{"spec":{"template":{"spec":{"containers":[{"name":"kube-apiserver","image":"holdfast.invalid/server"}]}}}}`)
	c.Must(c.Host.Client.AppsV1().Deployments(shootB).Delete(t.Context(), mcm, metav1.DeleteOptions{}))
	stranger, err := c.Host.User(t.Context(), "stranger")
	c.Must(err)
	c.Must(shoots[shootB].SetKubeconfig(t.Context(), stranger.Kubeconfig()))
	tokenless := c.probe
	tokenless.Token = ""
	c.Must(shoots[shootAsleep].SetKubeconfig(t.Context(), tokenless.Kubeconfig()))
	c.Eventually("each fault, with its tenant and its fix", c.Says("doctor", 2,
		`^error +grace .*40s.*30s by its flag.*\n +In shoot--a/shoot--a\.\n +Set the Shoot's nodeMonitorGracePeriod to 30s`,
		`^error +api-server +Deployment/machine-controller-manager contains.*\n +In shoot--a/`,
		`^error +dependents +Deployment/machine-controller-manager: does not exist\n +In shoot--b/`,
		`^error +reachability .*403 Forbidden.*\n +In .*shoot--b/.*\n +In the tenant, let`,
		`^error +secrets .*no token.*\n +In shoot--asleep/`))
	c.do("doctor shoot--a -o json", 2, `"severity": "error",\s+"check": "grace"`, "!shoot--b")

	// The Lease matters more than the report on it.
	c.Apply(bareLeases)
	c.Eventually("renewals without the report", p.acting(), c.Says("doctor shoot--a --config-file "+path, 2, "^warning +prober .*posts no report", "^unknown +reachability"))
}

const bareLeases = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: bare-leases}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [UPDATE]}]
  validations: [{expression: "!has(object.metadata.annotations)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bare-leases}
spec: {policyName: bare-leases, validationActions: [Deny]}
`
