package dependent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// pauseTarget is an object that a hold stops with a [Pause]. The pause and
// its record always change in one write.
type pauseTarget struct{ object }

// own returns nil unless the object has a record for this tenant.
func (p *pauseTarget) own() *pauseRecord {
	if r, _ := pauseRecordOf(p, p.GetKind()); r != nil && r.Tenant == p.tenant() {
		return r
	}
	return nil
}

func (p *pauseTarget) claimed() bool { return p.own() != nil }
func (*pauseTarget) stopping() int32 { return 0 }
func (*pauseTarget) starting() bool  { return false }

func (p *pauseTarget) held() bool {
	r := p.own()
	return r != nil && r.isSetIn(p.Unstructured) && !p.record().ignored()
}

func (p *pauseTarget) since() time.Time {
	if r := p.own(); r != nil {
		return r.Since
	}
	return time.Time{}
}

func (p *pauseTarget) stranded() error {
	r, err := pauseRecordOf(p, p.GetKind())
	if r != nil && r.Tenant != p.tenant() && r.isSetIn(p.Unstructured) {
		return heldForAnother(r.Tenant)
	}
	return err
}

func (p *pauseTarget) scaleDown(ctx context.Context, since time.Time) error {
	pause := *p.workload.Pause
	r := pauseRecord{plan: newPlan(p.GroupVersionKind(), p.workload.Up), Tenant: p.tenant(), Since: since.UTC().Truncate(time.Second)}
	switch stored, _ := pauseRecordOf(p, p.GetKind()); {
	case p.record().ignored():
		return p.cleanUp(ctx)
	case p.held() && stored.Since.Equal(r.Since):
		return nil
	case p.held():
		stored.Since = r.Since
		return p.store(ctx, patch{}, *stored)
	case pause.isSetIn(p.Unstructured), stored != nil && stored.isSetIn(p.Unstructured):
		return nil // someone else's to put back
	}

	// A value that someone has written during this hold is the one to put back:
	// it may be a pause of their own.
	r.Pause, r.Was, r.Parents = pause, pause.valueIn(p.Unstructured), p.missingParents(pause)
	if compound(r.Was) {
		return fmt.Errorf("%s is a mapping or a list, which a pause does not replace", pause.Field)
	}
	if err := p.store(ctx, patch{}.set(pause.Value, pause.path()...), r); err != nil {
		return err
	}
	if !r.isSetIn(p.Unstructured) {
		r.Value = pause.valueIn(p.Unstructured)
		err := fmt.Errorf("the API server took %s, but has %s", pause, r.Pause)
		// What a webhook has made of the value is not someone's own, to be put back.
		if r.Check() == nil && !bytes.Equal(r.Value, r.Was) {
			err = errors.Join(err, p.store(ctx, patch{}, r))
		}
		return err
	}
	p.workload.set.observer.Paused(p.String(), true)
	return nil
}

func (p *pauseTarget) store(ctx context.Context, change patch, r pauseRecord) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return p.write(ctx, change.
		set(string(text), "metadata", "annotations", PauseAnnotation).
		set(p.workload.set.tenant.Namespace, "metadata", "labels", PausedLabel))
}

func (p *pauseTarget) missingParents(pause Pause) (n int) {
	for path := pause.path(); pause.Field != "" && len(path) > 1; n++ {
		path = path[:len(path)-1]
		if parent, _, _ := unstructured.NestedFieldNoCopy(p.Object, path...); parent != nil {
			break
		}
	}
	return n
}

// putBack adds to change what undoes the pause.
func (p *pauseTarget) putBack(change patch) patch {
	r := p.own()
	path := r.path()
	// A mapping that was made for the pause goes with it, unless it has gained a key.
	for range min(r.Parents, len(path)-1) {
		if parent, _, _ := unstructured.NestedMap(p.Object, path[:len(path)-1]...); len(parent) != 1 {
			break
		}
		path = path[:len(path)-1]
	}
	return change.set(r.Was, path...)
}

func (p *pauseTarget) restore(ctx context.Context) error {
	if err := p.write(ctx, p.putBack(pauseRemoval())); err != nil {
		return err
	}
	p.workload.set.observer.Paused(p.String(), false)
	return nil
}

func (p *pauseTarget) cleanUp(ctx context.Context) error {
	if p.claimed() && !p.held() {
		return p.write(ctx, pauseRemoval())
	}
	return nil
}

func pauseRemoval() patch {
	return patch{}.set(nil, "metadata", "annotations", PauseAnnotation).set(nil, "metadata", "labels", PausedLabel)
}

// strayed reports whether u was paused for this tenant, and is now matched by no
// other of its dependents.
func (w *workload) strayed(u *unstructured.Unstructured) bool {
	r, _ := pauseRecordOf(u, u.GetKind())
	return r != nil && r.Tenant == w.set.tenant.Name && !slices.ContainsFunc(w.set.workloads, func(o *workload) bool {
		return o != w && o.Pause != nil && o.Kind == w.Kind && o.watchKey.Namespace == w.watchKey.Namespace &&
			(o.Name == u.GetName() || o.selector != nil && o.selector.Matches(labels.Set(u.GetLabels())))
	})
}
