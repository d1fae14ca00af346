package lab

import (
	"context"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	rbacv1ac "k8s.io/client-go/applyconfigurations/rbac/v1"
	"sigs.k8s.io/yaml"
)

const tokenLifetimeSeconds = 7 * 24 * 60 * 60

// Rule returns the RBAC rule that allows the verbs on one resource.
func Rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// A Grant is a set of permissions.
type Grant struct {
	// Namespace is where the rules apply. Empty means everywhere.
	Namespace string
	Rules     []rbacv1.PolicyRule
}

// User returns a client certificate for name, once the grants are in effect.
//
// Granting again in the same namespace replaces the rules there.
func (c *Cluster) User(ctx context.Context, name string, grants ...Grant) (Credentials, error) {
	creds := c.credentials()
	var err error
	if creds.Client, err = c.authority.Client(name); err != nil {
		return Credentials{}, err
	}
	return creds, c.grant(ctx, name, grants)
}

// ServiceAccount is like User for a service account, which it creates with its
// namespace if need be. Each call returns a new token.
func (c *Cluster) ServiceAccount(ctx context.Context, namespace, name string, grants ...Grant) (Credentials, error) {
	if err := c.EnsureNamespace(ctx, namespace); err != nil {
		return Credentials{}, err
	}
	accounts := c.Client.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return Credentials{}, fmt.Errorf("create service account %s/%s: %w", namespace, name, err)
	}
	token, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetimeSeconds))},
	}, metav1.CreateOptions{})
	if err != nil {
		return Credentials{}, fmt.Errorf("request a token for %s/%s: %w", namespace, name, err)
	}
	creds := c.credentials()
	creds.Token = token.Status.Token
	return creds, c.grant(ctx, serviceaccount.MakeUsername(namespace, name), grants)
}

// ChartAccount returns the service account holdfast-PART, with the permissions that the chart
// gives that part, and more in all namespaces.
func (c *Cluster) ChartAccount(ctx context.Context, namespace, part string, more ...rbacv1.PolicyRule) (Credentials, error) {
	file, err := ModuleFile(ctx, Module, "deploy/chart/files/rights/"+part+".yaml")
	if err != nil {
		return Credentials{}, err
	}
	var rules struct{ Cluster, Namespace []rbacv1.PolicyRule }
	if err := yaml.Unmarshal(file, &rules); err != nil {
		return Credentials{}, err
	}
	return c.ServiceAccount(ctx, namespace, "holdfast-"+part,
		Grant{Rules: append(rules.Cluster, more...)}, Grant{Namespace: namespace, Rules: rules.Namespace})
}

// EnsureNamespace creates a namespace unless it exists.
func (c *Cluster) EnsureNamespace(ctx context.Context, name string) error {
	_, err := c.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create namespace %s: %w", name, err)
	}
	return nil
}

func (c *Cluster) grant(ctx context.Context, user string, grants []Grant) error {
	for _, g := range grants {
		if err := c.bind(ctx, user, g); err != nil {
			return fmt.Errorf("grant permissions to %s: %w", user, err)
		}
		// The authorizer reads from a cache.
		for _, rule := range g.Rules {
			err := Await(ctx, "the permissions of "+user, func(ctx context.Context) error {
				return c.checkAllowed(ctx, user, g.Namespace, rule)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// bind uses a ClusterRole also for a namespace: the binding sets the scope.
func (c *Cluster) bind(ctx context.Context, user string, g Grant) error {
	name := strings.TrimSuffix("lab:"+user+":"+g.Namespace, ":")
	role := rbacv1ac.ClusterRole(name)
	for _, r := range g.Rules {
		role.WithRules(rbacv1ac.PolicyRule().
			WithAPIGroups(r.APIGroups...).WithResources(r.Resources...).WithResourceNames(r.ResourceNames...).
			WithNonResourceURLs(r.NonResourceURLs...).WithVerbs(r.Verbs...))
	}
	rbac := c.Client.RbacV1()
	if _, err := rbac.ClusterRoles().Apply(ctx, role, ApplyOptions); err != nil {
		return err
	}

	ref := rbacv1ac.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("ClusterRole").WithName(name)
	subject := rbacv1ac.Subject().WithAPIGroup(rbacv1.GroupName).WithKind(rbacv1.UserKind).WithName(user)
	if g.Namespace == "" {
		_, err := rbac.ClusterRoleBindings().Apply(ctx, rbacv1ac.ClusterRoleBinding(name).WithRoleRef(ref).WithSubjects(subject), ApplyOptions)
		return err
	}
	if err := c.EnsureNamespace(ctx, g.Namespace); err != nil {
		return err
	}
	_, err := rbac.RoleBindings(g.Namespace).Apply(ctx, rbacv1ac.RoleBinding(name, g.Namespace).WithRoleRef(ref).WithSubjects(subject), ApplyOptions)
	return err
}

// checkAllowed asks about one request that a valid rule covers.
func (c *Cluster) checkAllowed(ctx context.Context, user, namespace string, rule rbacv1.PolicyRule) error {
	spec := authorizationv1.SubjectAccessReviewSpec{User: user}
	if len(rule.NonResourceURLs) > 0 {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: rule.Verbs[0], Path: rule.NonResourceURLs[0]}
	} else {
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0],
		}
		if len(rule.ResourceNames) > 0 {
			spec.ResourceAttributes.Name = rule.ResourceNames[0]
		}
	}
	review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if !review.Status.Allowed {
		return fmt.Errorf("not allowed: %s", rule.String())
	}
	return nil
}
