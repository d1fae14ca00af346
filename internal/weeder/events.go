package weeder

import (
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// startEvents returns a recorder that writes in the background until ctx ends.
func startEvents(ctx context.Context, core corev1client.CoreV1Interface, lease types.NamespacedName) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(sink{&corev1client.EventSinkImpl{Interface: core.Events("")}, lease})
	instance, _ := os.Hostname() // an Event does without
	return broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: "holdfast-weeder", Host: instance})
}

// sink puts an Event on the Lease if its namespace refuses it. Gardener grants
// Events in the weeder's own namespace only.
type sink struct {
	record.EventSink
	lease types.NamespacedName
}

func (s sink) Create(event *corev1.Event) (*corev1.Event, error) {
	created, err := s.EventSink.Create(event)
	if !apierrors.IsForbidden(err) {
		return created, err
	}
	moved := event.DeepCopy()
	moved.Namespace = s.lease.Namespace
	moved.InvolvedObject = corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: s.lease.Namespace, Name: s.lease.Name}
	return s.EventSink.Create(moved)
}

// Patch is how the recorder counts a repeat, which takes a right that the weeder
// does without. On this answer it creates the Event, or finds that it exists.
func (sink) Patch(event *corev1.Event, _ []byte) (*corev1.Event, error) {
	return nil, apierrors.NewNotFound(corev1.Resource("events"), event.Name)
}
