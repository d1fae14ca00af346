// Package tuning applies a ControllerReconciler to the running process: a rate
// limit on its requests, an endpoint for profiles, and the level of its log.
//
// Every replica of a part has its own Tuner, and none needs to lead.
package tuning

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
)

// rebindInterval is how soon a port that was in use is tried again.
const rebindInterval = time.Second

// A Tuner follows the ControllerReconciler of one part.
type Tuner struct {
	// Override is set to spec.rateLimit. It applies to the clients that are made with it.
	*throttle.Override

	source       *source
	statusWriter *statusWriter
	profiler     profiler
	logLevel     logLevel
}

// New returns the Tuner of a part, such as holdfast-prober. Its own few requests
// have a bucket apart, or a limit that is too low could not be taken back.
func New(part string, cluster *rest.Config, log Log) (*Tuner, error) {
	// Replicas of two versions may disagree on the status, and overwrite each other.
	own := throttle.Exempt(cluster)
	own.QPS, own.Burst = rest.DefaultQPS, rest.DefaultBurst
	source, err := newSource(part, own)
	if err != nil {
		return nil, err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	// In a pod this name outlives a crash, so the next process takes over its errors.
	replica := fmt.Sprintf("%s/%d", hostname, os.Getpid())
	return &Tuner{
		Override: throttle.NewOverride(), source: source, statusWriter: newStatusWriter(source.client, replica),
		logLevel: logLevel{log, log.Default},
	}, nil
}

// Start tunes the process until stop is called, which waits. It outlasts ctx,
// since a part that is slow to stop is worth a profile too.
func (t *Tuner) Start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), klog.FromContext(ctx).WithName("tuning")))
	objects := make(chan *v1alpha1.ControllerReconciler)
	results := make(chan result, 1)

	var wg sync.WaitGroup
	wg.Go(func() { t.source.follow(ctx, objects) })
	wg.Go(func() { t.follow(ctx, objects, results) })
	wg.Go(func() { t.statusWriter.run(ctx, results) })
	return func() {
		cancel()
		wg.Wait()
	}
}

// A result is an object, and what kept this replica from applying it.
type result struct {
	object *v1alpha1.ControllerReconciler // nil if there is none
	// invalid is the same on all replicas. failure is this one's alone.
	invalid []string
	failure error
}

// follow never waits for the statusWriter, which gets only the latest result.
func (t *Tuner) follow(ctx context.Context, objects <-chan *v1alpha1.ControllerReconciler, results chan result) {
	defer t.profiler.close(ctx)
	var (
		object *v1alpha1.ControllerReconciler
		logged string
		retry  <-chan time.Time
	)
	for {
		select {
		case <-ctx.Done():
			return
		case object = <-objects:
		case <-retry:
		}

		o := t.apply(ctx, object)
		if retry = nil; o.failure != nil {
			retry = time.After(rebindInterval)
		}
		if problems := fmt.Sprint(o.invalid, o.failure); problems != logged {
			if logged = problems; o.invalid != nil || o.failure != nil {
				klog.FromContext(ctx).Error(o.err(), "Keeping the last good setting")
			}
		}
		select {
		case <-results:
		default:
		}
		results <- o
	}
}

func (t *Tuner) apply(ctx context.Context, object *v1alpha1.ControllerReconciler) result {
	o := result{object: object}
	var spec v1alpha1.ControllerReconcilerSpec
	var annotations map[string]string
	if object != nil {
		spec, annotations = object.Spec, object.Annotations
	}

	rate, invalid := readRate(spec.RateLimit)
	o.invalid = invalid
	if invalid == nil && t.Set(rate) {
		if spec.RateLimit == nil {
			klog.FromContext(ctx).Info("Limiting requests as the flags say")
		} else {
			klog.FromContext(ctx).Info("Limiting requests", "qps", rate.QPS, "burst", rate.Burst)
		}
	}

	port, invalid := readPort(spec.Pprof)
	o.invalid = append(o.invalid, invalid...)
	if invalid == nil {
		o.failure = t.profiler.moveTo(ctx, port)
	}

	changed, invalid := t.logLevel.apply(annotations)
	if o.invalid = append(o.invalid, invalid...); changed {
		klog.FromContext(ctx).Info("Changed the log level", "verbosity", t.logLevel.current)
	}
	return o
}

func (o result) err() error {
	errs := []error{o.failure}
	for _, problem := range o.invalid {
		errs = append(errs, errors.New(problem))
	}
	return errors.Join(errs...)
}
