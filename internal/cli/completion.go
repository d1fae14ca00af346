package cli

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

const completionTimeout = 5 * time.Second

func (f *adminFlags) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	raw, _ := f.loader().RawConfig() // a completion has nowhere to report to
	return slices.Sorted(maps.Keys(raw.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (f *adminFlags) completeNamespaces(cmd *cobra.Command, _ []string, _ string) (namespaces []string, _ cobra.ShellCompDirective) {
	f.allNamespaces = true
	for _, t := range f.tenantsToComplete(cmd.Context()) {
		namespaces = append(namespaces, t.Namespace)
	}
	return slices.Compact(namespaces), cobra.ShellCompDirectiveNoFileComp
}

// completeTenants offers NAMESPACE/NAME for a name that several tenants have.
func (f *adminFlags) completeTenants(cmd *cobra.Command, given []string, typed string) (names []string, _ cobra.ShellCompDirective) {
	tenants := f.tenantsToComplete(cmd.Context())
	uses := map[string]int{}
	for _, t := range tenants {
		uses[t.Name]++
	}
	for _, t := range tenants {
		name := t.Name
		if uses[name] > 1 || strings.Contains(typed, "/") {
			name = t.String()
		}
		if strings.HasPrefix(name, typed) && !slices.Contains(given, name) {
			names = append(names, name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (f *adminFlags) tenantsToComplete(ctx context.Context) []tenant.Tenant {
	s, err := f.open(nil, io.Discard)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	tenants, _ := s.host.Tenants.List(ctx, s.selection.Namespace, "")
	return tenants
}
