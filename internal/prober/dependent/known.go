package dependent

import (
	"context"
	"maps"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// known is what scaling needs of a built-in workload, as it was last read.
type known struct {
	client           dynamic.NamespaceableResourceInterface
	apiVersion, kind string
	uid              types.UID
	version          string
	record           record
	replicas, ready  int32
}

func (w *workload) remember(r resource, s *scaleTarget) {
	if !s.builtIn() || w.selector != nil || s.GetResourceVersion() == "" {
		return
	}
	stored := s.record()
	maps.DeleteFunc(stored, func(key, _ string) bool {
		return !strings.HasPrefix(key, "holdfast.dev/") && !strings.HasPrefix(key, "dependency-watchdog.gardener.cloud/")
	})
	w.known = &known{
		client: w.set.host.client.Resource(r.GroupVersionResource), apiVersion: s.GetAPIVersion(), kind: s.GetKind(),
		uid: s.GetUID(), version: s.GetResourceVersion(), record: stored, replicas: s.replicas, ready: s.ready,
	}
}

// updateKnown is update, but saves the read if the workload is as it was last read. That halves the
// requests where they count. The write proves it, by being conditional on that version: if it
// conflicts, or act sees no reason to write, the workload is read after all.
func (w *workload) updateKnown(ctx context.Context, p limits, act func(target) error) ([]target, error) {
	if k := w.known; k != nil {
		u := new(unstructured.Unstructured)
		u.SetAPIVersion(k.apiVersion)
		u.SetKind(k.kind)
		u.SetNamespace(w.watchKey.Namespace)
		u.SetName(w.Name)
		u.SetUID(k.uid)
		u.SetResourceVersion(k.version)
		u.SetAnnotations(k.record)
		s := &scaleTarget{object{u, w, k.client.Namespace(w.watchKey.Namespace), p}, k.replicas, k.ready}
		if err := act(s); w.known == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return []target{s}, err
		}
	}
	return w.update(ctx, p, act)
}
