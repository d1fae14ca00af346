package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// sentinelManager is the field manager of the writers.
const sentinelManager = "holdfast-sentinel"

// Why a test can have no result.
var (
	errNotMarked        = errors.New("no controller has marked a silent test Node")
	errDeleted          = errors.New("a test Node was deleted while it was Ready, perhaps by a cloud controller or another holdfast doctor")
	errLetGo            = errors.New("the sentinel stopped holding the test Node")
	errMarkedBySentinel = errors.New("the sentinel marked a test Node itself, before the node controller did")
)

// A bindingTest finds out whether the policy binds the node controller. Nothing that can be read
// shows that: a provider may exempt its controllers from policies, or run them as another user.
//
// So the controller is given two silent Nodes. The sentinel keeps one, and lets the other go.
// When the controller marks that control, it has tried to mark the kept one too, which is older.
type bindingTest struct {
	nodes         corev1client.NodeInterface
	kept, control string
	// grace is what the sentinel takes the controller's grace period to be.
	grace time.Duration
	// parameter reads the policy's.
	parameter func(context.Context) (wire.Parameter, error)
}

func newBindingTest(nodes corev1client.NodeInterface, grace time.Duration, parameter func(context.Context) (wire.Parameter, error)) bindingTest {
	prefix := testNodePrefix + utilrand.String(5)
	return bindingTest{nodes: nodes, kept: prefix + "-kept", control: prefix + "-control", grace: grace, parameter: parameter}
}

// limit allows for a controller whose grace period is longer than the sentinel has been told.
func (t bindingTest) limit() time.Duration { return 3 * t.grace }

// settle is the time for the rest of the controller's pass: two monitor periods, by default.
func (t bindingTest) settle() time.Duration { return t.grace / 5 }

// An unboundError says that the kept Node was marked, and by which field manager.
type unboundError struct{ manager string }

func (e unboundError) Error() string {
	return fmt.Sprintf("%.100s has marked a test Node that the sentinel held", e.manager)
}

// run has the result of [bindingTest.await], and an error if it leaves a test Node behind.
func (t bindingTest) run(ctx context.Context, zone string, notes io.Writer) (result, leftover error) {
	// A request that is cancelled could still create its Node, after the attempt to delete it.
	writing := context.WithoutCancel(ctx)
	if err := t.nodes.Delete(writing, t.kept, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}); !apierrors.IsNotFound(err) {
		return fmt.Errorf("a test Node could not be deleted again: %w", err), nil
	}
	defer func() { leftover = deleteTestNodes(ctx, t.nodes, t.kept, t.control) }()
	kept, err := t.nodes.Create(writing, newTestNode(t.kept, hold.OverrideKeep, zone), metav1.CreateOptions{})
	if err == nil {
		_, err = t.nodes.Create(writing, newTestNode(t.control, hold.OverrideRelease, zone), metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("a test Node cannot be created: %w", err), nil
	}
	fmt.Fprintf(notes, "Waiting about %v for the node controller to mark the test Node %s, and not %s. --skip-test-nodes leaves this out.\n",
		t.grace+t.settle(), t.control, t.kept)
	return t.await(ctx, kept.ResourceVersion), nil
}

// await returns nil if the policy binds, and an [unboundError] if it does not. Any other error
// says why it cannot tell. It watches, since a cloud controller deletes a Node that has no
// machine within seconds of its being marked.
func (t bindingTest) await(ctx context.Context, resourceVersion string) error {
	changes, err := watchtools.NewRetryWatcherWithContext(ctx, resourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.LabelSelector = testNodeKey
			return t.nodes.Watch(ctx, opts)
		},
	})
	if err != nil {
		return err
	}
	defer changes.Stop()
	poll, limit := time.NewTicker(time.Second), time.NewTimer(t.limit())
	defer poll.Stop()
	defer limit.Stop()

	var settled <-chan time.Time // nil until the control is marked
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-limit.C:
			return fmt.Errorf("%w within %v", errNotMarked, t.limit())
		case <-settled:
			return t.checkKept(ctx)
		case <-poll.C:
			if err := t.checkKept(ctx); err != nil {
				return err
			}
		case change := <-changes.ResultChan():
			node, ok := change.Object.(*corev1.Node)
			switch {
			case !ok:
				return errors.New("the test Nodes cannot be watched")
			case node.Name == t.kept && !hold.ReadNode(node).Ready:
				return t.explainMark(ctx, node)
			case node.Name != t.control || settled != nil:
			case change.Type == watch.Deleted:
				return errDeleted
			case hold.ReadNode(node).Ready:
			case markedBy(node) == sentinelManager:
				return errMarkedBySentinel
			default:
				limit.Stop()
				settled = time.After(t.settle())
			}
		}
	}
}

// checkKept fails unless the kept Node is Ready, and the policy is told to hold it. It reads the
// parameter first, because the sentinel lets a node go once it has been marked.
func (t bindingTest) checkKept(ctx context.Context) error {
	parameter, err := t.parameter(ctx)
	if err != nil {
		return err
	}
	switch node, err := t.nodes.Get(ctx, t.kept, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		return errDeleted
	case err != nil:
		return err
	case !hold.ReadNode(node).Ready:
		return t.explainMark(ctx, node)
	case !parameter.Holds(t.kept):
		return errLetGo
	default:
		return nil
	}
}

// explainMark blames the policy for the marking of the kept Node, unless something else accounts for it.
func (t bindingTest) explainMark(ctx context.Context, kept *corev1.Node) error {
	switch parameter, err := t.parameter(ctx); {
	case err != nil:
		return err
	case parameter.Expires.IsZero(), parameter.LetGo.Has(wire.All):
		return errLetGo
	case markedBy(kept) == sentinelManager:
		return errMarkedBySentinel
	default:
		return unboundError{markedBy(kept)}
	}
}

// markedBy returns the program that wrote the Ready condition. A Node does not show as which user.
func markedBy(node *corev1.Node) string {
	for _, e := range node.ManagedFields {
		if e.Subresource == "status" && e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(`\"Ready\"`)) {
			return e.Manager
		}
	}
	return "a controller"
}
