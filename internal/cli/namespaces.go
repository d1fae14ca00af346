package cli

import (
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// namespacesFlag is --tenant-namespaces. Given several times, it adds up.
type namespacesFlag struct{ tenant.Namespaces }

func (f *namespacesFlag) Type() string { return "strings" }

func (f *namespacesFlag) String() string { return strings.Join(f.Namespaces, ",") }

func (f *namespacesFlag) Set(text string) (err error) {
	f.Namespaces, err = tenant.ParseNamespaces(strings.Join(append(f.Namespaces, text), ","))
	return err
}
