// Package kubetest lets a test under testing/synctest, which can use no socket, stand in
// for an API server.
package kubetest

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// A Server answers a request with an object, or with an error of package apierrors. Any
// other error is a failure to connect.
type Server func(*http.Request) (runtime.Object, error)

// Config returns that of a client which sends JSON, and has no rate limit.
func (s Server) Config() *rest.Config {
	return &rest.Config{Host: "http://cluster.invalid", Transport: s, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}
}

// RoundTrip implements [http.RoundTripper].
func (s Server) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	answer, err := s(req)
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		refusal.ErrStatus.APIVersion, refusal.ErrStatus.Kind = "v1", "Status"
		w.WriteHeader(int(refusal.ErrStatus.Code))
		answer = &refusal.ErrStatus
	} else if err != nil {
		return nil, err
	}
	err = json.NewEncoder(w).Encode(answer)
	return w.Result(), err
}

// Must returns value, for a step of a test's set-up. It panics on an error.
func Must[T any](value T, err error) T {
	utilruntime.Must(err)
	return value
}

// Parse returns the object that a YAML manifest describes. It panics on an unknown field.
func Parse[T any](manifest string) *T {
	obj := new(T)
	utilruntime.Must(yaml.UnmarshalStrict([]byte(manifest), obj))
	return obj
}
