// Package doctor checks, before an outage, that the prober would protect each tenant in
// one, and the sentinel its cluster. It writes nothing but the sentinel's two test Nodes. It
// contacts no tenant, since this machine may reach one that the prober cannot.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/daemon/configfile"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

const tenantsAtOnce = 16

// Options say what is to be checked.
type Options struct {
	Selection admin.Selection
	// Problems are those of a config file that takes the place of the prober's.
	Problems configfile.Problems
	// ServiceAccount, unless it is empty, takes the place of the prober's identity.
	ServiceAccount types.NamespacedName
	// ProberNamespace is where the election Lease is, or will be. It may be empty.
	ProberNamespace string
	// Namespaces, unless they are nil, take the place of those that the prober reports.
	Namespaces tenant.Namespaces
	// SkipTestNodes leaves out the test of whether the sentinel's policy binds the node controller.
	SkipTestNodes bool
	// Notes takes progress, a line at a time.
	Notes io.Writer
}

// namesTenants reports whether the question is about some tenants only.
func (o Options) namesTenants() bool { return len(o.Selection.Names) > 0 || o.Selection.Labels != nil }

// checker is one run of the checks.
type checker struct {
	host      *admin.Host
	collector *collector
	leader    admin.Leader
	config    *status.Config // nil if it is not known
	rbac      *rbacChecker   // likewise

	allowed tenant.Namespaces
}

// Run checks the sentinel and holdfast's controller manager where it finds them, and the prober unless it
// finds only those. Its error is for a host whose tenants cannot be listed, and for an interruption.
func Run(ctx context.Context, cluster *rest.Config, host *admin.Host, opts Options) ([]Finding, error) {
	c := &checker{host: host, collector: &collector{tenants: map[findingKey][]string{}}, leader: host.Leader(ctx)}
	c.config = host.Config(c.leader)
	if c.allowed = opts.Namespaces; c.allowed == nil {
		c.allowed = c.leader.Report.Namespaces
	}
	sentinel, err := newSentinelChecker(cluster, host.Now, c.collector.host(), opts)
	if err != nil {
		return nil, err
	}
	manager, err := newManagerChecker(cluster, host.Now, c.collector.host())
	if err != nil {
		return nil, err
	}

	named := c.namesCluster(ctx, opts.Selection)
	if named {
		opts.Selection.Names = slices.DeleteFunc(slices.Clone(opts.Selection.Names), func(name string) bool { return name == admin.ClusterName })
	}
	var hasSentinel, hasManager bool
	if named || !opts.namesTenants() {
		// The rights that the prober's checks need do not cover this.
		if hasSentinel, err = sentinel.find(ctx); err != nil && (named || c.leader.Lease.Name == "") {
			sentinel.unreadable(checkPolicy, err)
		}
		if hasManager = manager.find(ctx); named && !hasSentinel && !hasManager && err == nil {
			return nil, admin.ErrNoCluster
		}
	}
	if opts.namesTenants() || !named && (!hasSentinel && !hasManager || c.expectsProber(ctx, opts)) {
		if err := c.checkHost(ctx, cluster, opts); err != nil {
			return nil, err
		}
	}
	if hasManager {
		manager.check(ctx)
	}
	if hasSentinel {
		if err := sentinel.check(ctx); err != nil {
			return nil, err
		}
	}
	return c.collector.findings(), nil
}

// namesCluster gives way to a tenant of that name.
func (c *checker) namesCluster(ctx context.Context, selection admin.Selection) bool {
	if !slices.Contains(selection.Names, admin.ClusterName) {
		return false
	}
	tenants, _ := c.host.Tenants.List(ctx, selection.Namespace, "") // The cluster's operator need not read Secrets.
	return !slices.ContainsFunc(tenants, func(t tenant.Tenant) bool { return t.Name == admin.ClusterName })
}

// expectsProber reports whether the cluster or the options show any sign of one.
func (c *checker) expectsProber(ctx context.Context, opts Options) bool {
	if c.leader.Holder != "" || c.config != nil || opts.ServiceAccount.Name != "" || opts.ProberNamespace != "" || opts.Namespaces != nil {
		return true
	}
	tenants, _ := c.host.Tenants.List(ctx, opts.Selection.Scope(), "") // The sentinel's operator need not read Secrets.
	return len(tenants) > 0
}

// checkHost checks the prober and its tenants.
func (c *checker) checkHost(ctx context.Context, cluster *rest.Config, opts Options) error {
	reviews, err := authorizationv1client.NewForConfig(cluster)
	if err != nil {
		return err
	}
	selected, err := c.selected(ctx, opts.Selection)
	if err != nil {
		return err
	}
	watched, err := c.host.Tenants.WatchedResources(ctx, c.allowed)
	if err != nil {
		return err
	}

	c.checkProber(opts.Problems)
	if c.rbac = newRBACChecker(reviews.SubjectAccessReviews(), c.collector.host(), opts.ServiceAccount, c.leader.Report); c.rbac != nil {
		c.rbac.checkHost(ctx, watched, cmp.Or(opts.ProberNamespace, c.leader.Lease.Namespace, opts.ServiceAccount.Namespace), c.leader.Lease.Name != "")
	}
	if len(selected) == 0 {
		c.collector.host().add(Warning, checkTenants, "there is no tenant to protect", "Label each tenant's kubeconfig Secret with holdfast.dev/tenant=NAME, or look in all namespaces with -A.")
	}
	c.rbac.checkCapacity(ctx, selected, c.config.Dependents())
	var g errgroup.Group
	g.SetLimit(tenantsAtOnce)
	for _, s := range selected {
		g.Go(func() error {
			c.checkTenant(ctx, s)
			return ctx.Err()
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	if c.config != nil { // or RBAC for its dependents has not been checked
		c.rbac.conclude()
	}
	return nil
}

func (c *checker) selected(ctx context.Context, selection admin.Selection) ([]admin.TenantRecords, error) {
	var secretName string
	if c.config != nil {
		secretName = c.config.SecretName
	}
	tenants, err := c.host.Tenants.List(ctx, selection.Scope(), secretName)
	if err != nil {
		return nil, fmt.Errorf("cannot list the tenants: %w", err)
	}
	held := c.held(ctx, selection.Scope())
	abandoned := slices.DeleteFunc(slices.Clone(held), func(s admin.TenantRecords) bool { return !s.Unenrolled })
	records := map[types.NamespacedName][]dependent.Record{}
	for _, s := range held {
		records[s.NamespacedName] = s.Records
	}
	selected := slices.Clone(abandoned)
	for _, t := range tenants {
		// One whose namespace was taken off the list during a hold is there already.
		if !slices.ContainsFunc(abandoned, func(s admin.TenantRecords) bool { return s.NamespacedName == t.NamespacedName }) {
			selected = append(selected, admin.TenantRecords{Tenant: t, Records: records[t.NamespacedName]})
		}
	}
	return selection.Pick(selected)
}

// held returns the tenants of which something is scaled down, enrolled or not.
func (c *checker) held(ctx context.Context, namespace string) []admin.TenantRecords {
	snapshot, err := c.host.Snapshot(ctx, admin.Selection{Namespace: namespace})
	if err != nil {
		c.collector.host().add(Unknown, checkTenants, "what is lowered cannot be read: "+err.Error(), "Run this again, with the right to read it.")
	}
	return slices.DeleteFunc(snapshot.Tenants, func(s admin.TenantRecords) bool { return len(s.ScaledDown()) == 0 })
}

func (c *checker) checkProber(problems configfile.Problems) {
	host := c.collector.host()
	switch l := c.leader; {
	case l.State == admin.Acting:
		host.pass(checkProber, fmt.Sprintf("holdfast %s acts, and reports on the Lease %s", l.Report.Prober, l.Lease))
	case l.State == admin.Absent && l.Lease.Name == "" && c.config != nil:
		host.add(Unknown, checkProber, l.Why, "Install the prober, and run this again.")
	case l.State == admin.Absent:
		host.add(Error, checkProber, l.Why, "Start the prober, or find in its pods' log why it does not lead. One with --observe-only does not count.")
	case l.State == admin.Foreign:
		host.add(Warning, checkProber, l.Why, "Run this again once this version of holdfast has taken over.")
	default:
		host.add(Unknown, checkProber, l.Why, "Get the right to read the Lease, name its namespace with --prober-namespace, or use the prober's version of holdfast.")
	}

	if c.config == nil {
		host.add(Unknown, checkConfig, "the prober's config is not known, so dependents, the rights to them, and grace are not checked", "Pass --config-file.")
	}
	for _, p := range problems {
		host.add(Warning, checkConfig, p.String(), "Correct the config file; holdfast validate checks it.")
	}
}
