package dependent

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// The labels of a brief record, which a controller manager's Deployment has until a surge is over.
//
// The host copies new annotations to the ReplicaSet, conflicts with that write of its own, and
// comes back to scale it down only after every other Deployment that waits. Labels are not copied.
const (
	// BriefLabel is the count to restore and the start of the hold in Unix time, with a dot between.
	BriefLabel = "holdfast.dev/scaled-down"
	// BriefTenantLabel is as [HeldForAnnotation].
	BriefTenantLabel = "holdfast.dev/scaled-down-for"
)

// briefRecord is one that this process has written.
type briefRecord struct {
	uid    types.UID
	labels map[string]string
}

// takesBriefRecord reports whether a first scale-down is to be recorded so.
func (s *scaleTarget) takesBriefRecord() bool {
	return s.builtIn() && s.GetKind() == "Deployment" && s.workload.isManager() && !s.record().active() &&
		len(validation.IsValidLabelValue(s.tenant())) == 0 && s.workload.set.host.surge.underWay()
}

func (s *scaleTarget) scaleDownBriefly(ctx context.Context, since time.Time) error {
	text, tenant := fmt.Sprintf("%d.%d", s.replicas, since.Unix()), s.tenant()
	s.workload.brief = &briefRecord{s.GetUID(), map[string]string{BriefLabel: text, BriefTenantLabel: tenant}}
	return s.scale(ctx, changes{BriefLabel: &text, BriefTenantLabel: &tenant}, 0, nil)
}

// recallBriefRecord makes up for an operator, such as Gardener, that replaces all labels and keeps the count.
func (s *scaleTarget) recallBriefRecord() {
	_, completed := s.GetAnnotations()[hold.ActiveAnnotation]
	switch b := s.workload.brief; {
	case b == nil || b.uid != s.GetUID():
	case s.replicas > 0 || completed:
		s.workload.brief = nil
	default:
		s.SetLabels(labels.Merge(s.GetLabels(), b.labels))
	}
}

// recordOf reads a brief record as the annotations that it stands for, and keeps its labels among them.
func recordOf(o metav1.Object) record {
	text, brief := o.GetLabels()[BriefLabel]
	if !brief {
		return o.GetAnnotations()
	}
	r := record{BriefLabel: text, BriefTenantLabel: o.GetLabels()[BriefTenantLabel]}
	if maps.Copy(r, o.GetAnnotations()); r.active() {
		return r
	}
	replicas, since, _ := strings.Cut(text, ".")
	r[hold.ActiveAnnotation], r[ReplicasAnnotation], r[HeldForAnnotation] = "", replicas, r[BriefTenantLabel]
	if seconds, err := strconv.ParseInt(since, 10, 64); err == nil {
		r[hold.SinceAnnotation] = time.Unix(seconds, 0).UTC().Format(time.RFC3339)
	}
	return r
}

// completion is what a claim needs besides, to replace a brief record.
func (r record) completion() changes {
	if _, brief := r[BriefLabel]; !brief {
		return nil
	}
	return changes{ReplicasAnnotation: new(r[ReplicasAnnotation]), BriefLabel: nil, BriefTenantLabel: nil}
}
