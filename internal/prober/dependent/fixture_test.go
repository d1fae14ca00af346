package dependent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// forever outlasts any test, so that a step which ends cannot have waited for it.
const forever = time.Hour

// fixture is a namespace of a real API server, and the observer of a Set in it.
type fixture struct {
	*testing.T
	cluster   *host.Host
	host      *dependent.Host
	namespace string

	mu       sync.Mutex
	scaled   []string
	scaledAt map[string]time.Time
	failures []string
}

func deployment(name string, downLevel, upLevel int) dependent.Dependent {
	return dependent.Dependent{
		Kind: appsv1.SchemeGroupVersion.WithKind("Deployment"),
		Name: name,
		Down: dependent.Step{Level: downLevel, Timeout: forever},
		Up:   dependent.Step{Level: upLevel, Timeout: forever},
	}
}

func holdFor(deadline time.Duration) dependent.Hold {
	return dependent.Hold{Since: time.Now(), Deadline: time.Now().Add(deadline), Recheck: forever}
}

func keeping(hold dependent.Hold) dependent.Hold {
	hold.KeepOnly = true
	return hold
}

func (f *fixture) Scaled(workload string, from, to int32) {
	f.note(workload, fmt.Sprintf("%d>%d", from, to))
}

func (f *fixture) Paused(workload string, paused bool) {
	f.note(workload, map[bool]string{true: "paused", false: "resumed"}[paused])
}

func (f *fixture) note(workload, change string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, name, _ := strings.Cut(workload, "/")
	step := name + " " + change
	f.scaled, f.scaledAt[step] = append(f.scaled, step), time.Now()
}

func (f *fixture) Problem(workload string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failures = append(f.failures, fmt.Sprintf("%s: %v", workload, err))
}

func (f *fixture) set(tenant string, dependents ...dependent.Dependent) *dependent.Set {
	s := f.host.Set(f.tenant(tenant), dependents, f)
	f.Cleanup(s.Close)
	return s
}

// background runs work until stop is called or the test ends.
func (f *fixture) background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	var wg sync.WaitGroup
	wg.Go(func() { work(ctx) })
	f.Cleanup(wg.Wait)
	return func() {
		cancel()
		wg.Wait()
	}
}

func (f *fixture) scaleDown(s *dependent.Set, hold dependent.Hold) (stop func()) {
	return f.background(func(ctx context.Context) { s.ScaleDown(ctx, hold) })
}

// scaleDownUntil runs a hold until exactly these steps have been taken.
func (f *fixture) scaleDownUntil(s *dependent.Set, hold dependent.Hold, steps ...string) {
	f.Helper()
	defer f.scaleDown(s, hold)()
	f.awaitScaled(steps...)
}

func (f *fixture) create(name string, replicas int32, annotations map[string]string) {
	f.Helper()
	d := host.Deployment(name)
	d.Spec.Replicas, d.Annotations = &replicas, annotations
	_, err := f.cluster.Client.AppsV1().Deployments(f.namespace).Create(f.Context(), d, metav1.CreateOptions{})
	labtest.Must(f, err)
	f.awaitReady(name, replicas)
}

func (f *fixture) awaitReady(name string, replicas int32) {
	f.Helper()
	f.await(name+" to follow its spec", func() bool { return f.get(name).Status.ReadyReplicas == replicas })
}

func (f *fixture) get(name string) *appsv1.Deployment {
	f.Helper()
	d, err := f.cluster.Client.AppsV1().Deployments(f.namespace).Get(f.Context(), name, metav1.GetOptions{})
	labtest.Must(f, err)
	return d
}

func (f *fixture) patch(name, patch string) {
	f.Helper()
	_, err := f.cluster.Client.AppsV1().Deployments(f.namespace).Patch(f.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	labtest.Must(f, err)
}

func (f *fixture) seen() (scaled, failures []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.scaled), slices.Clone(f.failures)
}

func (f *fixture) await(what string, done func() bool) {
	f.Helper()
	labtest.Eventually(f, what, func(context.Context) error {
		if done() {
			return nil
		}
		scaled, failures := f.seen()
		return fmt.Errorf("scaled %q, failures %q", scaled, failures)
	})
}

// awaitScaled waits until exactly these steps have been taken, in this order.
func (f *fixture) awaitScaled(steps ...string) {
	f.Helper()
	f.await(fmt.Sprintf("the steps %q", steps), func() bool { scaled, _ := f.seen(); return slices.Equal(scaled, steps) })
}

// stallsAt checks that these steps are taken, and for the time being no other.
func (f *fixture) stallsAt(steps ...string) {
	f.Helper()
	f.awaitScaled(steps...)
	labtest.Throughout(f, time.Second, "no further step", func(context.Context) error {
		scaled, _ := f.seen()
		return labtest.Expect(nil, slices.Equal(scaled, steps), "scaled %q", scaled)
	})
}

func (f *fixture) awaitFailure(text string) {
	f.Helper()
	f.await("the failure "+text, func() bool {
		_, failures := f.seen()
		return slices.ContainsFunc(failures, func(failure string) bool { return strings.Contains(failure, text) })
	})
}

func (f *fixture) expectNoFailure() {
	f.Helper()
	if _, failures := f.seen(); len(failures) > 0 {
		f.Errorf("failures: %q", failures)
	}
}

func (f *fixture) expectNoRecord(names ...string) {
	f.Helper()
	for _, name := range names {
		if annotations := f.get(name).Annotations; len(annotations) > 0 {
			f.Errorf("%s still has %v", name, annotations)
		}
	}
}
