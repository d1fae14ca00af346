package tenant

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Namespaces are those that may have tenants. Each is a name, or a pattern in
// which * stands for any text. Nil means all.
type Namespaces []string

// Type implements pflag.Value.
func (*Namespaces) Type() string { return "strings" }

func (n *Namespaces) String() string { return strings.Join(*n, ",") }

// Set adds a list with commas, so a flag that is given several times adds up.
func (n *Namespaces) Set(text string) error {
	if text == "" && *n == nil { // as from a variable that is not set; all would be the unsafe guess
		return errors.New("name at least one namespace, or * for all")
	}
	namespaces := slices.Concat(*n, strings.Split(text, ","))
	for _, name := range namespaces {
		if len(validation.IsDNS1123Label(strings.ReplaceAll(name, "*", "x"))) > 0 {
			return fmt.Errorf("%.80q is not the name of a namespace, or a pattern such as cluster-*", name)
		}
	}
	slices.Sort(namespaces)
	*n = slices.Compact(namespaces)
	return nil
}

// Has reports whether a namespace may have tenants.
func (n Namespaces) Has(namespace string) bool {
	return n == nil || slices.ContainsFunc(n, func(pattern string) bool {
		matches, _ := path.Match(pattern, namespace) // a bad pattern matches nothing
		return matches
	})
}

// Listed returns where Secrets are listed: in each namespace, or in all at once if
// there is a pattern, which neither a request nor RBAC can express.
func (n Namespaces) Listed() []string {
	if n == nil || slices.ContainsFunc(n, func(name string) bool { return strings.Contains(name, "*") }) {
		return []string{metav1.NamespaceAll}
	}
	return n
}
