package dependent

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"
)

// In a list, a Deployment costs the host about a tenth of what a request of its own does.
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
		annotated.SetAnnotations(d.Annotations)
		w := newWorkload(&Set{host: s.host, tenant: r.Tenant}, r.dependent())
		r.Held = (&scaleTarget{object: object{Unstructured: annotated, workload: w}, replicas: ptr.Deref(d.Spec.Replicas, 1)}).held()
		s.add(r)
		return nil
	})
}

// listDeployments asks for protobuf, which the dynamic client cannot, and which is several times cheaper.
func (s *search) listDeployments(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	body, err := s.host.discovery.RESTClient().Get().AbsPath("/apis/apps/v1").NamespaceIfScoped(s.namespace, s.namespace != "").Resource("deployments").
		Param("limit", fmt.Sprint(options.Limit)).Param("continue", options.Continue).Timeout(DefaultTimeout).
		SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	list := &appsv1.DeploymentList{}
	return list, runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, list)
}
