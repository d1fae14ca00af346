package install

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

const (
	policyName = wire.PolicyName
	parameter  = wire.ParameterName

	expires     = wire.ExpiresAnnotation
	extendUntil = wire.ExtendAnnotation
	letGo       = wire.LetGoAnnotation

	nodeController = "system:serviceaccount:kube-system:node-controller"
	heldNode       = "node-1"

	// later is a second after markedAt.
	later = "2040-01-01T12:00:01Z"
)

// markedAt is the node controller's clock, which is the only one that the policy has.
var markedAt = metav1.Date(2040, time.January, 1, 12, 0, 0, 0, time.UTC)

var dryRun = metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}

type annotations = map[string]string

// A policyRig is an API server with the sentinel's release, and a Ready node with a Ready pod.
type policyRig struct {
	rig
	helm       helm
	controller kubernetes.Interface
}

func newPolicyRig(t *testing.T, apiServer string) policyRig {
	newHelm(t, "") // to skip before anything starts
	p := policyRig{rig: rig{labtest.Start(t, lab.ClusterOptions{APIServerBinary: apiServer})}}
	p.helm, p.controller = newHelm(t, p.Cluster.KubeconfigPath()), p.as(nodeController)
	p.deploy()
	p.addNode(heldNode, corev1.ConditionTrue)
	return p
}

// deploy installs or upgrades the release.
func (p policyRig) deploy(args ...string) {
	p.helm.run(p.T, on("upgrade", append(args, "--install", "--create-namespace", enable("sentinel"), "--set=crds.install=false")...)...)
}

// as returns a client with a user's name that only admission can refuse.
func (p policyRig) as(name string) kubernetes.Interface {
	config := p.Cluster.Config()
	config.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: []string{user.SystemPrivilegedGroup}}
	return kubernetes.NewForConfigOrDie(config)
}

// client returns that of one of the chart's ServiceAccounts.
func (p policyRig) client(account string) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(p.account(account).Config())
}

// addNode adds a node, and a pod on it with the same name and readiness.
func (p policyRig) addNode(name string, ready corev1.ConditionStatus, taints ...corev1.Taint) {
	core, meta := p.Cluster.Client.CoreV1(), metav1.ObjectMeta{Name: name}
	p.Must(errOf(core.Nodes().Create(p.Context(), &corev1.Node{
		ObjectMeta: meta,
		Spec:       corev1.NodeSpec{Taints: taints},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}, metav1.CreateOptions{})))
	pod, err := core.Pods("default").Create(p.Context(), &corev1.Pod{
		ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}, metav1.CreateOptions{})
	p.Must(err)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
	p.Must(errOf(core.Pods("default").UpdateStatus(p.Context(), pod, metav1.UpdateOptions{})))
}

func (p policyRig) setParameter(a annotations) {
	p.Helper()
	account := corev1ac.ServiceAccount(parameter, namespace).WithAnnotations(a)
	p.Must(errOf(p.Cluster.Client.CoreV1().ServiceAccounts(namespace).Apply(p.Context(), account, lab.ApplyOptions)))
}

func (p policyRig) startHold() {
	p.Helper()
	p.setParameter(annotations{expires: later})
	p.Eventually("the hold to start", p.marks(p.controller, heldNode, true))
}

func (p policyRig) endHold() {
	p.Helper()
	if err := p.Cluster.Client.CoreV1().ServiceAccounts(namespace).Delete(p.Context(), parameter, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		p.Must(err)
	}
	p.Eventually("the hold to end", p.marks(p.controller, heldNode, false))
}

// marks checks what becomes of the two writes with which the node controller marks a node and its pod.
func (policyRig) marks(client kubernetes.Interface, node string, refused bool) labtest.Check {
	return func(ctx context.Context) error {
		return errors.Join(
			outcome(writeNode(ctx, client, node, corev1.ConditionUnknown), refused),
			outcome(writePod(ctx, client, node, corev1.ConditionFalse), refused))
	}
}

// outcome returns nil if err is the policy's refusal, or is nil, as wanted.
func outcome(err error, refused bool) error {
	if !refused {
		return err
	}
	return labtest.Expect(nil, apierrors.IsForbidden(err) && strings.Contains(fmt.Sprint(err), "sentinel holds"), "got %v, want a refusal", err)
}

// writeNode and writePod are dry runs, which pass through admission.
func writeNode(ctx context.Context, client kubernetes.Interface, name string, ready corev1.ConditionStatus) error {
	return writeNodeAt(ctx, client, name, ready, markedAt)
}

func writeNodeAt(ctx context.Context, client kubernetes.Interface, name string, ready corev1.ConditionStatus, now metav1.Time) error {
	node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	node.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionUnknown, LastTransitionTime: now},
		{Type: corev1.NodeReady, Status: ready, LastTransitionTime: now},
	}
	return errOf(client.CoreV1().Nodes().UpdateStatus(ctx, node, dryRun))
}

func writePod(ctx context.Context, client kubernetes.Interface, name string, ready corev1.ConditionStatus) error {
	pod, err := client.CoreV1().Pods("default").Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: markedAt}}
	return errOf(client.CoreV1().Pods("default").UpdateStatus(ctx, pod, dryRun))
}

func errOf[T any](_ T, err error) error { return err }
