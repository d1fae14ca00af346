// Package events writes Kubernetes Events.
//
// client-go's recorder does not do for holdfast. It drops all but 25 Events about one
// object, needs the right to patch, and cannot fall back on another object. Gardener grants
// Events only in the part's own namespace, so there every tenant's go on the election Lease.
package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/klog/v2"
)

const (
	queueSize    = 4096
	writeTimeout = 10 * time.Second
	// maxMessage is in characters.
	maxMessage = 1024
	// refusalMemory is how long a namespace that refused an Event is not asked again.
	refusalMemory = 10 * time.Minute
)

// An Event is something that has happened to an object.
type Event struct {
	About                 corev1.ObjectReference
	Type, Reason, Message string
	// LeaseMessage, unless empty, takes Message's place on the Lease, where a reader cannot
	// see what the Event is about.
	LeaseMessage string
}

type queued struct {
	Event
	at time.Time
}

// A Writer writes each Event that it is sent as an object of its own, in order.
type Writer struct {
	// Failed, if set before Run, is called for each Event that could not be written.
	Failed func()

	core                corev1client.CoreV1Interface
	leases              coordinationv1client.LeaseInterface
	component, instance string
	queue               chan queued

	// Only Run uses these.
	lease   corev1.ObjectReference
	refused map[string]time.Time // by namespace
}

// NewWriter returns a writer that must be Run. Events that their object's namespace refuses
// go on the Lease, unless its name is empty.
func NewWriter(cluster *rest.Config, component string, lease types.NamespacedName) (*Writer, error) {
	// Unlike a context's, this timeout starts after the wait for the rate limit.
	cluster = rest.CopyConfig(cluster)
	cluster.Timeout = writeTimeout
	core, coreErr := corev1client.NewForConfig(cluster)
	coordination, coordinationErr := coordinationv1client.NewForConfig(cluster)
	instance, hostErr := os.Hostname()
	if err := errors.Join(coreErr, coordinationErr, hostErr); err != nil {
		return nil, err
	}
	return &Writer{
		core:      core,
		leases:    coordination.Leases(lease.Namespace),
		component: component,
		instance:  instance,
		queue:     make(chan queued, queueSize),
		lease:     corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: lease.Namespace, Name: lease.Name},
		refused:   map[string]time.Time{},
	}, nil
}

// Send never blocks: the work matters more than its Event.
func (w *Writer) Send(e Event) {
	select {
	case w.queue <- queued{e, time.Now()}:
	default:
		klog.Background().Error(nil, "Dropped an Event, too many are waiting", "object", klog.KRef(e.About.Namespace, e.About.Name), "reason", e.Reason)
	}
}

// Run writes until ctx ends. It gives an Event up after five attempts in 15 s.
func (w *Writer) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-w.queue:
			var err error
			_ = wait.ExponentialBackoffWithContext(ctx, wait.Backoff{Duration: time.Second, Factor: 2, Steps: 5}, func(ctx context.Context) (bool, error) {
				err = w.write(ctx, e)
				return err == nil || isPermanent(err), nil
			})
			if err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot write an Event", "object", klog.KRef(e.About.Namespace, e.About.Name), "reason", e.Reason)
				if w.Failed != nil {
					w.Failed()
				}
			}
		}
	}
}

func (w *Writer) write(ctx context.Context, e queued) error {
	maps.DeleteFunc(w.refused, func(_ string, at time.Time) bool { return time.Since(at) > refusalMemory })
	if _, refused := w.refused[e.About.Namespace]; !refused {
		if err := w.create(ctx, e); !isPermanent(err) || w.lease.Name == "" {
			return err
		}
		w.refused[e.About.Namespace] = time.Now()
	}

	if w.lease.UID == "" {
		// kubectl describe matches Events by UID. Without one they are listed all the same.
		if lease, err := w.leases.Get(ctx, w.lease.Name, metav1.GetOptions{}); err == nil {
			w.lease.UID = lease.UID
		}
	}
	e.About, e.Message = w.lease, cmp.Or(e.LeaseMessage, e.Message)
	return w.create(ctx, e)
}

func (w *Writer) create(ctx context.Context, e queued) error {
	at := metav1.NewTime(e.at)
	_, err := w.core.Events(cmp.Or(e.About.Namespace, metav1.NamespaceDefault)).Create(ctx, &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{Name: recordutil.GenerateEventName(e.About.Name, e.at.UnixNano())},
		InvolvedObject:      e.About,
		Type:                e.Type,
		Reason:              e.Reason,
		Message:             fmt.Sprintf("%.*s", maxMessage, e.Message),
		Source:              corev1.EventSource{Component: w.component, Host: w.instance},
		ReportingController: w.component,
		ReportingInstance:   w.instance,
		FirstTimestamp:      at,
		LastTimestamp:       at,
		Count:               1,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil // an earlier attempt got through
	}
	return err
}

func isPermanent(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err)
}
