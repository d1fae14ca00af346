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

	// These take part in version selection. Adding one later could move a base
	// module, and with it everything that is built.
	_ "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	_ "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/logic"
	_ "k8s.io/metrics/pkg/client/clientset/versioned"
)
