package checkpoint

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/holdfast-k8s/holdfast/api/recommender/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
)

// stored is a checkpoint as users have them. Every later release must read it.
//
//go:embed testdata/version-1.json
var stored []byte

func read(raw []byte) (Checkpoint, error) {
	var h header
	err := json.Unmarshal(raw, &h)
	return h.checkpoint(raw), err
}

func TestStoredFormat(t *testing.T) {
	c, err := read(stored)
	if err != nil || c.Problem != nil {
		t.Fatal(err, c.Problem)
	}
	r, _ := c.State.Model.Recommend()
	if c.VPA.String() != "shop/web" || c.Container != "app" || c.Target != "Deployment/web" ||
		!c.State.LastKill.Equal(time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)) || r.Target.CPU < 500 || r.Target.Memory < 2<<30 {
		t.Errorf("read %+v, which recommends %+v", c, r)
	}

	// It is written again with nothing lost, and with a version that the earlier release leaves alone.
	vpa := &cluster.VPA{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "0b1e"}, Target: cluster.Ref{Kind: "Deployment", Name: "web"}}
	object := kubetest.Must(encode("holdfast", vpa, "app", c.State))
	again := kubetest.Must(read(kubetest.Must(json.Marshal(object))))
	if object.Spec.Version != 2 || again.Problem != nil || *again.State != *c.State {
		t.Errorf("as version %d it is read as %+v", object.Spec.Version, again)
	}
	first := kubetest.Parse[v1alpha1.RecommenderCheckpoint](string(stored))
	object.Spec.Version, object.Spec.Model = first.Spec.Version, first.Spec.Model
	if !equality.Semantic.DeepEqual(object, first) {
		t.Errorf("it is written as %+v, want %+v", object, first)
	}
}

func TestProblems(t *testing.T) {
	for _, edit := range []struct {
		from, to string
		newer    bool
	}{
		{`"version": 1`, `"version": 3, "lastSample": {"in": "another form"}`, true},
		{`"version": 1`, `"version": 0`, false},
		{`"model": "`, `"model": "AAAA`, false},
		{`"model": "`, `"model": "?`, false},
		{`"lastKill": "`, `"lastKill": "soon`, false},
	} {
		c, err := read(bytes.Replace(stored, []byte(edit.from), []byte(edit.to), 1))
		if err != nil || c.Container != "app" || c.State != nil || c.Problem == nil || errors.Is(c.Problem, ErrNewer) != edit.newer {
			t.Errorf("with %s: %+v, %v", edit.to, c, err)
		}
	}
}

func TestObjectNames(t *testing.T) {
	long := strings.Repeat("a", 199) + "." + strings.Repeat("b", 53)
	names := sets.New[string]()
	for _, id := range [][3]string{{"r", "a-b", "c"}, {"r", "a", "b-c"}, {"s", "a", "b-c"}, {"r", long, "c"}, {"r", long, "d"}} {
		name := objectName(id[0], id[1], id[2])
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 || names.Has(name) {
			t.Errorf("%s is taken, or invalid: %v", name, problems)
		}
		names.Insert(name)
	}
}

// Whatever a checkpoint says, it is either refused or gives a sane recommendation.
func FuzzCheckpoints(f *testing.F) {
	f.Add(stored)
	f.Add([]byte(`{"version": "v3", "totalSamplesCount": 9, "firstSampleStart": "2026-01-01T00:00:00Z", "lastSampleStart": "2026-01-09T00:00:00Z",
		"cpuHistogram": {"bucketWeights": {"0": 1, "175": 10000}}, "memoryHistogram": {"bucketWeights": {"40": 7}}}`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		own, _ := read(raw)
		stock, _ := decodeStock(raw)
		for _, state := range []*State{own.State, stock} {
			if state == nil {
				continue
			}
			r, _ := state.Model.Recommend()
			if r.Lower.CPU < 0 || r.Lower.Memory < 0 || r.Target.AtLeast(r.Lower) != r.Target || r.Upper.AtLeast(r.Target) != r.Upper {
				t.Errorf("it recommends %+v", r)
			}
		}
	})
}
