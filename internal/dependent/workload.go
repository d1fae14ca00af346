package dependent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
)

// workload is one dependent of one tenant.
type workload struct {
	Dependent
	target  target
	set     *Set
	changed signal
	// restoreAt is the end of the delay on the way up, once that has begun. It
	// outlasts a restore that is called off, or brief blindness could put off
	// the restoring for ever.
	restoreAt time.Time
}

func (w *workload) String() string { return w.Kind.Kind + "/" + w.target.Name }

// builtIn kinds are known to keep their count in spec.replicas, so that it and
// the record can change in one write, and to report status.readyReplicas.
func (w *workload) builtIn() bool {
	return w.Kind.Group == appsv1.GroupName || w.Kind.Group == ""
}

// snapshot is a workload as it was read, and the means to write to that version.
type snapshot struct {
	client  dynamic.ResourceInterface
	pace    pace
	version string

	record          record
	replicas, ready int32
}

// held reports whether a hold for tenant has the workload at zero.
func (s *snapshot) held(tenant string) bool {
	return s.replicas == 0 && s.record.active() && !s.record.ignored() && !s.record.foreignTo(tenant)
}

// stranded returns an error if the workload looks lowered, but is not tenant's to
// restore.
func (s *snapshot) stranded(tenant string) error {
	switch _, counted := s.record[ReplicasAnnotation]; {
	case s.replicas > 0, s.record.ignored():
		return nil
	case s.record.foreignTo(tenant):
		return fmt.Errorf("it is held for another tenant, %.64q", s.record[HeldForAnnotation])
	case counted && !s.record.active():
		return fmt.Errorf("it is at zero, but no hold is recorded, so it stays there; scale it up, or remove the annotation %s", ReplicasAnnotation)
	default:
		return nil
	}
}

func (w *workload) read(ctx context.Context, p pace) (*snapshot, error) {
	resource, err := paced(ctx, pace{timeout: p.timeout}, func(ctx context.Context) (schema.GroupVersionResource, error) {
		return w.set.host.resolve(ctx, w.Kind)
	})
	if err != nil {
		return nil, err
	}
	watched := selection{resource: resource}
	if w.Name == w.target.Name { // the same for every tenant
		watched.name = w.Name
	}
	w.set.host.watches.ensure(w.Kind, watched)

	client := w.set.host.client.Resource(resource).Namespace(w.target.Namespace)
	get := func(subresource ...string) (*unstructured.Unstructured, error) {
		return paced(ctx, p, func(ctx context.Context) (*unstructured.Unstructured, error) {
			return client.Get(ctx, w.target.Name, metav1.GetOptions{}, subresource...)
		})
	}
	object, err := get()
	if apierrors.IsNotFound(err) {
		return nil, errAbsent
	} else if err != nil {
		return nil, err
	}
	s := &snapshot{client: client, pace: p, version: object.GetResourceVersion(), record: object.GetAnnotations()}
	ready, reportsReady := count(object, "status", "readyReplicas")
	s.ready = ready

	if !w.builtIn() {
		// Should the workload change between the two reads, a write will conflict.
		if object, err = get("scale"); err != nil {
			return nil, err
		}
		if !reportsReady {
			s.ready, _ = count(object, "status", "replicas")
		}
	}
	s.replicas, _ = count(object, "spec", "replicas")
	return s, nil
}

func count(u *unstructured.Unstructured, path ...string) (int32, bool) {
	n, found, _ := unstructured.NestedInt64(u.Object, path...)
	return int32(n), found
}

// update reads the workload and hands it to act, again if a write conflicts.
func (w *workload) update(ctx context.Context, p pace, act func(*snapshot) error) (*snapshot, error) {
	var s *snapshot
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if s, err = w.read(ctx, p); err != nil {
			return err
		}
		return act(s)
	})
	return s, err
}

// lower takes the workload to zero, on behalf of the hold that began at since.
func (w *workload) lower(ctx context.Context, s *snapshot, since time.Time) error {
	tenant := w.set.tenant
	recorded := s.record.isOf(tenant, since)
	switch {
	case s.record.ignored():
		return w.annotate(ctx, s, s.record.erasure())
	case s.held(tenant) && !recorded:
		return w.annotate(ctx, s, claim(tenant, since))
	case s.replicas == 0:
		return nil // ours already, or someone else's to restore
	}

	// What raised the workload during this hold does not change what it was before.
	var c changes
	if !recorded {
		c = claim(tenant, since)
		c[ReplicasAnnotation] = new(strconv.Itoa(int(s.replicas)))
	}
	return w.scale(ctx, s, 0, c)
}

// restore takes a held workload back to its count, and otherwise tidies it.
func (w *workload) restore(ctx context.Context, s *snapshot) error {
	if !s.held(w.set.tenant) {
		return w.tidy(ctx, s)
	}
	replicas, err := s.record.replicas()
	if err != nil {
		w.set.observer.Problem(w.String(), err)
	}
	return w.scale(ctx, s, replicas, s.record.erasure())
}

// tidy erases a record that has nothing left to restore.
func (w *workload) tidy(ctx context.Context, s *snapshot) error {
	if s.record.ignored() || s.replicas > 0 && !s.record.foreignTo(w.set.tenant) {
		return w.annotate(ctx, s, s.record.erasure())
	}
	return nil
}

// scale changes the count and the record. Where that takes two writes, their
// order never leaves the workload at zero without a record.
func (w *workload) scale(ctx context.Context, s *snapshot, replicas int32, c changes) error {
	from := s.replicas
	write := func(c changes, subresource ...string) error {
		if err := w.patch(ctx, s, c, &replicas, subresource...); err != nil {
			return err
		}
		s.replicas = replicas
		w.set.observer.Scaled(w.String(), from, replicas)
		return nil
	}

	switch {
	case w.builtIn():
		return write(c)
	case replicas == 0:
		if err := w.annotate(ctx, s, c); err != nil {
			return err
		}
		return write(nil, "scale")
	default:
		if err := write(nil, "scale"); err != nil {
			return err
		}
		return w.annotate(ctx, s, c)
	}
}

func (w *workload) annotate(ctx context.Context, s *snapshot, c changes) error {
	if len(c) == 0 {
		return nil
	}
	return w.patch(ctx, s, c, nil)
}

func (w *workload) patch(ctx context.Context, s *snapshot, annotations changes, replicas *int32, subresource ...string) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string  `json:"resourceVersion"`
			Annotations     changes `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec struct {
			Replicas *int32 `json:"replicas"`
		} `json:"spec,omitzero"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations, patch.Spec.Replicas = s.version, annotations, replicas
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	written, err := paced(ctx, s.pace, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return s.client.Patch(ctx, w.target.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: "holdfast"}, subresource...)
	})
	if err != nil {
		return err
	}
	s.version = written.GetResourceVersion()
	return nil
}

// hopeless reports whether err says that there is nothing to scale, so that no
// other dependent need wait for this one.
func hopeless(err error) bool {
	return errors.Is(err, errAbsent) || errors.Is(err, errUnscalable)
}

// report passes on an error, unless it is no fault: the work was called off, or
// an optional workload is absent.
func (w *workload) report(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil && (!w.Optional || !errors.Is(err, errAbsent)) {
		w.set.observer.Problem(w.String(), fmt.Errorf("%s: %w", doing, err))
	}
}
