package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const (
	scaleWorkers = 8
	scaleTimeout = 10 * time.Second
	// A selector all but never changes, so it is read again only after scaleLifetime.
	scaleLifetime = 10 * time.Minute
	scaleRetry    = 10 * time.Second
)

// scales reads the selectors of custom workloads from their scale subresource.
type scales struct {
	client  *Client
	changed func(namespacedRef)
	lookups *worker.Queue[namespacedRef]

	mu        sync.Mutex
	known     map[namespacedRef]scale
	resources map[schema.GroupKind]schema.GroupVersionResource
}

type scale struct {
	selector labels.Selector
	err      error
	due      time.Time
}

// invalidTargetError says that the API server answered, and that the target cannot be used.
type invalidTargetError string

func (e invalidTargetError) Error() string { return string(e) }

func newScales(client *Client, changed func(namespacedRef)) *scales {
	s := &scales{client: client, changed: changed, known: map[namespacedRef]scale{}, resources: map[schema.GroupKind]schema.GroupVersionResource{}}
	s.lookups = NewQueue(scaleWorkers, s.lookUp)
	return s
}

func (s *scales) run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { s.lookups.Run(ctx) })
	wait.UntilWithContext(ctx, func(context.Context) {
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.DeleteFunc(s.known, func(_ namespacedRef, unused scale) bool { return time.Since(unused.due) > 24*time.Hour })
	}, time.Hour)
}

// selector answers from memory, and has what is missing or old looked up.
func (s *scales) selector(target namespacedRef) (labels.Selector, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, ok := s.known[target]
	if !ok {
		known.err = ErrLookingUp
	}
	if now := time.Now(); now.After(known.due) {
		known.due = now.Add(scaleLifetime)
		s.known[target] = known
		s.lookups.Add(target)
	}
	return known.selector, known.err
}

// lookUp never fails: the next pass asks again.
func (s *scales) lookUp(ctx context.Context, target namespacedRef) error {
	selector, err := s.read(ctx, target)
	next := scale{selector: selector, err: err, due: time.Now().Add(scaleLifetime)}
	if err != nil {
		next.due = time.Now().Add(scaleRetry)
	}

	s.mu.Lock()
	if _, answered := err.(invalidTargetError); err != nil && !answered { //nolint:errorlint // It is never wrapped.
		klog.FromContext(ctx).Error(err, "Cannot read a scale", "namespace", target.namespace, "target", target.String())
		// The error's own text may change with each try, and the status would with it.
		next.err = fmt.Errorf("cannot read the scale of %s: %s", target.Ref, cmp.Or(apierrors.ReasonForError(err), "no answer"))
		if last := s.known[target].selector; last != nil {
			next.selector, next.err = last, nil
		}
	}
	s.known[target] = next
	s.mu.Unlock()
	s.changed(target)
	return nil
}

func (s *scales) read(ctx context.Context, target namespacedRef) (labels.Selector, error) {
	ctx, cancel := context.WithTimeout(ctx, scaleTimeout)
	defer cancel()
	kind := schema.GroupKind{Group: target.Group, Kind: target.Kind}
	resource, err := s.resource(ctx, kind)
	if err != nil {
		return nil, err
	}
	request := s.client.Request(http.MethodGet, resource, target.namespace).Name(target.Name).SubResource("scale")
	answer, err := Fetch[autoscalingv1.Scale](ctx, request)
	if apierrors.IsNotFound(err) {
		s.mu.Lock()
		delete(s.resources, kind) // It may be the version that is gone.
		s.mu.Unlock()
		return nil, invalidTargetError(target.String() + " does not exist")
	} else if err != nil {
		return nil, err
	}
	selector, err := labels.Parse(answer.Status.Selector)
	if err != nil || selector.Empty() {
		return nil, invalidTargetError("the scale of " + target.String() + " has no valid status.selector")
	}
	return selector, nil
}

// resource asks only the kind's own group, so a broken API elsewhere does no harm.
func (s *scales) resource(ctx context.Context, kind schema.GroupKind) (schema.GroupVersionResource, error) {
	s.mu.Lock()
	resource, ok := s.resources[kind]
	s.mu.Unlock()
	if ok {
		return resource, nil
	}

	unscalable := invalidTargetError("the cluster has no kind " + kind.String() + " with a scale subresource")
	if len(validation.IsDNS1123Subdomain(kind.Group)) > 0 {
		return resource, unscalable
	}
	group, err := Fetch[metav1.APIGroup](ctx, s.client.rest.Get().AbsPath("/apis", kind.Group))
	if err != nil && !apierrors.IsNotFound(err) {
		return resource, err
	}
	for _, version := range group.Versions {
		served, err := Fetch[metav1.APIResourceList](ctx, s.client.rest.Get().AbsPath("/apis", kind.Group, version.Version))
		if err != nil {
			return resource, err
		}
		for _, r := range served.APIResources {
			isScale := func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/scale" }
			if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") && slices.ContainsFunc(served.APIResources, isScale) {
				resource = schema.GroupVersionResource{Group: kind.Group, Version: version.Version, Resource: r.Name}
				s.mu.Lock()
				s.resources[kind] = resource
				s.mu.Unlock()
				return resource, nil
			}
		}
	}
	return resource, unscalable
}
