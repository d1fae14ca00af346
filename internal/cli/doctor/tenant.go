package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func (c *checker) checkTenant(ctx context.Context, s admin.TenantRecords) {
	t := s.Tenant
	out := c.collector.of(t)
	switch {
	case s.Unenrolled && !c.allowed.Has(t.Namespace):
		out.add(Error, checkTenants, "its namespace left the prober's --tenant-namespaces during a hold, so nothing will restore its dependents",
			"Add the namespace again, or name the tenant to holdfast release.")
		return
	case s.Unenrolled:
		out.add(Error, checkTenants, "its Secret or Cluster went during a hold, so its dependents stay down whether or not its nodes return",
			"Enrol it again, or name it to holdfast release. Otherwise the prober restores them after the partial timeout, unless it was a Shoot.")
		return
	case !c.allowed.Has(t.Namespace):
		out.add(Warning, checkTenants, "it is not protected: its namespace is not among the prober's --tenant-namespaces",
			"Add the namespace to them (in the chart, prober.tenantNamespaces), or remove the Secret's label "+tenant.Label+".")
		return
	case t.Unreadable:
		out.add(Error, checkTenants, "it is left alone: "+t.Inactive, "Reconcile the Shoot. If that does not help, this holdfast is too old for this Gardener.")
		return
	case t.Inactive != "":
		out.pass(checkTenants, "left alone and not checked: "+t.Inactive)
		return
	}
	for _, err := range t.Ignored {
		out.add(Warning, checkTenants, "a setting is ignored: "+err.Error(), "Correct it, or remove it.")
	}
	// Only the config names the Secret of a Gardener tenant.
	if c.config != nil || !t.Gardener() {
		checkSecret(out, t)
		checkExpiry(out, t.Access.Validity(), time.Now())
	}
	view, reported := c.leader.View(t.NamespacedName)
	checkView(out, view, reported, c.leader.State)
	if c.config == nil {
		return
	}

	descriptions := c.host.Dependents.Describe(ctx, t.NamespacedName, c.config.Dependents())
	checkDescriptions(out, descriptions)
	checkDropped(out, s.ScaledDown(), descriptions)
	checkRunning(out, descriptions)
	checkNoAPIServer(out, descriptions)
	grace := cmp.Or(t.Grace, c.config.Grace)
	compareGrace(out, grace, graceSetting(t), descriptions)
	if renewal := cmp.Or(view.Renewal, hold.DefaultRenewal); hold.VerdictWithin(renewal) > hold.ScaleDownWithin(grace) {
		out.add(Warning, checkGrace, fmt.Sprintf("a grace of %v is too short to be sure of lowering in time when kubelets renew every %v", grace, renewal),
			fmt.Sprintf("Raise --node-monitor-grace-period and %s to %v or more.", graceSetting(t), (hold.VerdictWithin(renewal)*4/3).Round(time.Second)))
	}
	for _, s := range descriptions {
		c.rbac.checkDependent(ctx, out, s)
	}
}

// graceSetting names what the prober has this tenant's grace from.
func graceSetting(t tenant.Tenant) string {
	switch {
	case t.Gardener():
		return "the Shoot's nodeMonitorGracePeriod"
	case t.Grace != 0:
		return "the Secret's annotation " + tenant.GraceAnnotation
	default:
		return "kcmNodeMonitorGraceDuration (or, for one tenant, its Secret's annotation " + tenant.GraceAnnotation + ")"
	}
}

func checkSecret(out scope, t tenant.Tenant) {
	switch err := t.Access.Check(); {
	case err == nil:
		out.pass(checkSecrets, "the kubeconfig is usable")
	case t.Gardener():
		out.add(Error, checkSecrets, err.Error(), "Check kubeConfigSecretName, keep the Seed's dependencyWatchdog.prober setting on, and reconcile the Shoot.")
	default:
		out.add(Error, checkSecrets, err.Error(), "Put a kubeconfig with its credentials inline in the Secret, under the key kubeconfig or the one that "+tenant.KeyAnnotation+" names.")
	}
}

func checkView(out scope, view status.Tenant, reported bool, prober admin.ProberState) {
	switch {
	case prober != admin.Acting:
		out.add(Unknown, checkReachability, "only an acting prober can tell whether it reaches a tenant", "Run this again when one acts.")
	case !reported:
		out.add(Unknown, checkReachability, "the prober does not report this tenant", "If that lasts, look in its log for a list that fails.")
	case view.State == status.StateBlind:
		out.add(Error, checkReachability, "the prober is blind: "+view.Blindness, blindnessAdvice(view.Blindness))
	case view.State == status.StateWaiting:
		out.add(Unknown, checkReachability, "the prober has not looked yet", "Run this again after the initial delay.")
	case view.State == status.StateInactive:
		out.add(Warning, checkTenants, "every Node was deleted during a hold, so its dependents stay down",
			"If it hibernates, annotate its Secret with "+tenant.InactiveAnnotation+"=true. Otherwise run holdfast release for it.")
	case view.Counted < 2:
		out.add(Warning, checkReachability, "fewer than two nodes count, so no hold can begin",
			"If the tenant has more workers, check that its kubeconfig leads to it and, in Gardener, that the nodes have Machines.")
	default:
		out.pass(checkReachability, "the prober reads its nodes and their leases")
	}
	if view.Failure != "" {
		out.add(Error, checkDependents, "the prober fails to restore "+view.Failure, "Remove the cause, or restore it with your own rights: holdfast release.")
	}
	if hold.State(view.State) == hold.StateReleased {
		out.add(Warning, checkTenants, "its hold was released, and it is not protected until it has recovered",
			"Bring the late nodes back or delete them, or remove the annotation "+tenant.ReleasedAtAnnotation+" to have it held again.")
	}
}

func blindnessAdvice(cause string) string {
	switch {
	case strings.Contains(cause, "401 Unauthorized"):
		return "Put a valid token or certificate in the tenant's Secret."
	case strings.Contains(cause, "403 Forbidden"):
		return "In the tenant, let the kubeconfig's user list nodes, and leases in kube-node-lease."
	case strings.Contains(cause, "x509"):
		return "Check the kubeconfig's certificate authority, or name the server with the annotation " + tenant.ServerNameAnnotation + "."
	case strings.Contains(cause, "Secret"), strings.Contains(cause, "kubeconfig"):
		return "Mend the tenant's Secret."
	default:
		return "Check that the API server is up, and that network policies let the prober reach the kubeconfig's address, or the one in " + tenant.ServerAnnotation + "."
	}
}

func checkDescriptions(out scope, descriptions []dependent.Description) {
	valid, objects := true, 0
	flag := func(severity Severity, message, advice string) {
		valid = false
		out.add(severity, checkDependents, message, advice)
	}
	for _, s := range descriptions {
		switch {
		case s.Absent():
			flag(Error, fmt.Sprintf("%s: %v", s.Dependent, s.Err), "Correct its ref in the config, or make it optional.")
		case s.Permanent():
			flag(Error, fmt.Sprintf("%s: %v", s.Dependent, s.Err), "Correct its entry in the config. What cannot be scaled may have a pause.")
		case s.Err != nil:
			flag(Unknown, fmt.Sprintf("%s cannot be read: %v", s.Dependent, s.Err), "Run this again, with the right to read it.")
		}
		for _, o := range s.Objects {
			objects++
			if o.Ignored {
				flag(Warning, nameOf(o)+" would not be lowered", "Remove its annotation "+dependent.IgnoreAnnotation+".")
			} else if o.Stranded != nil {
				flag(Warning, fmt.Sprintf("%s: %v", nameOf(o), o.Stranded), "Restore it by hand, or release the tenant that it is held for.")
			}
		}
	}
	if valid && objects == 0 {
		out.add(Error, checkDependents, "none of its dependents exists, so a hold would do nothing", "Correct the refs in the config.")
	} else if valid {
		out.pass(checkDependents, "every required dependent exists, and can be lowered")
	}
}

func nameOf(o dependent.ObjectState) string { return o.GetKind() + "/" + o.GetName() }
