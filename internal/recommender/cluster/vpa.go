package cluster

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	recordutil "k8s.io/client-go/tools/record/util"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
)

// DefaultRecommender is whose a VPA is if it names none.
const DefaultRecommender = "default"

const (
	vpaKind         = "VerticalPodAutoscaler"
	maxEventMessage = 1000
)

var vpaResource = vpav1.SchemeGroupVersion.WithResource("verticalpodautoscalers")

// A VPA is a trimmed VerticalPodAutoscaler. It must not be changed.
type VPA struct {
	metav1.ObjectMeta
	Target   Ref
	Policies []vpav1.ContainerResourcePolicy
	Status   advice.Status

	recommenders []string
}

func trimVPA(full *vpav1.VerticalPodAutoscaler) *VPA {
	vpa := &VPA{ObjectMeta: identity(full), Status: advice.Read(full.Status)}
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
	return metav1.OwnerReference{APIVersion: vpav1.SchemeGroupVersion.String(), Kind: vpaKind, Name: v.Name, UID: v.UID}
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

// Warn records an Event about a VPA.
func (c *Client) Warn(ctx context.Context, vpa *VPA, reason, message string, now time.Time) error {
	owner := vpa.AsOwner()
	request := c.Request(http.MethodPost, corev1.SchemeGroupVersion.WithResource("events"), vpa.Namespace)
	_, err := Send[struct{}](ctx, request, runtime.ContentTypeJSON, corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: recordutil.GenerateEventName(vpa.Name, now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: vpa.Namespace, Name: vpa.Name, UID: vpa.UID},
		Type:           corev1.EventTypeWarning,
		Reason:         reason,
		Message:        message[:min(len(message), maxEventMessage)],
		Source:         corev1.EventSource{Component: "holdfast-recommender"},
		FirstTimestamp: metav1.NewTime(now),
		LastTimestamp:  metav1.NewTime(now),
		Count:          1,
	})
	return err
}
