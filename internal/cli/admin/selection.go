package admin

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// nodePrefix tells a node's name from a tenant's.
const nodePrefix = "node/"

// Selection says which tenants a command is about. The zero value selects all.
type Selection struct {
	// Namespace is empty for all.
	Namespace string
	// Names are each NAME or NAMESPACE/NAME.
	Names []string
	// Labels is nil for any.
	Labels labels.Selector
	// Cluster selects the hold on the cluster's own nodes too, if there are no names.
	Cluster bool
	// Lenient allows a name that means nothing here, since it may in another context.
	Lenient bool
}

func (s Selection) mayMeanCluster() bool {
	return len(s.Names) == 0 && s.Cluster || slices.Contains(s.Names, ClusterName)
}

// namesOnlyCluster reports whether each name is the cluster's, or has the form of a node's.
func (s Selection) namesOnlyCluster() bool {
	return len(s.Names) > 0 && !slices.ContainsFunc(s.Names, func(name string) bool { return name != ClusterName && !strings.HasPrefix(name, nodePrefix) })
}

// namesCluster gives way to a tenant of that name.
func (s Selection) namesCluster(tenants []TenantRecords) bool {
	return slices.Contains(s.Names, ClusterName) && !slices.ContainsFunc(tenants, func(t TenantRecords) bool { return s.means(ClusterName, t) })
}

// Scope is the namespace that has to be read, or empty for all.
func (s Selection) Scope() string {
	scopes := make([]string, len(s.Names))
	for i, name := range s.Names {
		scopes[i] = s.parse(name).Namespace
	}
	switch scopes = slices.Compact(scopes); len(scopes) {
	case 0:
		return s.Namespace
	case 1:
		return scopes[0]
	default:
		return ""
	}
}

func (s Selection) parse(name string) types.NamespacedName {
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		return types.NamespacedName{Namespace: namespace, Name: name}
	}
	return types.NamespacedName{Namespace: s.Namespace, Name: name}
}

// Pick returns the selected tenants, in their order. Each name must mean
// exactly one.
func (s Selection) Pick(tenants []TenantRecords) ([]TenantRecords, error) {
	for _, name := range s.Names {
		var matches []string
		for _, t := range tenants {
			if s.means(name, t) {
				matches = append(matches, t.String())
			}
		}
		switch want := s.parse(name); {
		case len(matches) == 1, len(matches) == 0 && s.Lenient:
		case len(matches) > 1:
			return nil, fmt.Errorf("%q is the name of several tenants; say which: %s", name, strings.Join(matches, ", "))
		case want.Namespace != "":
			return nil, fmt.Errorf("there is no tenant %q in the namespace %q", want.Name, want.Namespace)
		default:
			return nil, fmt.Errorf("there is no tenant %q", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(tenants), func(t TenantRecords) bool { return !s.has(t) }), nil
}

func (s Selection) means(name string, t TenantRecords) bool {
	want := s.parse(name)
	return t.Name == want.Name && (want.Namespace == "" || t.Namespace == want.Namespace)
}

// has assumes that t is within the [Selection.Scope].
func (s Selection) has(t TenantRecords) bool {
	named := len(s.Names) == 0 || slices.ContainsFunc(s.Names, func(name string) bool { return s.means(name, t) })
	return named && (s.Labels == nil || s.Labels.Matches(labels.Set(t.Labels)))
}
