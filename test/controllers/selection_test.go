package controllers

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// The publisher is easy to see at work: it puts a ConfigMap in every namespace. The
// node lifecycle controller is here because the hold builds it apart from the rest.
func (a *arena) testControllerSwitchedOff(t *testing.T) {
	const publisher = "root-ca-certificate-publisher-controller"
	m := holdfast.start(t, a.Cluster, "--controllers=-"+publisher+",-nodelifecycle")

	ns := a.awaitServedNamespace(t)
	labtest.Throughout(t, 2*time.Second, "the publisher not to run", func(ctx context.Context) error {
		return absent(ctx, a.Client.CoreV1().ConfigMaps(ns), "kube-root-ca.crt")
	})
	if checks := m.awaitChecks(t, "deployment-controller"); checks.HasAny(publisher, "node-lifecycle-controller") {
		t.Errorf("a controller that is off has a health check: %v", sets.List(checks))
	}
}
