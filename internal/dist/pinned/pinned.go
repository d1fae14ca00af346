//go:build pinned

// Package pinned keeps modules in go.mod that no other package imports. It is
// never built.
package pinned

import (
	// k8s.io/kubernetes requires its staging modules at v0.0.0, which does not
	// exist. Unless each is required here at a real version, `go list -m all`
	// fails.
	_ "k8s.io/cri-streaming/pkg/streaming"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
)
