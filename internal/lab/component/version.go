package component

import (
	"runtime/debug"
	_ "unsafe" // for go:linkname

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/component-base/version"
)

// Kubernetes sets this with -ldflags, which `go run` does not pass. It then holds
// a placeholder that kubectl cannot parse, and that SetDynamicVersion alone
// replaces only with another v0.0.0.
//
//go:linkname gitVersion k8s.io/component-base/version.gitVersion
var gitVersion string

// setKubernetesVersion makes the servers report the version that is linked in.
func setKubernetesVersion() {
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
