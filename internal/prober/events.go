package prober

import (
	"context"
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
	eventSource     = "holdfast-prober"
	eventQueueSize  = 4096
	eventTimeout    = 10 * time.Second
	maxEventMessage = 1000
	// refusalMemory is how long a namespace that refused an Event is not asked again.
	refusalMemory = 10 * time.Minute
)

type event struct {
	tenant                     types.NamespacedName
	secret                     corev1.ObjectReference
	eventType, reason, message string
	at                         time.Time
}

// events writes each event as an Event of its own, in order.
//
// client-go's recorder cannot fall back on another object, and drops all but 25
// Events about one. Under Gardener's rights every tenant's go on the Lease.
type events struct {
	core     corev1client.CoreV1Interface
	leases   coordinationv1client.LeaseInterface
	lease    corev1.ObjectReference
	instance string
	queue    chan event
	refused  map[string]time.Time // by namespace
}

func newEvents(host *rest.Config, lease types.NamespacedName) (*events, error) {
	core, err := corev1client.NewForConfig(host)
	if err != nil {
		return nil, err
	}
	coordination, err := coordinationv1client.NewForConfig(host)
	if err != nil {
		return nil, err
	}
	instance, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	return &events{
		core:     core,
		leases:   coordination.Leases(lease.Namespace),
		lease:    corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: lease.Namespace, Name: lease.Name},
		instance: instance,
		queue:    make(chan event, eventQueueSize),
		refused:  map[string]time.Time{},
	}, nil
}

// send never blocks: a hold matters more than its Event.
func (es *events) send(e event) {
	e.at = time.Now()
	select {
	case es.queue <- e:
	default:
		klog.Background().Error(nil, "Dropped an Event, too many are waiting", "tenant", e.tenant.Name, "reason", e.reason)
	}
}

func (es *events) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-es.queue:
			var err error
			_ = wait.ExponentialBackoffWithContext(ctx, wait.Backoff{Duration: time.Second, Factor: 2, Steps: 5}, func(ctx context.Context) (bool, error) {
				err = es.write(ctx, e)
				return err == nil || refusal(err), nil
			})
			if err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot write an Event", "tenant", e.tenant.Name, "reason", e.reason)
			}
		}
	}
}

func (es *events) write(ctx context.Context, e event) error {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()

	maps.DeleteFunc(es.refused, func(_ string, at time.Time) bool { return time.Since(at) > refusalMemory })
	if _, refused := es.refused[e.tenant.Namespace]; !refused {
		if err := es.create(ctx, e, e.secret, e.tenant.Name); !refusal(err) {
			return err
		}
		es.refused[e.tenant.Namespace] = time.Now()
	}

	if es.lease.UID == "" {
		// kubectl describe matches Events by UID. Without one they are listed all the same.
		if lease, err := es.leases.Get(ctx, es.lease.Name, metav1.GetOptions{}); err == nil {
			es.lease.UID = lease.UID
		}
	}
	name := e.tenant.Name
	if name != e.tenant.Namespace {
		name = e.tenant.String()
	}
	return es.create(ctx, e, es.lease, name)
}

func (es *events) create(ctx context.Context, e event, about corev1.ObjectReference, tenantName string) error {
	at := metav1.NewTime(e.at)
	_, err := es.core.Events(about.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{Name: recordutil.GenerateEventName(about.Name, e.at.UnixNano())},
		InvolvedObject:      about,
		Type:                e.eventType,
		Reason:              e.reason,
		Message:             fmt.Sprintf("Tenant %s: %.*s", tenantName, maxEventMessage, e.message),
		Source:              corev1.EventSource{Component: eventSource},
		ReportingController: eventSource,
		ReportingInstance:   es.instance,
		FirstTimestamp:      at,
		LastTimestamp:       at,
		Count:               1,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil // an earlier attempt got through
	}
	return err
}

// refusal reports whether err says that trying again is of no use.
func refusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err)
}
