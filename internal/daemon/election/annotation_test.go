package election

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"sigs.k8s.io/yaml"
)

func TestRead(t *testing.T) {
	renewed := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	const by = `{holdfast.dev/notice: text, holdfast.dev/notice-for: 12s, holdfast.dev/notice-by: `
	for name, c := range map[string]struct {
		annotations, holder string
		age                 time.Duration
		want                Annotation
	}{
		"alive":                {by + `a}`, "a", 12 * time.Second, Annotation{Text: "text", Current: true, Holder: "a"}},
		"dead, with the Lease": {by + `a}`, "a", 13 * time.Second, Annotation{Text: "text", Holder: "a"}},
		"dead":                 {by + `a}`, "a", time.Hour, Annotation{Text: "text"}},
		"taken over":           {by + `a}`, "b", 0, Annotation{Text: "text", Holder: "b", Foreign: true}},
		"freed by another":     {by + `a}`, "", 0, Annotation{Text: "text"}},
		"unopposed":            {by + `""}`, "", 0, Annotation{Text: "text", Current: true}},
		"never written":        {`{}`, "b", 0, Annotation{Holder: "b", Foreign: true}},
		"resigned":             {`{}`, "", 0, Annotation{}},
	} {
		var lease coordinationv1.Lease
		// The holder's own clock is a year ahead.
		err := yaml.Unmarshal([]byte(`{metadata: {annotations: `+c.annotations+`,
  managedFields: [{time: "2030-01-01T00:00:00Z", fieldsV1: {"f:spec": {"f:renewTime": {}}}}]},
  spec: {holderIdentity: "`+c.holder+`", leaseDurationSeconds: 60, renewTime: "2031-01-01T00:00:00.000000Z"}}`), &lease)
		if err != nil {
			t.Fatal(err)
		}
		got := ReadAnnotation(&lease, renewed.Add(c.age))
		if c.want.RenewedAt = got.RenewedAt; got != c.want || !got.RenewedAt.Equal(renewed) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

// picky answers each write that has an annotation with an error.
type picky struct {
	coordinationv1client.LeaseInterface
	err error
}

func (p picky) Update(_ context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	if len(lease.Annotations) > 0 {
		return nil, p.err
	}
	return lease, nil
}

func TestARenewalThatTheAnnotationMayHaveFailedIsRetriedWithout(t *testing.T) {
	conflict := apierrors.NewConflict(coordinationv1.Resource("leases"), "l", errors.New("changed"))
	for refusal, bare := range map[error]bool{
		apierrors.NewBadRequest("no annotations"): true, context.DeadlineExceeded: true, conflict: false, syscall.ECONNREFUSED: false,
	} {
		seat := &Elector{leases: &leaseClient{cfg: Config{RenewDeadline: time.Hour}}}
		seat.SetAnnotation("new")
		leases := annotatingLeases{picky{err: refusal}, seat.leases}
		lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("a")}}
		annotate(lease, "old", time.Hour)

		_, first := leases.Update(t.Context(), lease, metav1.UpdateOptions{})
		_, second := leases.Update(t.Context(), lease, metav1.UpdateOptions{})
		if first == nil || (second == nil) != bare {
			t.Errorf("after %v, the next renewal gave %v", first, second)
		}
	}
}
