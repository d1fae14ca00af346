package dependent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const fieldManager = "holdfast"

// workload is one dependent of one tenant.
type workload struct {
	Dependent // without placeholders
	watchKey  watchKey
	selector  labels.Selector // nil for a name
	// unusable says why this tenant cannot have the dependent.
	unusable error
	// commonName means that the name is the same for every tenant.
	commonName bool

	set     *Set
	changed worker.Signal
	// restoreAt is the end of the delay before restoring, once that has begun. It outlasts
	// a cancelled restore, or brief blindness could put off the restore for ever.
	restoreAt time.Time
	// deleted means that it stands for the tenant, and was being deleted when last seen.
	deleted atomic.Bool
	// known is nil unless it is a built-in workload that has been read, and not written since.
	known *known
	// brief is nil unless it may still have such a record.
	brief *briefRecord
	// lastChange is the latest version that a watch has told of.
	lastChange atomic.Pointer[change]

	// markAt is when a controller manager could begin to mark nodes, and verified means that it was
	// last seen to have stopped. Both outlast a change of goal within a hold.
	markAt   time.Time
	verified bool
}

func newWorkload(s *Set, d Dependent) *workload {
	w := &workload{Dependent: d.For(s.tenant.Name), set: s, changed: worker.NewSignal()}
	w.commonName = w.Name == d.Name
	w.watchKey = watchKey{w.Kind, cache.NewObjectName(s.tenant.Namespace, w.Name)}
	if w.Selector != "" {
		var err error
		if w.selector, err = labels.Parse(w.Selector); err != nil {
			w.unusable = fmt.Errorf("%w: %w", errMisplaced, err)
		}
	}
	if w.Outside != nil {
		w.watchKey.Namespace = w.Outside.Namespace
		if w.Outside.TenantNamespace != s.tenant.Namespace {
			w.unusable = fmt.Errorf("%w: it belongs to a tenant in the namespace %s", errMisplaced, w.Outside.TenantNamespace)
		}
	}
	return w
}

// target is one object of a workload as it was read, and the way to scale it down.
// Its writes keep it current.
type target interface {
	// claimed reports whether it has the record of a hold of this tenant.
	claimed() bool
	// held reports whether it is claimed, scaled down or in a short run, and not to be ignored.
	held() bool
	// since is when that hold began, or zero if the record does not say.
	since() time.Time
	// stopping counts the replicas that are ready although it is at zero.
	stopping() int32
	// starting reports whether it should have a ready replica, and has none.
	starting() bool
	// stranded returns an error if it is scaled down, but is not this tenant's to
	// restore.
	stranded() error

	// scaleDown acts on behalf of the hold that began at since.
	scaleDown(ctx context.Context, since time.Time) error
	// restore must be called only if it is held.
	restore(ctx context.Context) error
	// cleanUp removes a record that has nothing left to restore.
	cleanUp(ctx context.Context) error
}

// undo restores t at once, or removes a record that has nothing left to restore.
func undo(ctx context.Context, t target) error {
	if t.held() {
		return t.restore(ctx)
	}
	return t.cleanUp(ctx)
}

// read returns at least one target, or an error.
func (w *workload) read(ctx context.Context, p limits) ([]target, error) {
	if w.unusable != nil {
		return nil, w.unusable
	}
	r, err := withLimits(ctx, limits{timeout: p.timeout}, func(ctx context.Context) (resource, error) {
		return w.set.host.resolve(ctx, w.Dependent)
	})
	if err != nil {
		return nil, err
	}
	watched := selection{resource: r.GroupVersionResource, labelled: w.selector != nil}
	if w.commonName {
		watched.name = w.Name
	}
	w.set.host.watches.use(w.set, w.Kind, watched)

	client := w.set.host.client.Resource(r.GroupVersionResource).Namespace(w.watchKey.Namespace)
	found, err := w.fetch(ctx, p, client)
	if apierrors.IsNotFound(err) || err == nil && len(found) == 0 {
		return nil, errAbsent
	} else if err != nil {
		return nil, err
	}
	targets := make([]target, len(found))
	for i, u := range found {
		o := object{Unstructured: u, workload: w, client: client, limits: p}
		if w.Pause != nil {
			targets[i] = &pauseTarget{o}
			continue
		}
		s, err := newScaleTarget(ctx, o)
		if err != nil {
			return nil, err
		}
		w.remember(r, s)
		targets[i] = s
	}
	return targets, nil
}

func (w *workload) fetch(ctx context.Context, p limits, client dynamic.ResourceInterface) ([]*unstructured.Unstructured, error) {
	if w.selector == nil {
		u, err := withLimits(ctx, p, func(ctx context.Context) (*unstructured.Unstructured, error) {
			return client.Get(ctx, w.Name, metav1.GetOptions{})
		})
		return []*unstructured.Unstructured{u}, err
	}

	var found []*unstructured.Unstructured
	list := func(selector string, wanted func(*unstructured.Unstructured) bool) error {
		page, err := withLimits(ctx, p, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
			return client.List(ctx, metav1.ListOptions{LabelSelector: selector})
		})
		if err != nil {
			return err
		}
		for _, u := range page.Items {
			if wanted(&u) {
				found = append(found, &u)
			}
		}
		return nil
	}
	if err := list(w.Selector, func(*unstructured.Unstructured) bool { return true }); err != nil {
		return nil, err
	}
	// An object that has lost its labels since it was paused must not stay so.
	err := list(PausedLabel+"="+w.set.tenant.Namespace, func(u *unstructured.Unstructured) bool {
		return w.strayed(u) && !slices.ContainsFunc(found, func(o *unstructured.Unstructured) bool { return o.GetUID() == u.GetUID() })
	})
	return found, err
}

// update reads the workload and hands each object to act, again if a write
// conflicts. One object's failure does not keep the others from their turn.
func (w *workload) update(ctx context.Context, p limits, act func(target) error) ([]target, error) {
	var targets []target
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		targets, err = w.read(ctx, p)
		for _, t := range targets {
			err = errors.Join(err, act(t))
		}
		return err
	})
	return targets, err
}

// object is one object of a workload, and the means to write to that version.
type object struct {
	*unstructured.Unstructured
	workload *workload
	client   dynamic.ResourceInterface
	limits   limits
}

func (o *object) String() string { return o.workload.Kind.Kind + "/" + o.GetName() }

func (o *object) tenant() string { return o.workload.set.tenant.Name }

func (o *object) record() record { return recordOf(o) }

// patch is a JSON merge patch.
type patch map[string]any

// set makes the patch write value at path. Nil removes what is there.
func (p patch) set(value any, path ...string) patch {
	if len(path) == 1 {
		p[path[0]] = value
		return p
	}
	inner, ok := p[path[0]].(patch)
	if !ok {
		inner = patch{}
	}
	p[path[0]] = inner.set(value, path[1:]...)
	return p
}

// write applies p only to the version that was read.
func (o *object) write(ctx context.Context, p patch, subresource ...string) error {
	body, err := json.Marshal(p.set(o.GetResourceVersion(), "metadata", "resourceVersion"))
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: fieldManager}
	if o.workload.Pause != nil {
		options.FieldValidation = metav1.FieldValidationStrict // or a misspelt field is dropped in silence
	}
	written, err := withLimits(ctx, o.limits, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return o.client.Patch(ctx, o.GetName(), types.MergePatchType, body, options, subresource...)
	})
	o.workload.known = nil
	switch {
	case err != nil:
		return err
	case len(subresource) > 0:
		o.SetResourceVersion(written.GetResourceVersion())
	default:
		o.Unstructured = written
	}
	return nil
}

// isPermanent reports whether err says that there is nothing to scale down, so that no
// other dependent need wait for this one.
func isPermanent(err error) bool {
	return errors.Is(err, errAbsent) || errors.Is(err, errUnscalable) || errors.Is(err, errMisplaced)
}

// report passes on an error, unless the work was cancelled, or the workload is optional
// and either absent or not for this tenant.
func (w *workload) report(ctx context.Context, doing string, err error) {
	if err == nil || ctx.Err() != nil || w.Optional && (errors.Is(err, errAbsent) || w.unusable != nil) {
		return
	}
	w.set.observer.Problem(w.String(), fmt.Errorf("%s: %w", doing, err))
}
