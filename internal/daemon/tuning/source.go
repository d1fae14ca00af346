package tuning

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
)

const (
	requestTimeout = 10 * time.Second
	// retryInterval is the least time between two attempts to read.
	retryInterval = 500 * time.Millisecond
	// A refusal is asked about less and less often, since it may be for good.
	longestRetryInterval = 30 * time.Second
	// An API server that is starting refuses for a moment. So a refusal takes a
	// setting away only once the interval has grown to this.
	settledRefusal = 8 * time.Second
)

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// A source is the ControllerReconciler of one name.
//
// An informer would not do. It keeps its last object when the kind or the permission for
// it has gone, complains of that for ever, and takes up to a minute to find a
// restarted API server.
type source struct {
	name        string
	client      rest.Interface
	definitions metadata.ResourceInterface
}

func newSource(name string, config *rest.Config) (*source, error) {
	names, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath, config.ContentConfig = "/apis", rest.ContentConfig{
		GroupVersion:         &v1alpha1.GroupVersion,
		NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	client, err := rest.RESTClientFor(config)
	return &source{name: name, client: client, definitions: names.Resource(definitions)}, err
}

// follow sends each state of the object, and nil whenever the flags are to apply.
// While the API server is away it sends nothing.
func (s *source) follow(ctx context.Context, objects chan<- *v1alpha1.ControllerReconciler) {
	send := func(object *v1alpha1.ControllerReconciler) {
		select {
		case objects <- object:
		case <-ctx.Done():
		}
	}
	log := klog.FromContext(ctx)
	for interval := retryInterval; ; {
		began := time.Now()
		switch err := s.watch(ctx, send); {
		case apierrors.IsNotFound(err) && s.awaitDefinition(ctx, send):
			interval = retryInterval
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
			if interval == settledRefusal {
				log.Info("Running on flags: the ControllerReconciler cannot be read", "cause", err.Error())
				send(nil)
			}
			interval = min(2*interval, longestRetryInterval)
		default:
			log.V(4).Info("Reading the ControllerReconciler again", "err", err)
			interval = 2 * retryInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval - time.Since(began)):
		}
	}
}

// watch returns when the API server ends the watch.
func (s *source) watch(ctx context.Context, send func(*v1alpha1.ControllerReconciler)) error {
	// With this selector, a permission for the one name is enough.
	request := func() *rest.Request {
		return s.client.Get().Resource(v1alpha1.Resource.Resource).Param("fieldSelector", named(s.name))
	}
	var list v1alpha1.ControllerReconcilerList
	if err := request().Timeout(requestTimeout).Do(ctx).Into(&list); err != nil {
		return err
	}
	if len(list.Items) > 0 {
		send(&list.Items[0])
	} else {
		send(nil)
	}

	changes, err := request().Param("watch", "true").Param("resourceVersion", list.ResourceVersion).Watch(ctx)
	if err != nil {
		return err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		switch object, ok := change.Object.(*v1alpha1.ControllerReconciler); {
		case !ok:
			return apierrors.FromObject(change.Object)
		case change.Type == watch.Deleted:
			send(nil)
		default:
			send(object)
		}
	}
	return nil
}

// awaitDefinition waits for the CRD on a watch, so that a cluster without it gets
// no requests. It returns false at once if the CRD is there, or cannot be watched.
func (s *source) awaitDefinition(ctx context.Context, send func(*v1alpha1.ControllerReconciler)) bool {
	opts := metav1.ListOptions{FieldSelector: named(v1alpha1.Resource.GroupResource().String())}
	listing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := s.definitions.List(listing, opts)
	if err != nil || len(list.Items) > 0 {
		return false
	}
	opts.ResourceVersion = list.ResourceVersion
	changes, err := s.definitions.Watch(ctx, opts)
	if err != nil {
		return false
	}
	defer changes.Stop()
	klog.FromContext(ctx).V(1).Info("Running on flags until the ControllerReconciler CRD is installed")
	send(nil)
	<-changes.ResultChan()
	return true
}

func named(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }
