package install

import (
	"context"
	"errors"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const namespace = "holdfast-system"

// parts has the key in the values of each part.
var parts = map[string]string{
	"prober": "prober", "weeder": "weeder", "gateway": "gateway", "recommender": "recommender", "controller-manager": "controllerManager",
	"sentinel": "sentinel",
}

// helm knows nothing of the user's own clusters and settings.
type helm struct {
	program string
	env     []string
}

func newHelm(t *testing.T, kubeconfig string) helm {
	t.Helper()
	return helm{labtest.Program(t, "helm"), []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + kubeconfig, "HELM_NAMESPACE=" + namespace}}
}

func (h helm) try(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, h.program, args...)
	cmd.Env = h.env
	return labtest.Output(cmd)
}

func (h helm) run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := h.try(t.Context(), args...)
	labtest.Must(t, err)
	return out
}

// on returns the arguments of a command on the release, with testdata's values.
func on(command string, args ...string) []string {
	return append([]string{command, "holdfast", chartDir, "--values=testdata/values.yaml"}, args...)
}

func enable(keys ...string) string {
	return "--set=" + strings.Join(keys, ".enabled=true,") + ".enabled=true"
}

func everyPart() string { return enable(slices.Collect(maps.Values(parts))...) }

// A manifest has objects by KIND/NAME, after NAMESPACE/ if that is not the release's.
type manifest map[string]*unstructured.Unstructured

func parse(t *testing.T, text string) manifest {
	t.Helper()
	m := manifest{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := new(unstructured.Unstructured)
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return m
		}
		labtest.Must(t, err)
		if object.Object == nil {
			continue
		}
		key := object.GetKind() + "/" + object.GetName()
		if other := object.GetNamespace(); other != "" && other != namespace {
			key = other + "/" + key
		}
		m[key] = object
	}
}

func render(t *testing.T, args ...string) manifest {
	t.Helper()
	return parse(t, newHelm(t, "").run(t, on("template", args...)...))
}

func pick[T any](t *testing.T, m manifest, key string) (object T) {
	t.Helper()
	if m[key] == nil {
		t.Fatalf("there is no %s", key)
	}
	labtest.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(m[key].Object, &object))
	return object
}
