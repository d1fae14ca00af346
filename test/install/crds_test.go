package install

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const (
	policyCRD = "lbpolicies.networking.gke.io"
	tuningCRD = "controllerreconcilers.customize.core.cnrm.cloud.google.com"
)

var crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

const gkePolicyCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: lbpolicies.networking.gke.io}
spec:
  group: networking.gke.io
  scope: Namespaced
  names: {kind: LBPolicy, plural: lbpolicies}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

// chartAt returns a copy of the chart with another version, which each of its CRDs describes itself by.
func chartAt(t *testing.T, version string) string {
	dir := t.TempDir()
	labtest.Must(t, os.CopyFS(dir, os.DirFS(chartDir)))
	replace := func(pattern, old, text string) {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			labtest.Must(t, os.WriteFile(path, []byte(strings.Replace(labtest.ReadFile(t, path), old, text, 1)), 0o600))
		}
	}
	replace("Chart.yaml", "version: 0.0.0", "version: "+version)
	replace("files/crds/*", "openAPIV3Schema:\n", "openAPIV3Schema:\n        title: "+version+"\n")
	return dir
}

func TestCRDs(t *testing.T) {
	t.Parallel()
	newHelm(t, "") // to skip before anything starts
	cluster := labtest.Start(t, lab.ClusterOptions{}).Cluster
	h, crds := newHelm(t, cluster.KubeconfigPath()), dynamic.NewForConfigOrDie(cluster.Config()).Resource(crdResource)
	upgrade := func(version string) {
		t.Helper()
		h.run(t, "upgrade", "--install", "--create-namespace", "holdfast", chartAt(t, version), "--values=testdata/values.yaml", enable("gateway"), "--set=gateway.className=")
	}
	// A CRD's title tells which chart wrote it. GKE's has none.
	expect := func(when, policy, tuning string) {
		t.Helper()
		var got []string
		for _, name := range []string{policyCRD, tuningCRD} {
			crd, err := crds.Get(t.Context(), name, metav1.GetOptions{})
			labtest.Must(t, err)
			first := pick[struct {
				Spec struct {
					Versions []struct {
						Name   string `json:"name"`
						Schema map[string]struct {
							Title string `json:"title"`
						} `json:"schema"`
					} `json:"versions"`
				} `json:"spec"`
			}](t, manifest{name: crd}, name).Spec.Versions[0]
			if crd.GetDeletionTimestamp() != nil {
				t.Fatalf("%s, %s is being deleted", when, name)
			}
			got = append(got, strings.TrimSpace(first.Name+" "+first.Schema["openAPIV3Schema"].Title))
		}
		if want := []string{policy, tuning}; !slices.Equal(got, want) {
			t.Fatalf("%s, the CRDs are %q, want %q", when, got, want)
		}
	}

	upgrade("1.0.0")
	expect("after installing", "v1alpha1 1.0.0", "v1alpha1 1.0.0")
	upgrade("1.1.0")
	expect("after an upgrade", "v1alpha1 1.1.0", "v1alpha1 1.1.0")
	upgrade("1.0.0")
	expect("after a downgrade", "v1alpha1 1.1.0", "v1alpha1 1.1.0")

	// One is replaced by GKE's, and someone else begins to write the other.
	labtest.Must(t, crds.Delete(t.Context(), policyCRD, metav1.DeleteOptions{}))
	labtest.Eventually(t, "GKE's CRD to take the place", func(ctx context.Context) error {
		_, err := crds.Create(ctx, parse(t, gkePolicyCRD)["CustomResourceDefinition/"+policyCRD], metav1.CreateOptions{FieldManager: "gke"})
		return err
	})
	_, err := crds.Patch(t.Context(), tuningCRD, types.MergePatchType, []byte(`{"spec":{"names":{"shortNames":["theirs"]}}}`), metav1.PatchOptions{FieldManager: "cnrm"})
	labtest.Must(t, err)
	upgrade("1.2.0")
	expect("after others took them over", "v1", "v1alpha1 1.1.0")
	h.run(t, "rollback", "holdfast", "1")
	expect("after a rollback", "v1", "v1alpha1 1.1.0")
	h.run(t, "uninstall", "holdfast")
	expect("after uninstalling", "v1", "v1alpha1 1.1.0")
	upgrade("1.2.0")
	expect("after installing beside others' CRDs", "v1", "v1alpha1 1.1.0")
}
