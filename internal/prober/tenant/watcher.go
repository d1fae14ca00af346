package tenant

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// discoveryInterval is how often the host is asked again for a source that it did not serve.
const discoveryInterval = 30 * time.Second

// An Update is all the tenants of one namespace.
type Update struct {
	Namespace string
	Tenants   []Tenant
	// Initial means that they come from a first list, and did not just appear or wake up.
	Initial bool
}

// A Watcher follows the tenants of a host cluster, from every source that it serves.
type Watcher struct {
	sources    []source
	secretName string
	allowed    Namespaces
	ready      atomic.Bool

	mu      sync.Mutex // serializes the calls of publish
	publish func(Update)
	synced  []sourceCache
}

// NewWatcher returns a Watcher of the allowed namespaces of the host. secretName
// is the name of the kubeconfig Secret in the namespace of each Gardener tenant.
func NewWatcher(host *rest.Config, secretName string, allowed Namespaces) (*Watcher, error) {
	sources, err := newSources(host)
	return &Watcher{sources: sources, secretName: secretName, allowed: allowed}, err
}

// Ready reports whether the tenants that exist have been published.
func (w *Watcher) Ready() bool { return w.ready.Load() }

// Run calls publish for each namespace whose tenants may have changed, one call
// at a time, until ctx ends. publish must not block.
func (w *Watcher) Run(ctx context.Context, publish func(Update)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	w.publish = publish
	unserved := slices.Clone(w.sources)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var started []sourceCache
		unserved = slices.DeleteFunc(unserved, func(s source) bool {
			served := pollServed(ctx, s)
			if served {
				c := s.watch(w.allowed, w.secretName, w.changed)
				started = append(started, c)
				wg.Go(func() { c.run(ctx) })
			}
			return served
		})
		// All at once, or a Secret in a Shoot's namespace would be a tenant for a moment.
		unsynced := slices.ContainsFunc(started, func(c sourceCache) bool { return !c.waitForSync(ctx) })
		if len(started) > 0 && !unsynced && ctx.Err() == nil {
			w.add(started)
		}
	}, discoveryInterval)
}

// pollServed asks until the host answers.
func pollServed(ctx context.Context, s source) (served bool) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		attempt, cancel := context.WithTimeout(ctx, discoveryInterval)
		defer cancel()
		var err error
		if served, err = s.served(attempt); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot tell whether the host runs "+s.String())
			return false, nil
		}
		return true, nil
	})
	return served
}

// add begins to use caches that have synced, and publishes every namespace.
func (w *Watcher) add(caches []sourceCache) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.synced = append(w.synced, caches...)
	w.ready.Store(true)
	namespaces := sets.New[string]()
	for _, c := range w.synced {
		namespaces.Insert(c.namespaces()...)
	}
	for namespace := range namespaces {
		w.publish(Update{Namespace: namespace, Tenants: w.tenants(namespace), Initial: true})
	}
}

func (w *Watcher) changed(namespace string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.Ready() {
		w.publish(Update{Namespace: namespace, Tenants: w.tenants(namespace)})
	}
}

func (w *Watcher) tenants(namespace string) (found []Tenant) {
	if !w.allowed.Has(namespace) {
		return nil
	}
	for _, c := range w.synced {
		found = append(found, c.tenants(namespace)...)
	}
	return resolveConflicts(found)
}

// await waits for either channel, of which one may be nil. It returns false if ctx ends first.
func await(ctx context.Context, a, b <-chan struct{}) bool {
	select {
	case <-a:
	case <-b:
	case <-ctx.Done():
		return false
	}
	return true
}
