package install

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// The sentinel's policy, as the chart installs it, on the newest and the oldest API server that the lab has.
// No writer runs: the test sets the parameter.
func TestSentinelPolicy(t *testing.T) {
	t.Parallel()
	for name, apiServer := range map[string]func(*testing.T) string{
		"the lab's": func(*testing.T) string { return "" },
		"stock":     func(t *testing.T) string { return labtest.Program(t, "kube-apiserver") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPolicyRig(t, apiServer(t))
			for _, step := range []struct {
				name string
				run  func(policyRig)
			}{
				{"the parameter decides", policyRig.followParameter},
				{"only the node controller is refused", policyRig.refuseOnlyTheController},
				{"only marking is refused", policyRig.refuseOnlyMarking},
				{"the refusal says what to do", policyRig.explain},
				{"the runbook's commands work", policyRig.followRunbook},
				{"it has no warnings", policyRig.typeCheck},
				{"an agent can only end the hold", policyRig.limitAgents},
				{"a writer can create only the parameter", policyRig.limitWriters},
				{"it holds through a restart of the API server", policyRig.restart},
				{"it follows the parameter after a reinstall", policyRig.reinstall},
				{"the values reach it", policyRig.followValues},
				{"broken, it refuses nothing", policyRig.breakPolicy},
			} {
				if !t.Run(step.name, func(t *testing.T) { step.run(policyRig{rig{p.For(t)}, p.helm, p.controller}) }) {
					return
				}
			}
		})
	}
}

func (p policyRig) followParameter() {
	const (
		earlier = "2040-01-01T11:59:59Z"
		now     = "2040-01-01T12:00:00Z"
	)
	// Names of one letter cost CEL the most.
	crowd := strings.Repeat("a,", 100<<10)
	for _, c := range []struct {
		name        string
		annotations annotations
		refused     bool
	}{
		{"no annotation", nil, false},
		{"a second before the expiry", annotations{expires: later}, true},
		{"at the expiry", annotations{expires: now}, false},
		{"after the expiry", annotations{expires: earlier}, false},
		{"an expiry in another time zone", annotations{expires: "2040-01-01T07:00:01-05:00"}, true},
		{"a mistyped expiry", annotations{expires: "soon"}, false},

		{"extended", annotations{expires: earlier, extendUntil: later}, true},
		{"after the extension", annotations{expires: earlier, extendUntil: now}, false},
		{"an extension that would shorten it", annotations{expires: later, extendUntil: earlier}, true},
		{"an extension without an expiry", annotations{extendUntil: later}, false},
		{"a mistyped extension before the expiry", annotations{expires: later, extendUntil: "1h"}, true},
		{"a mistyped extension after the expiry", annotations{expires: earlier, extendUntil: "1h"}, false},

		{"let go", annotations{expires: later, letGo: heldNode}, false},
		{"let go among others", annotations{expires: later, letGo: "a," + heldNode + ",b"}, false},
		{"let go during an extension", annotations{expires: earlier, extendUntil: later, letGo: heldNode}, false},
		{"all let go", annotations{expires: later, letGo: "*"}, false},
		{"none let go", annotations{expires: later, letGo: ""}, true},
		{"similar names let go", annotations{expires: later, letGo: heldNode[1:] + "," + heldNode[:len(heldNode)-1] + "," + heldNode + "0,a" + heldNode}, true},
		{"last in a list of 200 KiB", annotations{expires: later, letGo: crowd + heldNode}, false},
		{"not in a list of 200 KiB", annotations{expires: later, letGo: crowd + "b"}, true},
	} {
		// The API server reads the parameter from a cache, so only a change of outcome shows that it has this one.
		if c.refused {
			p.endHold()
		} else {
			p.startHold()
		}
		p.setParameter(c.annotations)
		p.Eventually(c.name, p.marks(p.controller, heldNode, c.refused))
	}
}

func (p policyRig) refuseOnlyTheController() {
	p.startHold()
	for user, refused := range map[string]bool{
		nodeController:                   true,
		"system:kube-controller-manager": true,
		"system:node:" + heldNode:        false,
		"kubernetes-admin":               false,
		"system:serviceaccount:" + namespace + ":holdfast-sentinel": false,
		"system:serviceaccount:default:node-controller":             false,
	} {
		p.Now(p.marks(p.as(user), heldNode, refused))
	}
}

func (p policyRig) refuseOnlyMarking() {
	p.startHold()
	ctx := p.Context()
	p.Must(outcome(writeNode(ctx, p.controller, heldNode, corev1.ConditionFalse), true))
	p.Must(writeNode(ctx, p.controller, heldNode, corev1.ConditionTrue))
	p.Must(writePod(ctx, p.controller, heldNode, corev1.ConditionTrue))

	p.addNode("not-ready", corev1.ConditionFalse)
	p.Must(writeNode(ctx, p.controller, "not-ready", corev1.ConditionUnknown))
	p.Must(writePod(ctx, p.controller, "not-ready", corev1.ConditionFalse))

	p.addNode("switched-off", corev1.ConditionTrue, corev1.Taint{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute})
	p.Must(writeNode(ctx, p.controller, "switched-off", corev1.ConditionUnknown))
	p.addNode("tainted", corev1.ConditionTrue, corev1.Taint{Key: "dedicated", Effect: corev1.TaintEffectNoExecute})
	p.Now(p.marks(p.controller, "tainted", true))
}

func (p policyRig) explain() {
	p.startHold()
	err := writePod(p.Context(), p.controller, heldNode, corev1.ConditionFalse)
	for _, want := range []string{
		"kubectl annotate --overwrite node " + heldNode + " holdfast.dev/override=release",
		"kubectl -n " + namespace + " delete serviceaccount " + parameter,
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			p.Errorf("got %v, want %q", err, want)
		}
	}
}

func (p policyRig) followRunbook() {
	path := filepath.Dir(labtest.Program(p.T, "kubectl")) + ":" + os.Getenv("PATH")
	run := func(heading string) string {
		cmd := exec.CommandContext(p.Context(), "sh", "-ec", labtest.DocumentedCommands(p, checkout+"/docs/runbook.md", heading))
		cmd.Env = []string{"PATH=" + path, "HOME=" + p.TempDir(), "KUBECONFIG=" + p.Cluster.KubeconfigPath(), "ns=" + namespace, "node=" + heldNode}
		out, err := labtest.Output(cmd)
		p.Must(err)
		return out
	}
	p.startHold()
	run("End the hold without a writer")
	p.Eventually("the hold to end", p.marks(p.controller, heldNode, false))

	p.setParameter(annotations{expires: "2000-01-01T00:00:00Z"})
	run("Extend the hold")
	p.Eventually("the hold to last another hour", func(ctx context.Context) error {
		return outcome(writeNodeAt(ctx, p.controller, heldNode, corev1.ConditionUnknown, metav1.NewTime(time.Now().Add(time.Hour))), true)
	})

	p.startHold()
	p.setParameter(annotations{expires: later, letGo: "other"})
	run("Let one node go without a writer")
	p.Eventually("the node to be let go", p.marks(p.controller, heldNode, false))
	if got := run("See the sentinel's hold"); !regexp.MustCompile(later + ` +\S+Z +other,` + heldNode).MatchString(got) {
		p.Errorf("the hold is shown as %s", got)
	}
	p.endHold() // kubectl owns its annotations now.
}

func (p policyRig) typeCheck() {
	manager, err := p.Cluster.StartControllerManager(p.Context(), lab.ControllerManagerOptions{
		Args: []string{"--controllers=validatingadmissionpolicy-status-controller"},
	})
	p.Must(err)
	defer manager.Kill()
	p.Eventually("the policy to be checked", func(ctx context.Context) error {
		policy, err := p.Cluster.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(ctx, policyName, metav1.GetOptions{})
		checked := policy.Status.TypeChecking
		return labtest.Expect(err, checked != nil && len(checked.ExpressionWarnings) == 0, "it has %v", checked)
	})
}

func (p policyRig) limitAgents() {
	p.startHold()
	ctx, agent := p.Context(), p.client("holdfast-sentinel-agent").CoreV1()
	accounts := agent.ServiceAccounts(namespace)
	patch := []byte("{}")
	for request, err := range map[string]error{
		"list Secrets":           errOf(agent.Secrets(namespace).List(ctx, metav1.ListOptions{})),
		"get a pod":              errOf(agent.Pods("default").Get(ctx, heldNode, metav1.GetOptions{})),
		"patch a pod's status":   errOf(agent.Pods("default").Patch(ctx, heldNode, types.MergePatchType, patch, metav1.PatchOptions{}, "status")),
		"patch a node":           errOf(agent.Nodes().Patch(ctx, heldNode, types.MergePatchType, patch, metav1.PatchOptions{})),
		"patch a node's status":  errOf(agent.Nodes().PatchStatus(ctx, heldNode, patch)),
		"patch the parameter":    errOf(accounts.Patch(ctx, parameter, types.MergePatchType, patch, metav1.PatchOptions{})),
		"create the parameter":   errOf(accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: parameter}}, metav1.CreateOptions{})),
		"delete another account": accounts.Delete(ctx, "holdfast-sentinel", metav1.DeleteOptions{}),
	} {
		if !apierrors.IsForbidden(err) {
			p.Errorf("%s: got %v, want it forbidden", request, err)
		}
	}
	p.Must(errOf(agent.Nodes().Get(ctx, heldNode, metav1.GetOptions{})))
	p.Must(errOf(accounts.Get(ctx, parameter, metav1.GetOptions{})))
	p.Must(accounts.Delete(ctx, parameter, metav1.DeleteOptions{}))
	p.Eventually("the hold to end", p.marks(p.controller, heldNode, false))
}

func (p policyRig) limitWriters() {
	p.endHold()
	ctx, writer := p.Context(), p.client("holdfast-sentinel").CoreV1()
	apply := func(namespace, name string) error {
		account := corev1ac.ServiceAccount(name, namespace).WithAnnotations(annotations{expires: later})
		return errOf(writer.ServiceAccounts(namespace).Apply(ctx, account, lab.ApplyOptions))
	}
	for request, err := range map[string]error{
		"apply another account":      apply(namespace, "other"),
		"apply in another namespace": apply("default", parameter),
		"create another account":     errOf(writer.ServiceAccounts(namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "other"}}, metav1.CreateOptions{})),
		"list Secrets":               errOf(writer.Secrets(namespace).List(ctx, metav1.ListOptions{})),
	} {
		if !apierrors.IsForbidden(err) {
			p.Errorf("%s: got %v, want it forbidden", request, err)
		}
	}
	p.Must(apply(namespace, parameter))
	p.Eventually("the hold to start", p.marks(p.controller, heldNode, true))
}

// restart writes all the while, since a controller manager does not wait for /readyz.
func (p policyRig) restart() {
	p.startHold()
	p.Cluster.StopAPIServer()
	started := make(chan error, 1)
	go func() { started <- p.Cluster.StartAPIServer(p.Context()) }()
	for len(started) == 0 {
		if writeNode(p.Context(), p.controller, heldNode, corev1.ConditionUnknown) == nil {
			p.Error("a node was marked while the API server started")
		}
		time.Sleep(10 * time.Millisecond)
	}
	p.Must(<-started)
	p.Throughout(time.Second, "the hold to stand", p.marks(p.controller, heldNode, true))
}

// reinstall would fail with a ConfigMap as the parameter: its cache freezes when the policy goes.
func (p policyRig) reinstall() {
	p.startHold()
	p.helm.run(p.T, "uninstall", "holdfast", "--no-hooks")
	p.Eventually("the hold to end", p.marks(p.controller, heldNode, false))
	p.deploy()
	p.Eventually("the hold to start", p.marks(p.controller, heldNode, true))
	p.setParameter(annotations{expires: later, letGo: heldNode})
	p.Eventually("the node to be let go", p.marks(p.controller, heldNode, false))
	p.startHold()
}

func (p policyRig) followValues() {
	p.startHold()
	p.deploy("--set=sentinel.observeOnly=true")
	p.Eventually("an observer to refuse nothing", p.marks(p.controller, heldNode, false))
	p.deploy("--set=sentinel.controllers={provider:nodes}")
	p.Eventually("another user to be refused", p.marks(p.as("provider:nodes"), heldNode, true), p.marks(p.controller, heldNode, false))
	p.deploy("--reset-values")
}

func (p policyRig) breakPolicy() {
	p.startHold()
	_, err := p.Cluster.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Patch(p.Context(), policyName, types.MergePatchType,
		[]byte(`{"spec": {"paramKind": {"apiVersion": "example.com/v1", "kind": "Missing"}}}`), metav1.PatchOptions{})
	p.Must(err)
	p.Eventually("nothing to be refused", p.marks(p.controller, heldNode, false), p.marks(p.as("system:node:"+heldNode), heldNode, false))
}
