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
	// reviewInterval is how soon a status is looked at again, if it has errors or
	// could not be written.
	reviewInterval = time.Second
	// withdrawTimeout is what a replica that is stopping spends on its status.
	withdrawTimeout = time.Second
)

// A reporter writes the status. Nothing waits for it.
type reporter struct {
	client rest.Interface
	ledger *ledger
	// refused is the generation whose status was forbidden, at refusedAt.
	refused   int64
	refusedAt time.Time
}

func newReporter(client rest.Interface, replica string) *reporter {
	return &reporter{client: client, ledger: newLedger(replica)}
}

func (r *reporter) run(ctx context.Context, outcomes <-chan outcome) {
	var (
		latest outcome
		review <-chan time.Time
	)
	for {
		select {
		case <-ctx.Done():
			if latest.failure != nil {
				latest.failure = nil
				withdrawing, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
				r.report(withdrawing, latest)
				cancel()
			}
			return
		case latest = <-outcomes:
		case <-review:
		}
		if review = nil; latest.object != nil && !r.report(ctx, latest) {
			review = time.After(reviewInterval)
		}
	}
}

// report returns true if only a change of the object can make the status wrong.
func (r *reporter) report(ctx context.Context, o outcome) (settled bool) {
	status := r.ledger.status(o, time.Now())
	if equality.Semantic.DeepEqual(status, o.object.Status) {
		return status.Healthy
	}
	if r.refused == o.object.Generation && time.Since(r.refusedAt) < longestRetryInterval {
		return false
	}

	switch err := r.write(ctx, o.object, status); {
	case err == nil:
		r.refused = 0
		return status.Healthy
	case apierrors.IsForbidden(err):
		if r.refused == 0 {
			klog.FromContext(ctx).Info("Tuning applies, but its status cannot be written", "cause", err.Error())
		}
		r.refused, r.refusedAt = o.object.Generation, time.Now()
	default: // After a conflict, the watch brings the newer object.
		klog.FromContext(ctx).V(2).Info("Cannot write the status yet", "err", err)
	}
	return false
}

// write fails with a conflict if another replica has written since object was read.
func (r *reporter) write(ctx context.Context, object *v1alpha1.ControllerReconciler, status v1alpha1.ControllerReconcilerStatus) error {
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
	return r.client.Patch(types.MergePatchType).Resource(v1alpha1.Resource.Resource).Name(object.Name).SubResource("status").
		Body(body).Timeout(requestTimeout).Do(ctx).Error()
}
