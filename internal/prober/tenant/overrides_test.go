package tenant

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// Overrides are stored in users' clusters. Every later version must read these.
func TestStoredOverrides(t *testing.T) {
	const writtenAtNoon = `"managedFields": [
		{"manager": "other", "time": "2029-01-01T00:00:00Z", "fieldsV1": {"f:spec": {}}},
		{"manager": "kubectl-annotate", "time": "2030-01-02T12:00:00Z", "fieldsV1": {"f:metadata": {"f:annotations": {"f:holdfast.dev/released-at": {}}}}}]`
	for name, c := range map[string]struct {
		metadata string
		want     hold.Overrides
		ignored  string
	}{
		"none":    {metadata: `"annotations": {"holdfast.dev/release": "true"}`},
		"hold":    {metadata: `"annotations": {"holdfast.dev/hold-until": "2030-01-02T12:00:00Z"}`, want: hold.Overrides{HoldUntil: noon}},
		"release": {metadata: `"annotations": {"holdfast.dev/released-at": "2030-01-02T12:00:00Z"}`, want: hold.Overrides{ReleasedAt: noon}},
		"offset":  {metadata: `"annotations": {"holdfast.dev/hold-until": "2030-01-02T14:00:00+02:00"}`, want: hold.Overrides{HoldUntil: noon}},
		"a release is no later than its write": {
			metadata: `"annotations": {"holdfast.dev/released-at": "2030-01-02T14:00:00Z"}, ` + writtenAtNoon,
			want:     hold.Overrides{ReleasedAt: noon},
		},
		"writing an old release again does not renew it": {
			metadata: `"annotations": {"holdfast.dev/released-at": "2030-01-02T11:00:00Z"}, ` + writtenAtNoon,
			want:     hold.Overrides{ReleasedAt: noon.Add(-time.Hour)},
		},
		"no zone":     {metadata: `"annotations": {"holdfast.dev/hold-until": "2030-01-02T12:00:00"}`, ignored: "hold-until"},
		"a duration":  {metadata: `"annotations": {"holdfast.dev/hold-until": "1h"}`, ignored: "hold-until"},
		"beyond 9999": {metadata: `"annotations": {"holdfast.dev/hold-until": "9999-12-31T23:59:59-01:00"}`, ignored: "hold-until"},
		"true":        {metadata: `"annotations": {"holdfast.dev/released-at": "true"}`, ignored: "released-at"},
	} {
		object := `{"kind": "Any", "metadata": {` + c.metadata + `}}`
		secret, cluster := kubetest.Parse[corev1.Secret](object), kubetest.Parse[unstructured.Unstructured](object)
		for _, got := range []Tenant{fromSecret(secret), readCluster(cluster).tenant("", nil, nil)} {
			complained := len(got.Ignored) == 1 && strings.Contains(got.Ignored[0].Error(), c.ignored)
			if !got.Overrides.Equal(c.want) || complained != (c.ignored != "") || got.HasOverrides != (name != "none") {
				t.Errorf("%s: got %+v, ordered %t, ignoring %v", name, got.Overrides, got.HasOverrides, got.Ignored)
			}
		}
	}
}

func TestAnOverrideReplacesTheOther(t *testing.T) {
	for want, overrides := range map[string]hold.Overrides{
		`{"holdfast.dev/hold-until":"2030-01-02T12:00:00Z","holdfast.dev/released-at":null}`: {HoldUntil: noon.In(time.FixedZone("", 3600))},
		`{"holdfast.dev/hold-until":null,"holdfast.dev/released-at":"2030-01-02T12:00:00Z"}`: {ReleasedAt: noon.Add(time.Millisecond)},
		`{"holdfast.dev/hold-until":null,"holdfast.dev/released-at":null}`:                   {},
	} {
		if got, err := overridesPatch(overrides); err != nil || string(got) != `{"metadata":{"annotations":`+want+`}}` {
			t.Errorf("got %s, %v; want the annotations %s", got, err, want)
		}
	}
}
