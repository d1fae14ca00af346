package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	admissionv1client "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

const reinstallAdvice = "Run helm upgrade with sentinel.enabled=true, which restores it."

// sentinelChecker is one run of the sentinel's checks.
type sentinelChecker struct {
	admission admissionv1client.AdmissionregistrationV1Interface
	leases    coordinationv1client.LeasesGetter
	core      corev1client.CoreV1Interface
	now       func() time.Time // by the API server's clock
	out       scope
	opts      Options

	// find sets these.
	namespace string
	binding   *admissionv1.ValidatingAdmissionPolicyBinding // nil if there is none
}

func newSentinelChecker(cluster *rest.Config, now func() time.Time, out scope, opts Options) (*sentinelChecker, error) {
	admission, admissionErr := admissionv1client.NewForConfig(cluster)
	leases, leasesErr := coordinationv1client.NewForConfig(cluster)
	core, coreErr := corev1client.NewForConfig(cluster)
	// All three fail alike on a bad kubeconfig.
	return &sentinelChecker{admission: admission, leases: leases, core: core, now: now, out: out, opts: opts}, cmp.Or(admissionErr, leasesErr, coreErr)
}

// find reports whether the cluster has a sentinel: its binding, or writers that have lost theirs.
func (s *sentinelChecker) find(ctx context.Context) (bool, error) {
	binding, err := s.admission.ValidatingAdmissionPolicyBindings().Get(ctx, wire.PolicyName, metav1.GetOptions{})
	if err == nil {
		s.binding, s.namespace = binding, ptr.Deref(binding.Spec.ParamRef, admissionv1.ParamRef{}).Namespace
	}
	if s.namespace != "" || err != nil && !apierrors.IsNotFound(err) {
		return err == nil, err
	}
	named := fields.OneTermEqualSelector("metadata.name", wire.LeaseName)
	leases, err := s.leases.Leases(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: named.String()})
	if err != nil {
		return false, err
	}
	for i := range leases.Items {
		if lease := &leases.Items[i]; s.holder(lease) != "" {
			s.namespace = lease.Namespace
		}
	}
	return s.namespace != "", nil
}

func (s *sentinelChecker) holder(lease *coordinationv1.Lease) string {
	return election.ReadAnnotation(lease, s.now()).Holder
}

// check fails only if it is interrupted.
func (s *sentinelChecker) check(ctx context.Context) error {
	denies, lease := s.checkPolicy(ctx), s.checkLeader(ctx)
	nodes, nodesErr := s.core.Nodes().List(ctx, metav1.ListOptions{})
	pods, podsErr := s.core.Pods(s.namespace).List(ctx, metav1.ListOptions{})
	if err := cmp.Or(nodesErr, podsErr); err != nil {
		s.unreadable(checkAgents, err)
		nodes, pods = &corev1.NodeList{}, &corev1.PodList{}
	}
	s.removeLeftovers(ctx, nodes.Items)
	machines := slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool { return isTestNode(&node) })

	parameter, holds := s.checkParameter(ctx, pods.Items)
	if len(machines) > 0 {
		checkWriterSpread(s.out, parameter.Writers, pods.Items, machines)
		checkAgentCoverage(s.out, pods.Items, machines)
	}
	switch {
	case ctx.Err() != nil:
	case s.opts.SkipTestNodes:
		fmt.Fprintln(s.opts.Notes, "Skipping the test of whether the policy binds the node controller.")
	case !denies || !holds || lease == nil || len(machines) == 0:
		s.out.add(Unknown, checkBinds, "it is not tested whether the policy binds the node controller, since the sentinel is not seen to hold nodes",
			"Run this again when it does.")
	case lease.Annotations[hold.SinceAnnotation] != "":
		// The controller's passes then take long, so a Node that stays Ready would prove nothing.
		s.out.add(Unknown, checkBinds, "it is not tested whether the policy binds the node controller, since a hold is under way",
			"If the held nodes stay Ready, it does. Otherwise run this again after the hold.")
	default:
		return s.checkBinds(ctx, wire.PeriodsPerGrace*parameter.Period, workerZone(machines))
	}
	return context.Cause(ctx)
}

func (s *sentinelChecker) unreadable(check Check, err error) {
	s.out.add(Unknown, check, "the sentinel cannot be checked: "+err.Error(), "Run this again, with the right to read that.")
}

// checkPolicy reports whether the policy is set up to refuse.
func (s *sentinelChecker) checkPolicy(ctx context.Context) bool {
	policy, err := s.admission.ValidatingAdmissionPolicies().Get(ctx, wire.PolicyName, metav1.GetOptions{})
	switch {
	case s.binding == nil:
		s.out.add(Error, checkPolicy, "there is no ValidatingAdmissionPolicyBinding "+wire.PolicyName+", so no node is held", reinstallAdvice)
	case apierrors.IsNotFound(err):
		s.out.add(Error, checkPolicy, "there is no ValidatingAdmissionPolicy "+wire.PolicyName+", so no node is held", reinstallAdvice)
	case err != nil:
		s.unreadable(checkPolicy, err)
	default:
		return comparePolicy(s.out, policy.Spec, s.binding.Spec)
	}
	return false
}

func comparePolicy(out scope, policy admissionv1.ValidatingAdmissionPolicySpec, binding admissionv1.ValidatingAdmissionPolicyBindingSpec) (denies bool) {
	switch {
	case binding.PolicyName != wire.PolicyName || binding.ParamRef == nil || binding.ParamRef.Name != wire.ParameterName:
		out.add(Error, checkPolicy, "the binding names another policy or parameter, so no node is held", reinstallAdvice)
	case ptr.Deref(policy.FailurePolicy, admissionv1.Fail) != admissionv1.Ignore:
		out.add(Error, checkPolicy, "the policy's failurePolicy is not Ignore, so an error in it would refuse kubelets too", reinstallAdvice)
	case !slices.Contains(binding.ValidationActions, admissionv1.Deny):
		out.add(Warning, checkPolicy, "the binding does not deny, so no node is held", "Set sentinel.observeOnly=false when you have observed enough.")
	default:
		out.pass(checkPolicy, "the policy is bound, and denies")
		return true
	}
	return false
}

// checkLeader returns the election Lease if a writer holds it.
func (s *sentinelChecker) checkLeader(ctx context.Context) *coordinationv1.Lease {
	switch lease, err := s.leases.Leases(s.namespace).Get(ctx, wire.LeaseName, metav1.GetOptions{}); {
	case err != nil && !apierrors.IsNotFound(err):
		s.unreadable(checkWriters, err)
	case err != nil || s.holder(lease) == "":
		s.out.add(Error, checkWriters, "no writer leads, so no dead node is let go, and there is no fast failover", s.logAdvice())
	default:
		s.out.pass(checkWriters, fmt.Sprintf("%.100s leads", s.holder(lease)))
		return lease
	}
	return nil
}

func (s *sentinelChecker) logAdvice() string {
	return fmt.Sprintf("Check that the sentinel's writers run in the namespace %s and reach the API server, and read their logs.", s.namespace)
}

func (s *sentinelChecker) getParameter(ctx context.Context) (*corev1.ServiceAccount, error) {
	return s.core.ServiceAccounts(s.namespace).Get(ctx, wire.ParameterName, metav1.GetOptions{})
}

func (s *sentinelChecker) readParameter(ctx context.Context) (wire.Parameter, error) {
	account, err := s.getParameter(ctx)
	if err != nil {
		return wire.Parameter{}, err
	}
	return wire.ReadParameter(account), nil
}

// checkParameter also reports whether the parameter has the policy hold nodes, and is kept current.
func (s *sentinelChecker) checkParameter(ctx context.Context, pods []corev1.Pod) (_ wire.Parameter, holds bool) {
	account, err := s.getParameter(ctx)
	if apierrors.IsNotFound(err) {
		s.out.add(Error, checkParameter, fmt.Sprintf("there is no ServiceAccount %s/%s, so no node is held", s.namespace, wire.ParameterName), s.logAdvice())
		return wire.Parameter{}, false
	} else if err != nil {
		s.unreadable(checkParameter, err)
		return wire.Parameter{}, false
	}
	checkExtension(s.out, account)

	p := wire.ReadParameter(account)
	switch {
	case p.Expires.IsZero() && observesOnly(writerPods(p.Writers, pods)):
		s.out.add(Warning, checkParameter, "the sentinel only observes, so no node is held", "Set sentinel.observeOnly=false when you have observed enough.")
	case p.Expires.IsZero() && s.managerLeads(ctx):
		s.out.add(Warning, checkParameter, "the sentinel's hold stands down, since holdfast's controller manager holds the nodes",
			"Nothing needs doing. Fast failover goes on, and the sentinel takes over if the stock controller manager returns.")
	case p.Expires.IsZero():
		s.out.add(Error, checkParameter, "the parameter has no valid "+wire.ExpiresAnnotation+", so no node is held", s.logAdvice())
	case !s.expiryMoves(ctx, p):
		s.out.add(Error, checkParameter, "no writer moves the expiry, so the policy holds even dead nodes until "+p.Expires.Format(time.RFC3339)+", and none after that",
			s.logAdvice()+fmt.Sprintf(" To end the hold now: kubectl -n %s delete serviceaccount %s", s.namespace, wire.ParameterName))
	case p.LetGo.Has(wire.All):
		s.out.add(Warning, checkParameter, "all nodes are let go, since too many are to be listed", "Delete the Nodes whose machines are gone.")
	default:
		s.out.pass(checkParameter, fmt.Sprintf("the expiry moves, so a total cut would be held for %v", p.Expires.Sub(s.now()).Round(time.Minute)))
		return p, true
	}
	return p, false
}

func checkExtension(out scope, parameter *corev1.ServiceAccount) {
	text, given := parameter.Annotations[wire.ExtendAnnotation]
	if _, err := time.Parse(time.RFC3339, text); given && err != nil {
		out.add(Warning, checkParameter, fmt.Sprintf("%s is %.60q, which is no time and extends nothing", wire.ExtendAnnotation, text),
			"Write it in RFC 3339, as 2030-01-02T15:04:05Z, or remove it.")
	}
}

// expiryMoves waits for as long as an agent would before it takes the writers for gone.
func (s *sentinelChecker) expiryMoves(ctx context.Context, first wire.Parameter) bool {
	fmt.Fprintf(s.opts.Notes, "Waiting up to %v for the sentinel to move its policy's expiry.\n", 2*first.Period)
	return wait.PollUntilContextTimeout(ctx, time.Second/2, 2*first.Period, false, func(ctx context.Context) (bool, error) {
		p, err := s.readParameter(ctx)
		return err == nil && p.Expires.After(first.Expires), nil
	}) == nil
}

func (s *sentinelChecker) managerLeads(ctx context.Context) bool {
	return slices.ContainsFunc([]string{metav1.NamespaceSystem, s.namespace}, func(namespace string) bool {
		leases, err := s.leases.Leases(namespace).List(ctx, metav1.ListOptions{})
		return err == nil && slices.ContainsFunc(leases.Items, func(lease coordinationv1.Lease) bool {
			return strings.HasSuffix(s.holder(&lease), hold.ControllerManagerSuffix)
		})
	})
}

// removeLeftovers deletes the test Nodes of a run that was killed.
func (s *sentinelChecker) removeLeftovers(ctx context.Context, nodes []corev1.Node) {
	var names []string
	for i := range nodes {
		if isTestNode(&nodes[i]) {
			names = append(names, nodes[i].Name)
		}
	}
	if len(names) == 0 {
		return
	}
	if s.opts.SkipTestNodes {
		s.out.add(Warning, checkBinds, "another run has left the test Nodes "+someOf(names), deleteAdvice)
		return
	}
	fmt.Fprintf(s.opts.Notes, "Deleting %d test Nodes that another run has left.\n", len(names))
	if err := deleteTestNodes(ctx, s.core.Nodes(), names...); err != nil {
		s.out.add(Warning, checkBinds, err.Error(), deleteAdvice)
	}
}

func (s *sentinelChecker) checkBinds(ctx context.Context, grace time.Duration, zone string) error {
	test := newBindingTest(s.core.Nodes(), grace, s.readParameter)
	result, leftover := test.run(ctx, zone, s.opts.Notes)
	if ctx.Err() != nil {
		if leftover != nil {
			return fmt.Errorf("%w. %s", leftover, deleteAdvice)
		}
		return context.Cause(ctx)
	}
	if leftover != nil {
		s.out.add(Warning, checkBinds, leftover.Error(), deleteAdvice)
	}

	const cannotTell = "it cannot be told whether the policy binds the node controller: "
	switch _, unbound := errors.AsType[unboundError](result); {
	case result == nil:
		s.out.pass(checkBinds, "the policy binds the node controller, which marked a test Node that was let go, and not one that was held")
	case unbound:
		s.out.add(Error, checkBinds, "the policy does not bind the node controller, so no node is held: "+result.Error(),
			"The controller may run as another user: find that in the audit log's updates of nodes/status, and add it to sentinel.controllers. "+
				"If the provider exempts its controllers from admission policies, only fast failover works here.")
	case errors.Is(result, errNotMarked):
		s.out.add(Unknown, checkBinds, cannotTell+result.Error(), "Check that the controller manager runs, and that sentinel.nodeMonitorGracePeriod is its grace period.")
	default:
		s.out.add(Unknown, checkBinds, cannotTell+result.Error(),
			"Run this again, with the right to create, watch and delete Nodes. If this cluster allows no Node without a machine, only a real cut can tell.")
	}
	return nil
}
