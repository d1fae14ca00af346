package dependent

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// scaleTarget is an object that a hold scales to zero replicas.
type scaleTarget struct {
	object
	replicas, ready int32
}

func newScaleTarget(ctx context.Context, o object) (*scaleTarget, error) {
	s := &scaleTarget{object: o}
	ready, reportsReady := count(o.Unstructured, "status", "readyReplicas")
	s.ready = ready
	if s.builtIn() {
		s.replicas, _ = count(o.Unstructured, "spec", "replicas")
		s.recallBriefRecord()
		return s, nil
	}

	// Should the workload change between the two reads, a write will conflict.
	scale, err := withLimits(ctx, o.limits, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return o.client.Get(ctx, o.GetName(), metav1.GetOptions{}, "scale")
	})
	if err != nil {
		return nil, err
	}
	if !reportsReady {
		s.ready, _ = count(scale, "status", "replicas")
	}
	s.replicas, _ = count(scale, "spec", "replicas")
	return s, nil
}

func count(u *unstructured.Unstructured, path ...string) (int32, bool) {
	n, found, _ := unstructured.NestedInt64(u.Object, path...)
	return int32(n), found
}

// builtIn kinds are known to keep their count in spec.replicas, so that it and
// the record can change in one write, and to report status.readyReplicas.
func (s *scaleTarget) builtIn() bool {
	group := s.workload.Kind.Group
	return group == appsv1.GroupName || group == ""
}

func (s *scaleTarget) claimed() bool    { return s.record().active() && !s.record().foreignTo(s.tenant()) }
func (s *scaleTarget) since() time.Time { return s.record().since() }
func (s *scaleTarget) starting() bool   { return s.replicas > 0 && s.ready == 0 && !s.record().ignored() }

func (s *scaleTarget) held() bool {
	return (s.replicas == 0 || s.record().inShortRun()) && s.claimed() && !s.record().ignored()
}

func (s *scaleTarget) stopping() int32 {
	if s.replicas > 0 {
		return 0
	}
	return s.ready
}

func (s *scaleTarget) stranded() error {
	r := s.record()
	switch _, counted := r[ReplicasAnnotation]; {
	case s.replicas > 0, r.ignored():
		return nil
	case r.foreignTo(s.tenant()):
		return heldForAnother(r[HeldForAnnotation])
	case counted && !r.active():
		return fmt.Errorf("it is at zero, but no hold is recorded, so it stays there; scale it up, or remove the annotation %s", ReplicasAnnotation)
	default:
		return nil
	}
}

func heldForAnother(tenant string) error {
	return fmt.Errorf("it is held for another tenant, %.64q", tenant)
}

func (s *scaleTarget) scaleDown(ctx context.Context, since time.Time) error {
	plan, err := json.Marshal(newPlan(s.GroupVersionKind(), s.workload.Up))
	if err != nil {
		return err
	}
	r := s.record()
	c, recorded := claim(s.tenant(), since, string(plan)), r.isOf(s.tenant(), since)
	maps.Copy(c, r.completion())
	switch {
	case r.ignored():
		return s.annotate(ctx, r.removal())
	case s.held() && s.replicas > 0: // in a short run
		return s.scale(ctx, nil, 0, c)
	case s.held() && (!recorded || r.inShortRun() || r.completion() != nil || r[RestoreAnnotation] != string(plan)):
		return s.annotate(ctx, c)
	case s.replicas == 0:
		return nil // ours already, or someone else's to restore
	case recorded:
		// Someone scaled it up during this hold. The recorded count is still the one to restore.
		return s.scale(ctx, nil, 0, nil)
	case s.takesBriefRecord():
		return s.scaleDownBriefly(ctx, since)
	default:
		c[ReplicasAnnotation] = new(strconv.Itoa(int(s.replicas)))
		return s.scale(ctx, c, 0, nil)
	}
}

// ScaledUpError says that something has scaled a workload up during a hold.
type ScaledUpError struct {
	Replicas int32
	// Manager is the field manager that did, or empty if the object does not say.
	Manager string
}

func (e ScaledUpError) Error() string {
	who := "an unknown field manager"
	if e.Manager != "" {
		who = fmt.Sprintf("the field manager %q", e.Manager)
	}
	return fmt.Sprintf("%s scaled it up to %d during the hold, and it is scaled down again each time", who, e.Replicas)
}

// scaledUp returns an error if s, which has replicas, was scaled down by the hold that began at since.
func (s *scaleTarget) scaledUp(since time.Time) error {
	if r := s.record(); r.ignored() || s.held() || !r.isOf(s.tenant(), since) {
		return nil
	}
	return ScaledUpError{Replicas: s.replicas, Manager: s.replicasManager()}
}

func (s *scaleTarget) replicasManager() string {
	for _, e := range s.GetManagedFields() {
		var owned struct {
			Spec struct {
				Replicas *struct{} `json:"f:replicas"`
			} `json:"f:spec"`
		}
		if e.FieldsV1 == nil || e.Manager == fieldManager || json.Unmarshal(e.FieldsV1.GetRawBytes(), &owned) != nil {
			continue
		}
		if owned.Spec.Replicas != nil || e.Subresource == "scale" {
			return e.Manager
		}
	}
	return ""
}

// startShortRun scales to the recorded count, so that no program which takes the run
// for someone's own change can record another.
func (s *scaleTarget) startShortRun(ctx context.Context, now time.Time) error {
	replicas, _ := s.record().replicas() // restoring reports a bad count
	return s.scale(ctx, changes{ShortRunAnnotation: new(""), LastRunAnnotation: new(now.UTC().Format(time.RFC3339))}, replicas, nil)
}

func (s *scaleTarget) restore(ctx context.Context) error {
	replicas, err := s.record().replicas()
	if err != nil {
		s.workload.set.observer.Problem(s.String(), err)
	}
	return s.scale(ctx, nil, replicas, s.record().removal())
}

func (s *scaleTarget) cleanUp(ctx context.Context) error {
	if r := s.record(); r.ignored() || s.replicas > 0 && !r.foreignTo(s.tenant()) {
		return s.annotate(ctx, r.removal())
	}
	return nil
}

// scale changes the count and the record, in one write where the kind allows. Otherwise
// the record says what is about to happen before it does, and is cleared only after.
func (s *scaleTarget) scale(ctx context.Context, before changes, replicas int32, after changes) error {
	write := func(c changes, subresource ...string) error {
		if err := s.write(ctx, c.patch().set(replicas, "spec", "replicas"), subresource...); err != nil {
			return err
		}
		s.workload.set.observer.Scaled(s.String(), s.replicas, replicas)
		s.replicas = replicas
		return nil
	}

	both := changes{}
	maps.Copy(both, before)
	maps.Copy(both, after)
	switch {
	case s.replicas == replicas:
		return s.annotate(ctx, both)
	case s.builtIn():
		return write(both)
	}
	if err := s.annotate(ctx, before); err != nil {
		return err
	}
	if err := write(nil, "scale"); err != nil {
		return err
	}
	return s.annotate(ctx, after)
}

func (s *scaleTarget) annotate(ctx context.Context, c changes) error {
	if len(c) == 0 {
		return nil
	}
	return s.write(ctx, c.patch())
}
