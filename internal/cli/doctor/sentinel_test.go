package doctor

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// watchedNodes answers that every Node is Ready, and has the test send the changes.
type watchedNodes struct {
	corev1client.NodeInterface
	changes *watch.RaceFreeFakeWatcher
}

func (n watchedNodes) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return n.changes, nil
}

func (watchedNodes) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Node, error) {
	return newTestNode(name, hold.OverrideKeep, ""), nil
}

func markedNode(name, manager string) *corev1.Node {
	return kubetest.Parse[corev1.Node](`{
  metadata: {name: ` + name + `, resourceVersion: "2", managedFields: [
    {manager: other, subresource: status, fieldsV1: {'k:{"type":"NetworkUnavailable"}': {}}},
    {manager: ` + manager + `, subresource: status, fieldsV1: {'k:{"type":"Ready"}': {}}}]},
  status: {conditions: [{type: Ready, status: Unknown}]}}`)
}

func TestBindingTest(t *testing.T) {
	const controller = "kube-controller-manager"
	event := func(kind watch.EventType, name, manager string) watch.Event {
		return watch.Event{Type: kind, Object: markedNode(name, manager)}
	}
	holding := wire.Parameter{Expires: time.Now(), LetGo: sets.New("control")}
	for name, c := range map[string]struct {
		parameter wire.Parameter
		events    []watch.Event
		want      error
	}{
		"a cloud deletes the marked control": {holding, []watch.Event{event(watch.Modified, "control", controller), event(watch.Deleted, "control", controller)}, nil},
		"both are marked":                    {holding, []watch.Event{event(watch.Modified, "control", controller), event(watch.Modified, "kept", controller)}, unboundError{controller}},
		"no controller runs":                 {holding, nil, errNotMarked},
		"the sentinel marks the control":     {holding, []watch.Event{event(watch.Modified, "control", sentinelManager)}, errMarkedBySentinel},
		"the sentinel lets the kept one go":  {wire.Parameter{Expires: time.Now(), LetGo: sets.New("kept")}, nil, errLetGo},
		"it is marked after the hold's end":  {wire.Parameter{}, []watch.Event{event(watch.Modified, "kept", controller)}, errLetGo},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				nodes := watchedNodes{changes: watch.NewRaceFreeFake()}
				for _, e := range c.events {
					nodes.changes.Action(e.Type, e.Object)
				}
				test := newBindingTest(nodes, time.Minute, func(context.Context) (wire.Parameter, error) { return c.parameter, nil })
				test.kept, test.control = "kept", "control"
				if got := test.await(t.Context(), "1"); !errors.Is(got, c.want) {
					t.Errorf("got %v, want %v", got, c.want)
				}
			})
		})
	}
}

func TestOnlyATestNodeIsTakenForOne(t *testing.T) {
	for want, changes := range map[bool][]func(*corev1.Node){
		true: {func(*corev1.Node) {}},
		false: {
			func(n *corev1.Node) { n.Name = "worker" },
			func(n *corev1.Node) { n.Labels = nil },
			func(n *corev1.Node) { n.Status.NodeInfo.KubeletVersion = "v1.34.3" },
		},
	} {
		for _, change := range changes {
			node := newTestNode(testNodePrefix+"x", hold.OverrideKeep, "a")
			if change(node); isTestNode(node) != want {
				t.Errorf("want %v for %+v", want, node)
			}
		}
	}
}

func expectFinding(t *testing.T, want Severity, text string, check func(scope)) {
	t.Helper()
	c := &collector{tenants: map[findingKey][]string{}}
	check(c.host())
	if got := c.findings(); len(got) != 1 || got[0].Severity != want || !strings.Contains(got[0].Message, text) {
		t.Errorf("got %+v, want %s with %q", got, want, text)
	}
}

func TestPolicy(t *testing.T) {
	for _, c := range []struct {
		failurePolicy, parameter, action string
		want                             Severity
		text                             string
	}{
		{"Ignore", wire.ParameterName, "Deny", OK, "denies"},
		{"Ignore", wire.ParameterName, "Audit", Warning, "does not deny"},
		{"Fail", wire.ParameterName, "Deny", Error, "kubelets"},
		{"Ignore", "other", "Deny", Error, "another"},
	} {
		policy := kubetest.Parse[admissionv1.ValidatingAdmissionPolicy](`{spec: {failurePolicy: ` + c.failurePolicy + `}}`)
		binding := kubetest.Parse[admissionv1.ValidatingAdmissionPolicyBinding](
			`{spec: {policyName: holdfast-sentinel, paramRef: {name: ` + c.parameter + `}, validationActions: [` + c.action + `]}}`)
		expectFinding(t, c.want, c.text, func(out scope) { comparePolicy(out, policy.Spec, binding.Spec) })
	}
}

// readyNodes have the first letter of their names as their zone.
func readyNodes(names string) (nodes []corev1.Node) {
	for name := range strings.FieldsSeq(names) {
		nodes = append(nodes, *kubetest.Parse[corev1.Node](`{metadata: {name: ` + name + `, labels: {topology.kubernetes.io/zone: ` + name[:1] + `}},
  status: {conditions: [{type: Ready, status: "True"}]}}`))
	}
	return nodes
}

// readyPods are named like their nodes.
func readyPods(nodes, container string) (pods []corev1.Pod) {
	for node := range strings.FieldsSeq(nodes) {
		pods = append(pods, *kubetest.Parse[corev1.Pod](`{metadata: {name: ` + node + `}, spec: {nodeName: ` + node + `, containers: [{` + container + `}]},
  status: {conditions: [{type: Ready, status: "True"}]}}`))
	}
	return pods
}

func TestWriterSpread(t *testing.T) {
	announced := []wire.Writer{{Pod: "a1"}, {Pod: "a2"}, {Pod: "b1"}}
	for _, c := range []struct {
		nodes, writers string
		want           Severity
		text           string
	}{
		{"a1 a2 b1", "a1 b1", OK, "2 of the nodes, in 2"},
		{"a1 a2", "a1 a2", OK, "in 1"},
		{"a1", "a1", OK, "1 of the nodes"},
		{"a1 a2 b1", "a1 a2", Warning, "one zone"},
		{"a1 c1", "a1 c1", Warning, "only on a1"},
		{"a1", "", Error, "no writer"},
	} {
		expectFinding(t, c.want, c.text, func(out scope) { checkWriterSpread(out, announced, readyPods(c.writers, ""), readyNodes(c.nodes)) })
	}
}

func TestAgentCoverage(t *testing.T) {
	const agent = "ports: [{name: agent}]"
	nodes := append(readyNodes("a1 a2"), corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "dead"}})
	expectFinding(t, OK, "every", func(out scope) { checkAgentCoverage(out, readyPods("a1 a2", agent), nodes) })
	expectFinding(t, Warning, "on a2,", func(out scope) { checkAgentCoverage(out, readyPods("a1", agent), nodes) })
	expectFinding(t, Error, "no agent", func(out scope) { checkAgentCoverage(out, readyPods("a1 a2", ""), nodes) })
}

func TestObservesOnly(t *testing.T) {
	for args, want := range map[string]bool{
		"": false, "--observe-only": true, "--observe-only=true": true, "--observe-only=false": false, "--observe-only=false, --observe-only": true,
	} {
		if got := observesOnly(readyPods("a1", "args: ["+args+"]")); got != want {
			t.Errorf("%q: got %v", args, got)
		}
	}
}
