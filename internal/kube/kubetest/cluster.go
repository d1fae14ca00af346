package kubetest

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

var resourcePath = regexp.MustCompile(`^(?:/api/v1|/apis/([^/]+)/[^/]+)?(?:/namespaces/[^/]+)?/([^/]+)/?([^/]*)`)

// A Cluster is a Store that also serves lists and writes. For those it ignores namespaces,
// selectors and conflicts, and calls the pods of metrics.k8s.io "podmetrics".
type Cluster struct {
	*Store
	mu       sync.Mutex
	refusals map[string]int
	counts   map[string]int
}

// NewCluster returns an empty cluster in which the kinds of some API groups can be watched.
func NewCluster(groups ...func(*runtime.Scheme) error) *Cluster {
	scheme := runtime.NewScheme()
	utilruntime.Must(new(runtime.NewSchemeBuilder(groups...)).AddToScheme(scheme))
	c := &Cluster{refusals: map[string]int{}, counts: map[string]int{}}
	c.Store = NewStore(c.answer, slices.Collect(maps.Keys(scheme.AllKnownTypes()))...)
	return c
}

// Refuse answers requests such as "PUT services" with an HTTP status code, or serves them
// again if code is zero.
func (c *Cluster) Refuse(request string, code int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refusals[request] = code
}

// Count returns how many requests such as "PUT services" there have been, refused or not.
func (c *Cluster) Count(request string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[request]
}

// List returns copies of the objects of a resource, by name.
func (c *Cluster) List(resource string) map[string]unstructured.Unstructured {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	objects := map[string]unstructured.Unstructured{}
	for _, e := range c.log {
		if plural(e.Object.GroupVersionKind()) == resource {
			if objects[e.Object.GetName()] = *e.Object.DeepCopy(); e.Type == watch.Deleted {
				delete(objects, e.Object.GetName())
			}
		}
	}
	return objects
}

func (c *Cluster) answer(req *http.Request) (runtime.Object, error) {
	path := resourcePath.FindStringSubmatch(req.URL.Path)
	resource, name := path[2], path[3]
	if path[1] == "metrics.k8s.io" {
		resource = "podmetrics"
	}
	c.mu.Lock()
	c.counts[req.Method+" "+resource]++
	code := c.refusals[req.Method+" "+resource]
	c.mu.Unlock()

	obj := c.List(resource)[name]
	switch {
	case code != 0:
		return nil, apierrors.NewGenericServerResponse(code, req.Method, schema.GroupResource{Resource: resource}, name, "", 0, false)
	case req.Method == http.MethodGet:
		list := &unstructured.UnstructuredList{Items: slices.Collect(maps.Values(c.List(resource)))}
		for _, item := range list.Items {
			list.SetGroupVersionKind(item.GroupVersionKind().GroupVersion().WithKind(item.GetKind() + "List"))
		}
		return list, nil
	case req.Method == http.MethodPatch: // A JSON patch that only sets fields.
		var operations []struct {
			Path  string
			Value any
		}
		utilruntime.Must(json.NewDecoder(req.Body).Decode(&operations))
		for _, op := range operations {
			utilruntime.Must(unstructured.SetNestedField(obj.Object, op.Value, strings.Split(op.Path, "/")[1:]...))
		}
	default:
		utilruntime.Must(json.NewDecoder(req.Body).Decode(&obj))
	}
	manifest, err := obj.MarshalJSON()
	c.Put(string(manifest))
	obj = c.List(resource)[obj.GetName()] // with its resource version
	return &obj, err
}
