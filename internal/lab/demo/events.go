package demo

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// An eventFeed tells each Event about one object once.
type eventFeed struct {
	client   corev1client.EventInterface
	selector string
	told     map[types.UID]int32 // how often each Event had happened
}

func newEventFeed(cluster *lab.Cluster, namespace, kind, name string) *eventFeed {
	return &eventFeed{
		client:   cluster.Client.CoreV1().Events(namespace),
		selector: "involvedObject.kind=" + kind + ",involvedObject.name=" + name + ",reason!=LeaderElection",
		told:     map[types.UID]int32{},
	}
}

func (f *eventFeed) next(ctx context.Context, speaker string) (steps []string, err error) {
	events, err := f.client.List(ctx, metav1.ListOptions{FieldSelector: f.selector})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(events.Items, func(a, b corev1.Event) int { return compareWrites(a.ObjectMeta, b.ObjectMeta) })
	for _, e := range events.Items {
		if count, told := f.told[e.UID]; !told || count != e.Count {
			f.told[e.UID] = e.Count
			steps = append(steps, fmt.Sprintf("%s: %s: %s", speaker, e.Reason, e.Message))
		}
	}
	return steps, nil
}

// compareWrites orders objects of one kind by their last write. Timestamps have
// whole seconds, in which the prober takes several steps.
func compareWrites(a, b metav1.ObjectMeta) int {
	return cmp.Or(cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
}
