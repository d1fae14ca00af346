package cluster

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
)

// DefaultRecommender is the recommender of a VPA that names none.
const DefaultRecommender = "default"

// ResetAnnotation on a VPA is a time in RFC 3339. All that was learned before it is forgotten.
const ResetAnnotation = "holdfast.dev/reset-at"

var vpaResource = vpav1.SchemeGroupVersion.WithResource("verticalpodautoscalers")

// A VPA is a trimmed VerticalPodAutoscaler. It must not be changed.
type VPA struct {
	metav1.ObjectMeta
	Target   Ref
	Policies []vpav1.ContainerResourcePolicy
	Status   advice.Status
	// Mode is empty for the default, which evicts.
	Mode vpav1.UpdateMode
	// ResetAt is from the ResetAnnotation. It is zero if there is none, or if that has a ResetProblem.
	ResetAt      time.Time
	ResetProblem error

	recommenders []string
}

func trimVPA(full *vpav1.VerticalPodAutoscaler) *VPA {
	vpa := &VPA{ObjectMeta: minimalMeta(full), Status: advice.Read(full.Status)}
	if text, ok := full.Annotations[ResetAnnotation]; ok {
		at, err := time.Parse(time.RFC3339, strings.TrimSpace(text))
		if vpa.ResetAt = at.Truncate(time.Second); err != nil { // A checkpoint has whole seconds.
			vpa.ResetProblem = fmt.Errorf("the annotation %s must be a time such as 2030-01-31T08:00:00Z, not %.40q", ResetAnnotation, text)
		}
	}
	if policy := full.Spec.UpdatePolicy; policy != nil && policy.UpdateMode != nil {
		vpa.Mode = *policy.UpdateMode
	}
	vpa.UID, vpa.Generation, vpa.DeletionTimestamp = full.UID, full.Generation, full.DeletionTimestamp
	maps.DeleteFunc(full.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, advice.AnnotationPrefix) })
	if len(full.Annotations) > 0 {
		vpa.Annotations = full.Annotations
	}
	if ref := full.Spec.TargetRef; ref != nil {
		vpa.Target = newRef(ref.APIVersion, ref.Kind, ref.Name)
	}
	if full.Spec.ResourcePolicy != nil {
		vpa.Policies = full.Spec.ResourcePolicy.ContainerPolicies
	}
	for _, r := range full.Spec.Recommenders {
		if r != nil {
			vpa.recommenders = append(vpa.recommenders, r.Name)
		}
	}
	return vpa
}

func (v *VPA) names(recommender string) bool {
	return slices.Contains(v.recommenders, recommender) || len(v.recommenders) == 0 && recommender == DefaultRecommender
}

// AsOwner returns the reference by which the VPA owns an object.
func (v *VPA) AsOwner() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: vpav1.SchemeGroupVersion.String(), Kind: "VerticalPodAutoscaler", Name: v.Name, UID: v.UID}
}

// WriteStatus replaces the status, and returns the new resource version. It fails
// with a conflict if vpa is out of date.
func (c *Client) WriteStatus(ctx context.Context, vpa *VPA, status advice.Status) (string, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	// A patch, since that is what the stock recommender's role allows.
	request := c.Request(http.MethodPatch, vpaResource, vpa.Namespace).Name(vpa.Name).SubResource("status")
	written, err := Send[metav1.PartialObjectMetadata](ctx, request, string(types.JSONPatchType), []operation{
		{"replace", "/metadata/resourceVersion", vpa.ResourceVersion},
		{"add", "/status", status.API()},
	})
	return written.ResourceVersion, err
}

// CountsFrom returns the time before which nothing counts. A reset that is still to come has no effect yet.
func (v *VPA) CountsFrom(now time.Time) time.Time {
	if v.ResetAt.After(now) {
		return time.Time{}
	}
	return v.ResetAt
}
