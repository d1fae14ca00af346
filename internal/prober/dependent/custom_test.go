package dependent_test

import (
	_ "embed" // for the CRDs
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// crds has Widget, which is namespaced and scalable, and Globe, which is neither.
//
//go:embed testdata/crds.yaml
var crds []byte

var custom = schema.GroupVersion{Group: "example.org", Version: "v1"}

// paused is a Widget whose field, or annotation if the key has a slash, is set
// to a value in JSON.
func paused(name, key, value string, downLevel, upLevel int) dependent.Dependent {
	d := deployment(name, downLevel, upLevel)
	d.Kind, d.Pause = custom.WithKind("Widget"), &dependent.Pause{Field: key, Value: []byte(value)}
	if strings.Contains(key, "/") {
		d.Pause.Annotation, d.Pause.Field = key, ""
	}
	return d
}

// customObject is a Widget or a Globe.
type customObject struct {
	f      *fixture
	client dynamic.ResourceInterface
	name   string
}

func (f *fixture) widget(name, content string) customObject {
	return f.customObject("Widget", f.namespace, name, content)
}

// customObject creates one, with content as a merge patch.
func (f *fixture) customObject(kind, namespace, name, content string) customObject {
	f.Helper()
	labtest.Must(f, f.cluster.Apply(f.Context(), fmt.Appendf(nil,
		`{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %s}}`, custom, kind, namespace, name)))
	client := dynamic.NewForConfigOrDie(f.cluster.Config()).Resource(custom.WithResource(strings.ToLower(kind) + "s"))
	t := customObject{f, client.Namespace(namespace), name}
	t.patch(content)
	return t
}

func (t customObject) patch(patch string) {
	t.f.Helper()
	_, err := t.client.Patch(t.f.Context(), t.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	labtest.Must(t.f, err)
}

// content is the spec, labels and annotations, in JSON.
func (t customObject) content() string {
	t.f.Helper()
	u, err := t.client.Get(t.f.Context(), t.name, metav1.GetOptions{})
	labtest.Must(t.f, err)
	text, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata,omitzero"`
		Spec     any               `json:"spec,omitempty"`
	}{metav1.ObjectMeta{Labels: u.GetLabels(), Annotations: u.GetAnnotations()}, u.Object["spec"]})
	labtest.Must(t.f, err)
	return string(text)
}

func (t customObject) await(part string) {
	t.f.Helper()
	t.f.await(t.name+" to have "+part, func() bool { return strings.Contains(t.content(), part) })
}

func (t customObject) expect(content string) {
	t.f.Helper()
	if got := t.content(); got != content {
		t.f.Errorf("%s is %s, want %s", t.name, got, content)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (rt roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return rt(r) }

type middleware func(*http.Request, http.RoundTripper) (*http.Response, error)

// hostThrough returns a Host whose requests all go through m.
func (f *fixture) hostThrough(m middleware) *dependent.Host {
	config := f.cluster.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) { return m(r, next) })
	})
	h, err := dependent.NewHost(config)
	labtest.Must(f, err)
	return h
}

// intercepted returns the dependents of the tenant "a", whose writes go through write.
func (f *fixture) intercepted(write middleware, dependents ...dependent.Dependent) *dependent.Set {
	return f.hostThrough(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodGet {
			return next.RoundTrip(r)
		}
		return write(r, next)
	}).Set(f.tenant("a"), dependents, f)
}

func (f *fixture) tenant(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: f.namespace, Name: name}
}
