package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/api/recommender/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
)

const pageSize = "500"

var resource = v1alpha1.GroupVersion.WithResource("recommendercheckpoints")

// A Store has the checkpoints of one recommender.
type Store struct {
	Client      *cluster.Client
	Recommender string
}

// List returns the checkpoints of the wanted VPAs in a namespace, or in all if it is empty.
func (s Store) List(ctx context.Context, namespace string, wanted func(cache.ObjectName) bool) (found []Checkpoint, err error) {
	err = s.list(ctx, resource, namespace, v1alpha1.RecommenderLabel+"="+s.Recommender, func(raw json.RawMessage) {
		// One under another name is a copy that somebody made.
		var h header
		if json.Unmarshal(raw, &h) == nil && wanted(cache.NewObjectName(h.Metadata.Namespace, h.Spec.VPA)) &&
			h.Metadata.Name == objectName(s.Recommender, h.Spec.VPA, h.Spec.Container) {
			found = append(found, h.checkpoint(raw))
		}
	})
	return found, err
}

// list leaves each item to be decoded alone, so that a bad one does not fail the rest.
func (s Store) list(ctx context.Context, resource schema.GroupVersionResource, namespace, selector string, each func(json.RawMessage)) error {
	type page struct {
		Metadata metav1.ListMeta
		Items    []json.RawMessage
	}
	for next := ""; ; {
		request := s.Client.Request(http.MethodGet, resource, namespace).Param("labelSelector", selector).Param("limit", pageSize).Param("continue", next)
		p, err := cluster.Fetch[page](ctx, request)
		if err != nil {
			return err
		}
		for _, item := range p.Items {
			each(item)
		}
		if next = p.Metadata.Continue; next == "" {
			return nil
		}
	}
}

// Save writes a checkpoint over the revision that the caller knows, if any, and returns
// the new one.
//
// If it finds another revision, it overwrites that too, with two exceptions, for which
// it returns what it found: one of a newer version, and a good one that the caller has
// never read, as when it could not list them.
func (s Store) Save(ctx context.Context, vpa *cluster.VPA, container string, state *State, revision string) (string, *Checkpoint, error) {
	object, err := encode(s.Recommender, vpa, container, state)
	if err != nil {
		return "", nil, err
	}
	saved, err := s.write(ctx, object, revision)
	if revision != "" && apierrors.IsNotFound(err) {
		saved, err = s.write(ctx, object, "")
	}
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		return saved, nil, err
	}

	raw, err := cluster.Fetch[json.RawMessage](ctx, s.Client.Request(http.MethodGet, resource, vpa.Namespace).Name(object.Name))
	if err != nil {
		return "", nil, err
	}
	var h header
	if err := json.Unmarshal(raw, &h); err != nil {
		return "", nil, err
	}
	found := h.checkpoint(raw)
	if errors.Is(found.Problem, ErrNewer) || revision == "" && found.Target == object.Spec.Target {
		return found.Revision, &found, nil
	}
	saved, err = s.write(ctx, object, found.Revision)
	return saved, nil, err
}

func (s Store) write(ctx context.Context, object *v1alpha1.RecommenderCheckpoint, revision string) (string, error) {
	object.ResourceVersion = revision
	request := s.Client.Request(http.MethodPost, resource, object.Namespace)
	if revision != "" {
		request = s.Client.Request(http.MethodPut, resource, object.Namespace).Name(object.Name)
	}
	written, err := cluster.Send[header](ctx, request, runtime.ContentTypeJSON, object)
	return written.Metadata.ResourceVersion, err
}

// Delete removes a checkpoint, unless somebody has changed it since that revision.
func (s Store) Delete(ctx context.Context, vpa cache.ObjectName, container, revision string) error {
	request := s.Client.Request(http.MethodDelete, resource, vpa.Namespace).Name(objectName(s.Recommender, vpa.Name, container))
	_, err := cluster.Send[struct{}](ctx, request, runtime.ContentTypeJSON, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &revision}})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
