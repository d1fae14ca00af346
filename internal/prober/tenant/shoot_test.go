package tenant

import (
	"context"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

// shootTenant returns the tenant of a reconciled Shoot with a merge patch applied.
func shootTenant(patch string, backed map[string]bool) Tenant {
	const base = `{"apiVersion":"extensions.gardener.cloud/v1alpha1","kind":"Cluster","metadata":{"name":"shoot--a"},"spec":{"shoot":{
		"spec":{"provider":{"workers":[{"name":"plain"},{"name":"picky","machineControllerManager":{"nodeConditions":["GPUFault"]}}]}},
		"status":{"lastOperation":{"type":"Reconcile","state":"Processing"}}}}}`
	asJSON := kubetest.Must(yaml.YAMLToJSON([]byte("{spec: {shoot: " + patch + "}}")))
	patched := kubetest.Must(jsonpatch.MergePatch([]byte(base), asJSON))
	return readCluster(kubetest.Parse[unstructured.Unstructured](string(patched))).tenant("probe", nil, func(context.Context, string) (map[string]bool, error) { return backed, nil })
}

func TestShootLifecycle(t *testing.T) {
	for patch, want := range map[string]string{
		`{}`: "",
		`{spec: {hibernation: {enabled: false}}}`:                      "",
		`{status: {lastOperation: {type: Create, state: Succeeded}}}`:  "",
		`{status: {lastOperation: {type: Restore, state: Succeeded}}}`: "",
		`{status: {lastOperation: {type: Create}}}`:                    "being created",
		`{status: {lastOperation: {type: Restore, state: Error}}}`:     "restored",
		`{status: null}`: "being created",
		`{status: {lastOperation: {type: Migrate, state: Succeeded}}}`: "migrated",
		`{metadata: {deletionTimestamp: "2030-01-01T00:00:00Z"}}`:      "deleted",
		`{spec: {hibernation: {enabled: true}}}`:                       "hibernated",
		`{status: {hibernated: true}}`:                                 "waking",
		`{spec: {provider: {workers: []}}}`:                            "no workers",
		`{spec: {hibernation: {enabled: soon}}}`:                       "cannot be read",

		`{spec: {provider: {workers: [{name: a}, {name: b, controlPlane: {}}]}}}`:         "self-hosted",
		`{spec: {provider: {workers: [{name: a, controlPlane: {backup: {region: r}}}]}}}`: "self-hosted",
		`{spec: {provider: {workers: [{name: a, controlPlane: null}]}}}`:                  "",
	} {
		got := shootTenant(patch, nil)
		if !strings.Contains(got.Inactive, want) || (got.Inactive == "") != (want == "") || got.Unreadable != (want == "cannot be read") {
			t.Errorf("%s: inactive = %q, unreadable %t; want %q", patch, got.Inactive, got.Unreadable, want)
		}
	}
}

func TestShootGrace(t *testing.T) {
	got := shootTenant(`{spec: {kubernetes: {kubeControllerManager: {nodeMonitorGracePeriod: 2m0s}}}}`, nil)
	if got.Grace != 2*time.Minute || got.Access.Missing != "Secret probe does not exist" {
		t.Errorf("got %+v", got)
	}
}

func TestWhichNodesCount(t *testing.T) {
	shoot := shootTenant(`{}`, map[string]bool{"n": true})
	const picky = `labels: {worker.gardener.cloud/pool: picky}`
	for _, tc := range []struct {
		tenant          Tenant
		meta, condition string
		want            bool
	}{
		{Tenant{}, `name: "n"`, `type: DiskPressure, status: "True"`, true},
		{Tenant{}, `labels: {node-role.kubernetes.io/control-plane: ""}`, ``, false},
		{Tenant{}, `labels: {node-role.kubernetes.io/master: "true"}`, ``, false},
		{shoot, `name: "n"`, `type: Ready, status: Unknown`, true},
		{shoot, `name: no-machine`, ``, false},
		{shoot, `name: "n", annotations: {node.machine.sapcloud.io/not-managed-by-mcm: "1"}`, ``, false},
		{shoot, `name: "n"`, `type: KernelDeadlock, status: "True"`, false},
		{shoot, `name: "n"`, `type: DiskPressure, status: Unknown`, true},
		{shoot, `name: "n", ` + picky, `type: KernelDeadlock, status: "True"`, true},
		{shoot, `name: "n", ` + picky, `type: GPUFault, status: "True"`, false},
		{shoot, `name: "n"`, `type: InPlaceUpdate, reason: ReadyForUpdate`, false},
		{shoot, `name: "n"`, `type: InPlaceUpdate, reason: UpdateFailed`, false},
		{shoot, `name: "n"`, `type: InPlaceUpdate, reason: UpdateSuccessful`, true},
	} {
		node := kubetest.Parse[corev1.Node]("{metadata: {" + tc.meta + "}, status: {conditions: [{" + tc.condition + "}]}}")
		counts := kubetest.Must(tc.tenant.counts(t.Context()))
		if counts(node) != tc.want {
			t.Errorf("Gardener %t, node {%s} with {%s}: counts = %t", tc.tenant.Gardener(), tc.meta, tc.condition, !tc.want)
		}
	}
}
