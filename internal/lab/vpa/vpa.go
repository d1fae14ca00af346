// Package vpa prepares a lab's cluster for the recommender, and starts it there. It
// needs what [lab.ModuleFile] does.
package vpa

import (
	"bytes"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/api"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// Namespace is where the recommender's Lease is.
const Namespace = "holdfast-system"

// InstallCRDs installs the definitions of the Vertical Pod Autoscaler.
func InstallCRDs(ctx context.Context, cluster *lab.Cluster) error {
	return cluster.ApplyModuleFile(ctx, "k8s.io/autoscaler/vertical-pod-autoscaler", "deploy/vpa-v1-crd-gen.yaml")
}

// InstallCheckpointCRD installs what `holdfast crds` prints.
func InstallCheckpointCRD(ctx context.Context, cluster *lab.Cluster) error {
	var manifest bytes.Buffer
	if err := api.WriteCRDs(&manifest); err != nil {
		return err
	}
	return cluster.Apply(ctx, manifest.Bytes())
}

// Get returns a VerticalPodAutoscaler.
func Get(ctx context.Context, cluster *lab.Cluster, namespace, name string) (*vpav1.VerticalPodAutoscaler, error) {
	data, err := cluster.Client.Discovery().RESTClient().Get().
		AbsPath("/apis", vpav1.SchemeGroupVersion.String(), "namespaces", namespace, "verticalpodautoscalers", name).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	vpa := new(vpav1.VerticalPodAutoscaler)
	return vpa, json.Unmarshal(data, vpa)
}

var rbacRow = regexp.MustCompile(`(?m)^\| (cluster|its namespace)(, to write)? \| (.+) \| (.+) \| (.+) \|$`)

// documentedGrants reads the table in the manual, so that the tests prove it complete.
func documentedGrants(ctx context.Context, writing bool) ([]lab.Grant, error) {
	manual, err := lab.ModuleFile(ctx, lab.Module, "docs/recommender.md")
	if err != nil {
		return nil, err
	}
	words := func(cell string) []string { return strings.Split(strings.ReplaceAll(cell, "`", ""), ", ") }
	grants := []lab.Grant{{}, {Namespace: Namespace}}
	for _, row := range rbacRow.FindAllStringSubmatch(string(manual), -1) {
		grant := &grants[0]
		if row[1] != "cluster" {
			grant = &grants[1]
		}
		if writing || row[2] == "" {
			grant.Rules = append(grant.Rules, rbacv1.PolicyRule{APIGroups: words(strings.TrimPrefix(row[3], "core")), Resources: words(row[4]), Verbs: words(row[5])})
		}
	}
	return grants, nil
}

// Start starts a replica with exactly the documented permissions, which are fewer if args
// has --observe-only, and returns when it is ready.
func Start(ctx context.Context, cluster *lab.Cluster, binary, name string, args ...string) (*lab.Replica, error) {
	grants, err := documentedGrants(ctx, !slices.Contains(args, "--observe-only"))
	if err != nil {
		return nil, err
	}
	credentials, err := cluster.User(ctx, name, grants...)
	if err != nil {
		return nil, err
	}
	return cluster.Lab().StartReplica(ctx, name, lab.Part{Binary: binary, Command: "recommender", Credentials: credentials, Namespace: Namespace, Args: args})
}
