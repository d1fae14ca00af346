package kubetest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// A Store adds watches, and so informers, to a Server. The Server is asked first, and
// leaves a watch to the Store by answering nil and no error.
type Store struct {
	server  Server
	kinds   []schema.GroupVersionKind
	changed *sync.Cond
	log     []watchEvent
}

type watchEvent struct {
	Type   watch.EventType            `json:"type"`
	Object *unstructured.Unstructured `json:"object"`
}

// client-go spaces its error lines by a time that it took outside the bubble, and so
// would sleep for decades inside one. Only its first handler logs.
var dropErrorRateLimit = sync.OnceFunc(func() { utilruntime.ErrorHandlers = utilruntime.ErrorHandlers[:1] })

// NewStore returns an empty Store. A watch of any other kind never syncs.
func NewStore(server Server, kinds ...schema.GroupVersionKind) *Store {
	dropErrorRateLimit()
	return &Store{server: server, kinds: kinds, changed: sync.NewCond(new(sync.Mutex))}
}

// Config is as [Server.Config].
func (s *Store) Config() *rest.Config {
	config := s.server.Config()
	config.Transport = s
	return config
}

// Put creates or replaces the object that a YAML manifest describes.
func (s *Store) Put(manifest string) { s.append(watch.Modified, manifest) }

// Delete removes it.
func (s *Store) Delete(manifest string) { s.append(watch.Deleted, manifest) }

func (s *Store) append(change watch.EventType, manifest string) {
	u := Parse[unstructured.Unstructured](manifest)
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	u.SetResourceVersion(strconv.Itoa(len(s.log) + 1))
	s.log = append(s.log, watchEvent{change, u})
	s.changed.Broadcast()
}

// RoundTrip implements [http.RoundTripper].
func (s *Store) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := s.server.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK || !req.URL.Query().Has("watch") {
		return resp, err
	}
	r, w := io.Pipe()
	resp.Body = r
	context.AfterFunc(req.Context(), func() {
		s.changed.L.Lock()
		defer s.changed.L.Unlock()
		w.Close()
		s.changed.Broadcast()
	})
	for _, kind := range s.kinds {
		if plural(kind) == path.Base(req.URL.Path) {
			go s.stream(req, kind, json.NewEncoder(w))
		}
	}
	return resp, nil
}

func plural(kind schema.GroupVersionKind) string {
	guess, _ := meta.UnsafeGuessKindToResource(kind)
	return strings.NewReplacer("gatewaies", "gateways", "metricses", "metrics").Replace(guess.Resource)
}

// stream sends the log so far as the initial list, and then follows it.
func (s *Store) stream(req *http.Request, kind schema.GroupVersionKind, out *json.Encoder) {
	bookmark := &unstructured.Unstructured{}
	bookmark.SetGroupVersionKind(kind)
	bookmark.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	for sent, initial := 0, true; req.Context().Err() == nil; initial = false {
		s.changed.L.Lock()
		for !initial && sent == len(s.log) && req.Context().Err() == nil {
			s.changed.Wait()
		}
		events := s.log[sent:]
		sent = len(s.log)
		s.changed.L.Unlock()
		// A write fails only when the client has gone.
		for _, e := range events {
			if e.Object.GroupVersionKind() == kind && selects(req, e.Object) {
				_ = out.Encode(e)
			}
		}
		if initial {
			_ = out.Encode(watchEvent{watch.Bookmark, bookmark})
		}
	}
}

func selects(req *http.Request, u *unstructured.Unstructured) bool {
	byLabel := Must(labels.Parse(req.URL.Query().Get("labelSelector")))
	_, namespace, _ := strings.Cut(path.Dir(req.URL.Path), "/namespaces/")
	return byLabel.Matches(labels.Set(u.GetLabels())) && cmp.Or(namespace, u.GetNamespace()) == u.GetNamespace() &&
		fields.ParseSelectorOrDie(req.URL.Query().Get("fieldSelector")).Matches(fields.Set{metav1.ObjectNameField: u.GetName()})
}
