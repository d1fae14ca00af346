package statefile

import (
	"bufio"
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func secret(name, key string) graph.Saved {
	obj := kubetest.Parse[corev1.Secret](fmt.Sprintf(`{metadata: {namespace: apps, name: %s}, stringData: {tls.key: %q}}`, name, key))
	return graph.Saved{Ref: graph.RefOf(obj), Object: obj}
}

func describe(all []graph.Saved) string {
	var parts []string
	for _, s := range all {
		part := s.Ref.Name + "=" + s.Object.(*corev1.Secret).StringData["tls.key"]
		if s.LastValid != nil {
			part += "/" + s.LastValid.(*corev1.Secret).StringData["tls.key"]
		}
		parts = append(parts, part)
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

// states are what the example file has after each of its batches.
var states = []string{"", "a=1 b=1", "a=2/1 b=1 c=1", "a=2/1 c=1"}

func writeExample(t testing.TB) *Writer {
	w := &Writer{Path: filepath.Join(t.TempDir(), "holdfast", "state")}
	t.Cleanup(w.Close)
	edited := secret("a", "2")
	edited.LastValid = secret("a", "1").Object
	for _, err := range []error{
		w.Replace([]graph.Saved{secret("a", "1"), secret("b", "1")}),
		w.Append([]graph.Saved{edited, secret("c", "1")}),
		w.Append([]graph.Saved{{Ref: secret("b", "").Ref}}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return w
}

func TestWhatIsWrittenIsReadByItsOwnerOnly(t *testing.T) {
	w := writeExample(t)
	if all, err := Read(w.Path); describe(all) != states[3] || err != nil {
		t.Errorf("read %q, %v", describe(all), err)
	}
	for _, path := range []string{w.Path, filepath.Dir(w.Path)} {
		if mode := kubetest.Must(os.Stat(path)).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, mode)
		}
	}
	if all, err := Read(w.Path + "-absent"); all != nil || err != nil {
		t.Errorf("without a file: %v, %v", all, err)
	}
}

func TestADamagedFileGivesAnEarlierStateAndAnError(t *testing.T) {
	w := writeExample(t)
	whole := kubetest.Must(os.ReadFile(w.Path))
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		for how, text := range map[string][]byte{"cut": whole[:at], "flipped": flipped} {
			objects := map[graph.Ref]graph.Saved{}
			err := readBatches(bufio.NewReader(bytes.NewReader(text)), objects)
			got := describe(slices.Collect(maps.Values(objects)))
			// A cut between two lines can leave a file that was once whole.
			if !slices.Contains(states[:3], got) || err == nil && (how != "cut" || whole[at-1] != '\n') {
				t.Fatalf("%s at byte %d: read %q, %v", how, at, got, err)
			}
		}
	}
}

func TestTheFileIsReplacedWhenItHasGrownOrAKeyIsGone(t *testing.T) {
	w := writeExample(t)
	if w.CanAppend([]graph.Saved{{Ref: secret("c", "").Ref}}) {
		t.Error("a deleted key would stay")
	}
	if w.CanAppend([]graph.Saved{secret("c", "2")}) {
		t.Error("a renewed key would stay")
	}
	authority := &corev1.ConfigMap{Data: map[string]string{"ca.crt": strings.Repeat("x", slack/10)}}
	large := []graph.Saved{{Ref: graph.RefOf(authority), Object: authority}}
	appended := 0
	for ; w.CanAppend(large) && appended < 20; appended++ {
		if err := w.Append(large); err != nil {
			t.Fatal(err)
		}
	}
	if appended < 9 || appended > 11 {
		t.Errorf("%d changes of a tenth of the slack were appended", appended)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(kubetest.Must(os.ReadFile(writeExample(f).Path)))
	f.Add([]byte(header + `{"kind":"HTTPRoute","name":"a","object":{"metadata":{"name":"b"}}}` + "\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		objects := map[graph.Ref]graph.Saved{}
		_ = readBatches(bufio.NewReader(bytes.NewReader(text)), objects)
		for ref, saved := range objects {
			if graph.RefOf(saved.Object) != ref {
				t.Errorf("%s is filed as %s", graph.RefOf(saved.Object), ref)
			}
		}
	})
}
