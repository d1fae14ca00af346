package rollouts

import (
	"maps"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager/overlay"
)

type workload interface {
	metav1.Object
	runtime.Object
}

// rules say when and how one kind of workload waits.
type rules[T workload] interface {
	// mustWait returns nil if the controller may have the workload as it is. It
	// errs on the side of waiting wherever that leaves no trace.
	mustWait(T) *cause
	// stopped returns a copy for which the controller replaces or removes no pod
	// of its own accord.
	stopped(T) T
	// delayed reports whether a workload that must wait is known to have work left.
	// Only then is the user told.
	delayed(T) bool
}

// cause is why a workload waits, as its Event gives it.
type cause struct{ reason, message string }

// gate applies rules to what one controller reads.
type gate[T workload] struct {
	rules   rules[T]
	hold    Hold
	cached  cache.Store
	overlay *overlay.Overlay[T]
	events  record.EventRecorder
	gauge   prometheus.Gauge

	// announced has the workloads that have an Event about their present wait.
	announced map[types.UID]bool

	// mu makes one step of deciding and recording. Otherwise a wait could be recorded
	// after the last review of a hold, and never be ended.
	mu sync.Mutex
	// waiting has the keys of all that the controller may have seen stopped.
	waiting map[string]bool
}

// addGate returns the factory for the controller of the workloads in informer.
func addGate[T workload](r *Rollouts, kind string, informer cache.SharedIndexInformer, rules rules[T]) informers.SharedInformerFactory {
	g := &gate[T]{
		rules: rules, hold: r.hold, cached: r.watch(informer), events: r.events,
		gauge: r.metrics.waiting.WithLabelValues(kind), waiting: map[string]bool{},
	}
	g.overlay = overlay.New(g.show)
	r.gates = append(r.gates, g)
	return g.overlay.Informers(r.factory)
}

func (g *gate[T]) decide(w T) *cause {
	if !g.hold.AnyHeld() || w.GetDeletionTimestamp() != nil {
		return nil
	}
	return g.rules.mustWait(w)
}

func (g *gate[T]) show(cached T) T {
	if !g.hold.AnyHeld() {
		return cached
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.decide(cached) == nil {
		return cached
	}
	g.waiting[cache.MetaObjectToName(cached).String()] = true
	return g.rules.stopped(cached)
}

// review resends the workloads whose wait has ended, and reports those that wait. It
// also resends those whose wait has begun, which stops a Deployment's progress deadline.
func (g *gate[T]) review(announce bool) (anyWaits bool) {
	var all []any
	if g.forgetDeleted() > 0 || g.hold.AnyHeld() {
		all = g.cached.List()
	}
	delayed, announced := 0, map[types.UID]bool{}
	for _, item := range all {
		w := item.(T)
		cause, changed := g.update(w)
		if changed {
			g.overlay.Resend(w)
		}
		if cause == nil {
			continue
		}
		anyWaits = true
		announced[w.GetUID()] = g.announced[w.GetUID()]
		if !g.rules.delayed(w) {
			continue
		}
		delayed++
		if announce && !announced[w.GetUID()] {
			announced[w.GetUID()] = true
			g.events.Event(w, corev1.EventTypeWarning, cause.reason, cause.message)
		}
	}
	g.announced = announced
	g.gauge.Set(float64(delayed))
	return anyWaits
}

// update records whether w waits, and reports whether that is new.
func (g *gate[T]) update(w T) (_ *cause, changed bool) {
	key := cache.MetaObjectToName(w).String()
	g.mu.Lock()
	defer g.mu.Unlock()
	cause, waited := g.decide(w), g.waiting[key]
	if cause == nil {
		delete(g.waiting, key)
	} else {
		g.waiting[key] = true
	}
	return cause, waited != (cause != nil)
}

func (g *gate[T]) forgetDeleted() (left int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.waiting, func(key string, _ bool) bool {
		_, exists, _ := g.cached.GetByKey(key) // a cache does not fail
		return !exists
	})
	return len(g.waiting)
}
