package tuning

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
)

const (
	// recheckInterval is how soon a status is looked at again, if it has errors or
	// could not be written.
	recheckInterval = time.Second
	// shutdownTimeout is what a replica that is stopping spends on its status.
	shutdownTimeout = time.Second
)

// A statusWriter writes the status. Nothing waits for it.
type statusWriter struct {
	client        rest.Interface
	statusBuilder *statusBuilder
	// refused is the generation whose status was forbidden, at refusedAt.
	refused   int64
	refusedAt time.Time
}

func newStatusWriter(client rest.Interface, replica string) *statusWriter {
	return &statusWriter{client: client, statusBuilder: newStatusBuilder(replica)}
}

func (w *statusWriter) run(ctx context.Context, results <-chan result) {
	var (
		latest  result
		recheck <-chan time.Time
	)
	for {
		select {
		case <-ctx.Done():
			if latest.failure != nil {
				latest.failure = nil
				stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
				w.report(stopping, latest)
				cancel()
			}
			return
		case latest = <-results:
		case <-recheck:
		}
		if recheck = nil; latest.object != nil && !w.report(ctx, latest) {
			recheck = time.After(recheckInterval)
		}
	}
}

// report returns true if only a change of the object can make the status wrong.
func (w *statusWriter) report(ctx context.Context, o result) (settled bool) {
	status := w.statusBuilder.status(o, time.Now())
	if equality.Semantic.DeepEqual(status, o.object.Status) {
		return status.Healthy
	}
	if w.refused == o.object.Generation && time.Since(w.refusedAt) < longestRetryInterval {
		return false
	}

	switch err := w.write(ctx, o.object, status); {
	case err == nil:
		w.refused = 0
		return status.Healthy
	case apierrors.IsForbidden(err):
		if w.refused == 0 {
			klog.FromContext(ctx).Info("Tuning applies, but its status cannot be written", "cause", err.Error())
		}
		w.refused, w.refusedAt = o.object.Generation, time.Now()
	default: // After a conflict, the watch brings the newer object.
		klog.FromContext(ctx).V(2).Info("Cannot write the status yet", "err", err)
	}
	return false
}

// write fails with a conflict if another replica has written since object was read.
func (w *statusWriter) write(ctx context.Context, object *v1alpha1.ControllerReconciler, status v1alpha1.ControllerReconcilerStatus) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Status struct {
			v1alpha1.ControllerReconcilerStatus
			Errors []string `json:"errors"` // It takes a null to remove them.
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion = object.ResourceVersion
	patch.Status.ControllerReconcilerStatus, patch.Status.Errors = status, status.Errors
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return w.client.Patch(types.MergePatchType).Resource(v1alpha1.Resource.Resource).Name(object.Name).SubResource("status").
		Body(body).Timeout(requestTimeout).Do(ctx).Error()
}
