package dependent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/pager"
)

// findAtOnce bounds the kinds that are searched, and the objects that are read,
// at one time.
const findAtOnce = 8

// Found is the result of [Host.Find].
type Found struct {
	// Records are sorted by tenant, and then in the order of restoring.
	Records []Record
	// Misses are what kept the search from being complete, sorted by kind.
	Misses []Miss
}

// Miss is a kind of which not every record may have been found.
type Miss struct {
	// GroupKind has no Kind if the kinds of the group could not be listed.
	schema.GroupKind
	Err error
	// Denied means that the caller may not list the kind.
	Denied bool
}

// Covers reports whether objects of a kind may have been missed.
func (m Miss) Covers(kind schema.GroupKind) bool {
	return m.Group == kind.Group && (m.Kind == "" || strings.EqualFold(m.Kind, kind.Kind))
}

// Of returns the records of one tenant, in the order of restoring. One that names
// no tenant, which dependency-watchdog wrote, is that of every tenant in its
// namespace.
func (f Found) Of(tenant types.NamespacedName) []Record {
	records := slices.DeleteFunc(slices.Clone(f.Records), func(r Record) bool {
		return r.Tenant.Namespace != tenant.Namespace || cmp.Or(r.Tenant.Name, tenant.Name) != tenant.Name
	})
	slices.SortFunc(records, restoringOrder)
	return records
}

func restoringOrder(a, b Record) int {
	return cmp.Or(cmp.Compare(a.Up.Level, b.Up.Level), cmp.Compare(a.String(), b.String()), cmp.Compare(a.HeldAs(), b.HeldAs()))
}

// Find returns the records of holds, on objects of any kind, for the tenants of
// a namespace, or of all if that is empty. It needs no config and writes nothing.
//
// It makes a request for each kind that the host serves, without a rate limit.
// The error is for a search that could not begin.
func (h *Host) Find(ctx context.Context, namespace string) (Found, error) {
	s := &search{host: h, namespace: namespace}
	s.lists.SetLimit(findAtOnce)
	s.reads.SetLimit(findAtOnce)

	groups, lists, err := h.discovery.ServerGroupsAndResourcesWithContext(ctx)
	unlisted, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return Found{}, fmt.Errorf("list the host's kinds: %w", err)
	}
	for version, err := range unlisted {
		s.fail(version.WithKind(""), fmt.Errorf("list the kinds of %s: %w", version, err))
	}
	for kind, r := range searchable(groups, lists) {
		s.lists.Go(func() error {
			s.kind(ctx, kind, r)
			return nil
		})
	}
	_ = s.lists.Wait() // failures are in s.found
	_ = s.reads.Wait()

	slices.SortFunc(s.found.Records, func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Tenant.String(), b.Tenant.String()), restoringOrder(a, b))
	})
	slices.SortFunc(s.found.Misses, func(a, b Miss) int { return cmp.Compare(a.String(), b.String()) })
	return s.found, ctx.Err()
}

// searchable returns each kind that a hold could have written to, in its most
// preferred version.
func searchable(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) map[schema.GroupVersionKind]resource {
	served := map[string][]metav1.APIResource{}
	for _, list := range lists {
		served[list.GroupVersion] = list.APIResources
	}
	kinds := map[schema.GroupVersionKind]resource{}
	for _, group := range groups {
		seen := map[string]bool{"events": true} // no dependent, and slow to search
		for _, v := range group.Versions {
			version, all := schema.GroupVersion{Group: group.Name, Version: v.Version}, served[v.GroupVersion]
			for _, r := range all {
				if !seen[r.Name] && !strings.Contains(r.Name, "/") && slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "patch") {
					seen[r.Name], kinds[version.WithKind(r.Kind)] = true, newResource(version, r, all)
				}
			}
		}
	}
	return kinds
}

// search is one run of [Host.Find].
type search struct {
	host         *Host
	namespace    string
	lists, reads errgroup.Group

	mu    sync.Mutex
	found Found
}

func (s *search) kind(ctx context.Context, kind schema.GroupVersionKind, r resource) {
	var err error
	if r.scalable {
		// dependency-watchdog's records have no label to select by.
		var selector string
		if kind.GroupKind() == (schema.GroupKind{Group: appsv1.GroupName, Kind: "ReplicaSet"}) {
			selector = "!" + appsv1.DefaultDeploymentUniqueLabelKey // these have copies of their Deployment's record
		}
		var records []Record
		listed := 0
		err = s.host.list(ctx, r, s.namespace, metav1.ListOptions{LabelSelector: selector}, func(m *metav1.PartialObjectMetadata) {
			listed++
			if record, ok := scalingRecord(kind, m); ok {
				records = append(records, record)
			}
		})
		err = cmp.Or(err, s.confirmAll(ctx, kind, records, listed))
	}

	selector := metav1.ListOptions{LabelSelector: strings.TrimSuffix(PausedLabel+"="+s.namespace, "=")}
	paused := func(m *metav1.PartialObjectMetadata) {
		stored, err := pauseRecordOf(m, kind.Kind)
		if err != nil {
			s.fail(kind, fmt.Errorf("%s/%s in %q: %w", kind.Kind, m.Name, m.Namespace, err))
		} else if stored != nil {
			s.confirm(ctx, stored.record(kind, m))
		}
	}
	if err == nil {
		// A paused object can be outside its tenant's namespace.
		err = s.host.list(ctx, r, metav1.NamespaceAll, selector, paused)
		if apierrors.IsForbidden(err) && r.namespaced && s.namespace != "" {
			err = s.host.list(ctx, r, s.namespace, selector, paused)
		}
	}

	switch {
	case apierrors.IsForbidden(err):
		s.miss(Miss{GroupKind: kind.GroupKind(), Err: fmt.Errorf("you may not list %s", r.GroupResource()), Denied: true})
	case err != nil && !apierrors.IsNotFound(err):
		s.fail(kind, fmt.Errorf("list %s: %w", r.GroupResource(), err))
	}
}

func (h *Host) list(ctx context.Context, r resource, namespace string, options metav1.ListOptions, each func(*metav1.PartialObjectMetadata)) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return withLimits(ctx, limits{timeout: DefaultTimeout}, func(ctx context.Context) (runtime.Object, error) {
			return h.names.Resource(r.GroupVersionResource).Namespace(namespace).List(ctx, o)
		})
	})
	return pages.EachListItem(ctx, options, func(o runtime.Object) error {
		if m, ok := o.(*metav1.PartialObjectMetadata); ok {
			each(m)
		}
		return nil
	})
}

// confirm reads the object, since its metadata does not say whether it is still
// scaled down.
func (s *search) confirm(ctx context.Context, r Record) {
	s.reads.Go(func() error {
		set := &Set{host: s.host, tenant: r.Tenant}
		targets, err := newWorkload(set, r.dependent()).read(ctx, limits{timeout: DefaultTimeout})
		if err != nil {
			if !errors.Is(err, errAbsent) {
				s.fail(r.Kind, fmt.Errorf("read %s in %q: %w", r, r.Namespace, err))
			}
			return nil
		}
		r.Held = targets[0].held()
		s.add(r)
		return nil
	})
}

func (s *search) add(r Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found.Records = append(s.found.Records, r)
}

func (s *search) fail(kind schema.GroupVersionKind, err error) {
	s.miss(Miss{GroupKind: kind.GroupKind(), Err: err})
}

func (s *search) miss(m Miss) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found.Misses = append(s.found.Misses, m)
}
