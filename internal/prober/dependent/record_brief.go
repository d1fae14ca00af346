package dependent

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func briefClaim(tenant string, since time.Time, replicas int32) changes {
	return changes{BriefLabel: new(fmt.Sprintf("%d.%d", replicas, since.Unix())), BriefTenantLabel: &tenant}
}

// recordOf reads a brief record as the annotations that it stands for, and keeps its labels among them.
func recordOf(o metav1.Object) record {
	labels := o.GetLabels()
	text, brief := labels[BriefLabel]
	if !brief {
		return o.GetAnnotations()
	}
	r := record{BriefLabel: text, BriefTenantLabel: labels[BriefTenantLabel]}
	if maps.Copy(r, o.GetAnnotations()); r.active() {
		return r
	}
	replicas, since, _ := strings.Cut(text, ".")
	r[hold.ActiveAnnotation], r[ReplicasAnnotation], r[HeldForAnnotation] = "", replicas, labels[BriefTenantLabel]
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
