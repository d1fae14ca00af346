package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/holdfast-k8s/holdfast/internal/prober"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// A permission is one thing that the prober does in the host.
type permission struct {
	verb            string
	resource        schema.GroupResource
	subresource     string
	namespace, name string // empty for all
}

// rbacChecker asks the host's authorizer what the prober may do. A nil one checks nothing.
type rbacChecker struct {
	reviews authorizationv1client.SubjectAccessReviewInterface
	host    scope
	user    string
	groups  []string
	failed  atomic.Bool

	mu      sync.Mutex
	answers map[permission]func() (bool, error)
}

// newRights returns nil if it is not known who the prober is.
func newRBACChecker(reviews authorizationv1client.SubjectAccessReviewInterface, host scope, account types.NamespacedName, report status.Report) *rbacChecker {
	r := &rbacChecker{reviews: reviews, host: host, user: report.User, groups: report.Groups, answers: map[permission]func() (bool, error){}}
	if account.Name != "" {
		r.user = "system:serviceaccount:" + account.Namespace + ":" + account.Name
		r.groups = []string{"system:serviceaccounts", "system:serviceaccounts:" + account.Namespace, "system:authenticated"}
	}
	if r.user == "" {
		host.add(Unknown, checkRBAC, "it is not known who the prober is to the host", "Pass --service-account NAMESPACE/NAME.")
		return nil
	}
	return r
}

// checkHost checks the permissions that belong to no single tenant.
func (r *rbacChecker) checkHost(ctx context.Context, watched []tenant.Resource, leaseNamespace string, leaseExists bool) {
	for _, w := range watched {
		r.require(ctx, r.host, Error, "find its tenants", permission{resource: w.GroupResource, namespace: w.Namespace}, "list", "watch")
	}
	leases := coordinationv1.Resource("leases")
	r.require(ctx, r.host, Error, "lead or report", permission{resource: leases, namespace: leaseNamespace, name: prober.LeaseName}, "get", "update")
	if !leaseExists {
		r.require(ctx, r.host, Error, "lead or report", permission{resource: leases, namespace: leaseNamespace}, "create")
	}
	r.require(ctx, r.host, Warning, "write Events", permission{resource: schema.GroupResource{Resource: "events"}, namespace: leaseNamespace}, "create")
}

func (r *rbacChecker) checkDependent(ctx context.Context, out scope, s dependent.Description) {
	if r == nil || s.Resource.Empty() {
		return
	}
	purpose := "lower " + s.Kind.Kind + " dependents"
	one, read := permission{resource: s.Resource, namespace: s.Namespace, name: s.Name}, "get"
	if s.Selector != "" {
		read = "list"
	}
	r.require(ctx, out, Error, purpose, one, read, "patch")
	if slices.ContainsFunc(s.Objects, func(o dependent.ObjectState) bool { return o.ViaScale }) {
		one.subresource = "scale"
		r.require(ctx, out, Error, purpose, one, "get", "patch")
	}
	r.require(ctx, r.host, Warning, "notice at once when a dependent changes", permission{resource: s.Resource, name: s.WatchedName}, "list", "watch")
}

func (r *rbacChecker) conclude() {
	if r != nil && !r.failed.Load() {
		r.host.pass(checkRBAC, r.user+" has the rights that it needs in the host")
	}
}

func (r *rbacChecker) require(ctx context.Context, out scope, severity Severity, purpose string, need permission, verbs ...string) {
	var lacking []string
	for _, need.verb = range verbs {
		// One answer for all namespaces spares a question for each tenant.
		allowed, err := r.allowed(ctx, permission{verb: need.verb, resource: need.resource, subresource: need.subresource})
		if err == nil && !allowed {
			allowed, err = r.allowed(ctx, need)
		}
		if err != nil {
			r.failed.Store(true)
			r.host.add(Unknown, checkRBAC, "cannot ask the host about the prober's rights: "+err.Error(), "Run this with the right to create subjectaccessreviews.")
			return
		}
		if !allowed {
			lacking = append(lacking, need.verb)
		}
	}
	if len(lacking) == 0 {
		return
	}

	r.failed.Store(true)
	where := "in " + cmp.Or(need.namespace, "all namespaces")
	if out.tenant != "" && strings.HasPrefix(out.tenant, need.namespace+"/") {
		where = "in the tenant's namespace"
	}
	what := strings.TrimSuffix(need.resource.String()+"/"+need.subresource, "/")
	out.add(severity, checkRBAC, fmt.Sprintf("the prober cannot %s", purpose),
		fmt.Sprintf("Let %s %s %s %s.", r.user, strings.Join(lacking, " and "), what, where))
}

// allowed asks each question once.
func (r *rbacChecker) allowed(ctx context.Context, need permission) (bool, error) {
	r.mu.Lock()
	if r.answers[need] == nil {
		r.answers[need] = sync.OnceValues(func() (bool, error) {
			review, err := r.reviews.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: r.user, Groups: r.groups,
				ResourceAttributes: &authorizationv1.ResourceAttributes{
					Verb: need.verb, Group: need.resource.Group, Resource: need.resource.Resource, Subresource: need.subresource,
					Namespace: need.namespace, Name: need.name,
				},
			}}, metav1.CreateOptions{})
			return err == nil && review.Status.Allowed, err
		})
	}
	answer := r.answers[need]
	r.mu.Unlock()
	return answer()
}
