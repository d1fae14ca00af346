package kubetest

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

var resourcePath = regexp.MustCompile(`^/(?:api|apis/([^/]+))/[^/]+(?:/namespaces/[^/]+)?/([^/]+)/?([^/]*)`)

// A Cluster keeps objects in memory, and serves lists, watches and writes. It ignores
// namespaces, selectors and conflicts. A resource is named by its plural, and the pods of
// metrics.k8s.io by "podmetrics". The zero value is an empty cluster.
type Cluster struct {
	mu       sync.Mutex
	writes   []write // An object's resource version is its position here, from 1.
	written  chan struct{}
	refusals sync.Map
	requests []string
}

type write struct {
	resource string
	object   *unstructured.Unstructured
}

// Config returns that of a client of the cluster.
func (c *Cluster) Config() *rest.Config {
	config := Server(nil).Config()
	config.Transport = c
	return config
}

// Apply creates or replaces an object, given as YAML.
func (c *Cluster) Apply(resource, manifest string) {
	obj := new(unstructured.Unstructured)
	utilruntime.Must(yaml.Unmarshal([]byte(manifest), obj))
	obj.SetUID(types.UID(resource + "/" + obj.GetName()))
	c.store(resource, obj)
}

// List returns the objects of a resource, in any order.
func (c *Cluster) List(resource string) (all []map[string]any) {
	objects, _ := c.list(resource)
	for _, obj := range objects {
		all = append(all, obj.Object)
	}
	return all
}

// Refuse answers requests such as "PUT services" with an HTTP status code, or serves them
// again if code is zero.
func (c *Cluster) Refuse(request string, code int) { c.refusals.Store(request, code) }

// Count returns how many requests such as "PUT services" there have been, refused or not.
func (c *Cluster) Count(request string) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.requests {
		if r == request {
			n++
		}
	}
	return n
}

func (c *Cluster) store(resource string, obj *unstructured.Unstructured) {
	c.mu.Lock()
	defer c.mu.Unlock()
	obj.SetResourceVersion(strconv.Itoa(len(c.writes) + 1))
	c.writes = append(c.writes, write{resource, obj})
	if c.written != nil {
		close(c.written)
		c.written = nil
	}
}

// since returns the writes after a resource version, and a channel that the next one closes.
func (c *Cluster) since(version int) ([]write, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.written == nil {
		c.written = make(chan struct{})
	}
	return c.writes[version:], c.written
}

func (c *Cluster) list(resource string) (objects map[string]*unstructured.Unstructured, version int) {
	objects = map[string]*unstructured.Unstructured{}
	writes, _ := c.since(0)
	for _, w := range writes {
		if w.resource == resource {
			objects[w.object.GetName()] = w.object.DeepCopy()
		}
	}
	return objects, len(writes)
}

// RoundTrip implements [http.RoundTripper].
func (c *Cluster) RoundTrip(req *http.Request) (*http.Response, error) {
	resource, name := strings.TrimPrefix(req.URL.Path, "/"), ""
	if path := resourcePath.FindStringSubmatch(req.URL.Path); path != nil {
		if resource, name = path[2], path[3]; path[1] == "metrics.k8s.io" {
			resource = "podmetrics"
		}
	}
	c.mu.Lock()
	c.requests = append(c.requests, req.Method+" "+resource)
	c.mu.Unlock()
	if version, err := strconv.Atoi(req.FormValue("resourceVersion")); err == nil && req.FormValue("watch") == "true" && req.FormValue("sendInitialEvents") == "" {
		body, stream := io.Pipe()
		go func() { stream.CloseWithError(c.watch(req, resource, version, stream)) }()
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: body}, nil
	}
	return Server(func(*http.Request) (runtime.Object, error) { return c.answer(req, resource, name) }).RoundTrip(req)
}

func (c *Cluster) answer(req *http.Request, resource, name string) (runtime.Object, error) {
	if code, ok := c.refusals.Load(req.Method + " " + resource); ok && code != 0 {
		return nil, apierrors.NewGenericServerResponse(code.(int), req.Method, metav1.SchemeGroupVersion.WithResource(resource).GroupResource(), name, "", 0, false)
	}
	objects, version := c.list(resource)
	obj := new(unstructured.Unstructured)
	switch {
	case req.FormValue("watch") == "true":
		return nil, apierrors.NewBadRequest("list before you watch")
	case req.Method == http.MethodGet:
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}}
		list.SetResourceVersion(strconv.Itoa(version))
		for _, item := range objects {
			list.SetGroupVersionKind(item.GroupVersionKind().GroupVersion().WithKind(item.GetKind() + "List"))
			list.Items = append(list.Items, *item)
		}
		return list, nil
	case req.Method == http.MethodPatch: // A JSON patch that only sets fields.
		var operations []struct {
			Path  string
			Value any
		}
		utilruntime.Must(json.NewDecoder(req.Body).Decode(&operations))
		obj = objects[name]
		for _, op := range operations {
			utilruntime.Must(unstructured.SetNestedField(obj.Object, op.Value, strings.Split(op.Path, "/")[1:]...))
		}
	default:
		utilruntime.Must(json.NewDecoder(req.Body).Decode(obj))
	}
	c.store(resource, obj)
	return obj, nil
}

// watch calls every write a modification, which informers also accept for a new object.
func (c *Cluster) watch(req *http.Request, resource string, version int, stream io.Writer) error {
	for req.Context().Err() == nil {
		writes, written := c.since(version)
		version += len(writes)
		for _, w := range writes {
			if w.resource != resource {
				continue
			}
			if err := json.NewEncoder(stream).Encode(map[string]any{"type": "MODIFIED", "object": w.object}); err != nil {
				return err
			}
		}
		select {
		case <-written:
		case <-req.Context().Done():
		}
	}
	return nil
}
