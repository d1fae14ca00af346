package controllers

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"os"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, verbs: [create]}]
`

func (r *rig) testIdentities() {
	create(r.T, r.AppsV1().Deployments(r.Namespace), deployment(1))
	create(r.T, r.CoreV1().Services(r.Namespace), service())

	const account = "system:serviceaccount:kube-system:"
	want := map[string]string{
		"configmaps":      account + "root-ca-cert-publisher",
		"endpoints":       account + "endpoint-controller",
		"endpointslices":  account + "endpointslice-controller",
		"pods":            account + "replicaset-controller",
		"replicasets":     account + "deployment-controller",
		"serviceaccounts": account + "service-account-controller",
	}
	r.Eventually("each controller to act as itself", func(context.Context) error {
		got, err := r.creators(r.Namespace)
		maps.DeleteFunc(got, func(resource, _ string) bool { return want[resource] == "" })
		return labtest.Expect(err, maps.Equal(got, want), "got %v, want %v", got, want)
	})
}

// creators returns who last created each resource in a namespace, by the API
// server's account.
func (r *rig) creators(namespace string) (map[string]string, error) {
	log, err := os.ReadFile(r.auditLog)
	if err != nil {
		return nil, err
	}
	creators := map[string]string{}
	for line := range bytes.Lines(log) {
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		if ref := event.ObjectRef; ref != nil && ref.Namespace == namespace && ref.Subresource == "" {
			creators[ref.Resource] = event.User.Username
		}
	}
	return creators, nil
}
