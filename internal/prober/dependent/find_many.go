package dependent

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"
)

// A list also brings the Deployments that have no record, so it pays only if a tenth have one.
const (
	listFromRecords = 20
	listFromShare   = 10
)

var deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")

// confirmAll reads the objects of some records, of listed in all. When many tenants are
// held, one list takes the place of thousands of requests.
func (s *search) confirmAll(ctx context.Context, kind schema.GroupVersionKind, records []Record, listed int) error {
	if kind != deploymentKind || len(records) < listFromRecords || len(records)*listFromShare < listed {
		for _, r := range records {
			s.confirm(ctx, r)
		}
		return nil
	}
	return pager.New(s.listDeployments).EachListItem(ctx, metav1.ListOptions{}, func(o runtime.Object) error {
		d := o.(*appsv1.Deployment)
		r, ok := scalingRecord(kind, &metav1.PartialObjectMetadata{ObjectMeta: d.ObjectMeta})
		if !ok {
			return nil
		}
		annotated := &unstructured.Unstructured{}
		annotated.SetAnnotations(recordOf(d))
		w := newWorkload(&Set{host: s.host, tenant: r.Tenant}, r.dependent())
		r.Held = (&scaleTarget{object: object{Unstructured: annotated, workload: w}, replicas: ptr.Deref(d.Spec.Replicas, 1)}).held()
		s.add(r)
		return nil
	})
}

// listDeployments uses the typed client for its protobuf, which is several times cheaper than JSON.
func (s *search) listDeployments(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	return withLimits(ctx, limits{timeout: DefaultTimeout}, func(ctx context.Context) (runtime.Object, error) {
		return s.host.apps.Deployments(s.namespace).List(ctx, options)
	})
}
