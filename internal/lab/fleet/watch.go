package fleet

import (
	"context"
	"math"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// The backoff of client-go's reflectors, which it does not export. Jitter makes each
// wait up to twice as long.
const (
	watchBackoffFirst = 800 * time.Millisecond
	watchBackoffMax   = 30 * time.Second
	watchBackoffReset = 2 * time.Minute

	defaultRenewal = defaultLeaseDurationSeconds * time.Second / 4
)

// A watch is the state of a kubelet's watch on its Node, or on its pods.
//
// A real kubelet compares its status with the copies that these watches keep. So it
// does not notice that it was marked until the watch is back, however long its lease
// has been renewed by then. A refusal breaks the watch, and each retry waits longer.
// A blackhole only stalls it, and it goes on at the heal.
type watch struct {
	open bool
	// backoff returns the wait before the next attempt.
	backoff wait.DelayFunc
}

// newWatch scales the backoff as the renewal interval is scaled from its default.
func newWatch(renewal time.Duration) watch {
	scaled := func(d time.Duration) time.Duration {
		return time.Duration(float64(d) * float64(renewal) / float64(defaultRenewal))
	}
	backoff := wait.Backoff{Duration: scaled(watchBackoffFirst), Cap: scaled(watchBackoffMax), Factor: 2, Jitter: 1, Steps: math.MaxInt32}
	// The time to the first reset counts from the first failure, as for a kubelet that
	// has been up for long.
	next := sync.OnceValue(func() wait.DelayFunc { return backoff.DelayWithReset(clock.RealClock{}, scaled(watchBackoffReset)) })
	return watch{backoff: func() time.Duration { return next()() }}
}

// list is the first contact of a kubelet that has restarted. It takes a real request,
// since the fleet's view would go on showing pods while the API server is down.
func (k *kubelet) list(ctx context.Context) {
	client := k.fleet.uplink.client
	for {
		hung := k.route.Load() == k.fleet.uplink.hung
		node, err := client.CoreV1().Nodes().Get(ctx, k.node.Name, metav1.GetOptions{})
		if err == nil {
			k.uid.Store(&node.UID) // A registration may have succeeded although its answer came too late.
		} else if apierrors.IsNotFound(err) {
			err = k.register(ctx, client)
		}
		if err == nil {
			break
		}
		klog.FromContext(ctx).Error(err, "Could not read the node")
		// A real kubelet's attempts into a blackhole last too long for a backoff to build up.
		delay := k.fleet.Renewal() / 10
		if !hung {
			delay = k.nodeWatch.backoff()
		}
		if !lab.Sleep(ctx, delay) {
			return
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.openWatches()
}

// openWatches needs the lock.
func (k *kubelet) openWatches() {
	k.listed, k.nodeWatch.open, k.podWatch.open = true, true, true
	k.routeChanged()
}

// routeChanged needs the lock.
func (k *kubelet) routeChanged() {
	for _, w := range []*watch{&k.nodeWatch, &k.podWatch} {
		if w.open && k.refused() {
			w.open = false
			k.threads.start(func(ctx context.Context) { k.reopen(ctx, w) })
		}
	}
	if k.podWatch.open {
		k.wake()
	}
}

func (k *kubelet) reopen(ctx context.Context, w *watch) {
	for open := false; !open && lab.Sleep(ctx, w.backoff()); {
		k.mu.Lock()
		open = !k.refused()
		w.open = open
		k.mu.Unlock()
	}
	if w == &k.podWatch {
		k.wake()
	}
}
