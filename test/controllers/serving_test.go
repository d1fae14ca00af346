package controllers

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// TestElections/MixedRollout compares the whole list with the stock one's.
func (r *rig) testHealthz() {
	r.manager.awaitChecks(r.T,
		"leaderElection",
		"certificatesigningrequest-signing-controller",
		"daemonset-controller",
		"deployment-controller",
		"endpoints-controller",
		"garbage-collector-controller",
		"horizontal-pod-autoscaler-controller",
		"job-controller",
		"namespace-controller",
		"node-ipam-controller",
		"node-lifecycle-controller",
		"persistentvolume-attach-detach-controller",
		"persistentvolume-binder-controller",
		"pod-garbage-collector-controller",
		"replicaset-controller",
		"replicationcontroller-controller",
		"resourcequota-controller",
		"serviceaccount-controller",
		"serviceaccount-token-controller",
		"taint-eviction-controller",
	)
}

func (r *rig) testMetrics() {
	out := labtest.Run(r, "", "go", "list", "-m", "-f", "{{.Version}}", "k8s.io/kubernetes")
	version := regexp.QuoteMeta(strings.TrimSpace(out))

	for _, sample := range []string{
		`kubernetes_build_info\{.*git_version="` + version + `".*\} 1`,
		`workqueue_adds_total\{name="node_lifecycle_controller"\} [1-9]`,
		`workqueue_depth\{name="deployment"\} `,
		`rest_client_requests_total\{code="200".*\} [1-9]`,
	} {
		pattern := regexp.MustCompile(`(?m)^` + sample)
		r.Eventually(sample, func(ctx context.Context) error {
			metrics, err := r.manager.Admin.Get(ctx, "/metrics")
			return labtest.Expect(err, pattern.MatchString(metrics), "there is no such sample")
		})
	}
}

func (r *rig) testAuthorization() {
	readMetrics := lab.Grant{Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}, NonResourceURLs: []string{"/metrics"}}}}
	stranger, err := r.Cluster.User(r.Context(), "stranger")
	r.Must(err)
	reader, err := r.Cluster.User(r.Context(), "reader", readMetrics)
	r.Must(err)
	// Unlike a certificate, a token can be checked only by the API server.
	scraper, err := r.Cluster.ServiceAccount(r.Context(), r.Namespace, "scraper", readMetrics)
	r.Must(err)

	for _, c := range []struct {
		who  string
		as   lab.Credentials
		path string
		want int
	}{
		{"an anonymous client", lab.Credentials{CA: reader.CA}, "/metrics", http.StatusForbidden},
		{"an unknown token", lab.Credentials{CA: reader.CA, Token: "unknown"}, "/metrics", http.StatusUnauthorized},
		{"a user without permission", stranger, "/metrics", http.StatusForbidden},
		{"a user with the permission", reader, "/metrics", http.StatusOK},
		{"a user with another permission", reader, "/configz", http.StatusForbidden},
		{"a service account with the permission", scraper, "/metrics", http.StatusOK},
	} {
		r.manager.expectStatus(r.T, c.who, c.as, c.path, c.want)
	}
}

func (r *rig) testProfiling() {
	r.manager.expectStatus(r.T, "the admin", r.Cluster.Admin, "/debug/pprof/heap", http.StatusOK)

	standby := r.start(holdfast, "--profiling=false")
	standby.expectStatus(r.T, "the admin", r.Cluster.Admin, "/debug/pprof/heap", http.StatusNotFound)
}

// expectStatus asks again after a server error, which is what a delegated check
// that timed out on a busy machine looks like. Any other answer is final.
func (m *manager) expectStatus(t *testing.T, who string, as lab.Credentials, path string, want int) {
	t.Helper()
	var got int
	labtest.Eventually(t, "an answer to "+who, func(ctx context.Context) (err error) {
		got, _, err = m.request(ctx, as, path)
		return labtest.Expect(err, got < http.StatusInternalServerError, "status %v", got)
	})
	if got != want {
		t.Errorf("%s gets %d for %s, want %d", who, got, path, want)
	}
}
