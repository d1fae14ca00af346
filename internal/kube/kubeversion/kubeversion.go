// Package kubeversion makes the Kubernetes components in a binary report the
// version that is linked in. Importing it is enough.
package kubeversion

import (
	"runtime/debug"
	_ "unsafe" // for go:linkname

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/component-base/version"
)

// Kubernetes sets this with -ldflags, which `go run` and `go install` do not pass.
// It then holds a placeholder that kubectl cannot parse, and that
// SetDynamicVersion alone replaces only with another v0.0.0.
//
//go:linkname gitVersion k8s.io/component-base/version.gitVersion
var gitVersion string

// Kubernetes' metrics read the version as they are initialized. That comes after
// this, because packages that are ready go in the order of their import paths.
func init() {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return
	}
	for _, module := range info.Deps {
		if module.Path == "k8s.io/kubernetes" {
			gitVersion = module.Version
			utilruntime.Must(version.SetDynamicVersion(gitVersion))
		}
	}
}
