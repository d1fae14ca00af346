package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/prober"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// ClusterName is what the commands call the hold on the cluster's own nodes.
const ClusterName = "cluster"

// The usual names of the controller manager's election Lease.
const (
	StockManagerLease = "kube-controller-manager"
	ChartManagerLease = "holdfast-controller-manager"
)

// forgetAfter is when the Lease of a controller manager that has gone is taken for a leftover.
const forgetAfter = time.Hour

// Part is a program that holds.
type Part string

// The values of Part.
const (
	Prober            Part = "prober"
	ControllerManager Part = "controller manager"
	Sentinel          Part = "sentinel"
)

// holder is a part that holds the cluster's own nodes, as its election Lease shows it.
type holder struct {
	part   Part
	lease  *coordinationv1.Lease
	record nodehold.Record
	// acting means that it has a leader which reaches the API server.
	acting    bool
	renewedAt time.Time
}

// cluster is one reading of the hold on the cluster's own nodes.
type cluster struct {
	holder
	// policy is zero unless the part is the sentinel.
	policy policy
	// nodes is empty if nodesErr is set.
	nodes    []NodeStatus
	nodesErr error
}

// policy is what the sentinel's parameter and binding say.
type policy struct {
	wire.Parameter
	// until is when it stops holding. It is zero if it holds nothing now, or err is set.
	until time.Time
	err   error
}

// off reports whether the sentinel's policy is known to refuse nothing.
func (c *cluster) off() bool {
	return c.part == Sentinel && c.policy.err == nil && c.policy.until.IsZero()
}

// TakenToHold reports whether the last holder, alive or not, was a controller manager that holds nodes.
func TakenToHold(lease coordinationv1.Lease) bool {
	return strings.HasSuffix(ptr.Deref(lease.Spec.HolderIdentity, ""), hold.ControllerManagerSuffix)
}

// holderOf reports whether lease is, or has been, that of a part which holds nodes.
func holderOf(lease *coordinationv1.Lease, now time.Time) (holder, bool) {
	leader := election.ReadAnnotation(lease, now)
	h := holder{part: ControllerManager, lease: lease, record: nodehold.ParseRecord(lease), renewedAt: leader.RenewedAt}
	_, hasHistory := lease.Annotations[incident.Annotation]
	switch {
	case lease.Name == prober.LeaseName:
		return h, false
	case lease.Name == wire.LeaseName:
		h.part, h.acting = Sentinel, leader.Holder != ""
		return h, true
	case TakenToHold(*lease):
		h.acting = leader.Holder != ""
		return h, true
	case lease.Spec.RenewTime == nil: // Without an election, nothing shows whether it runs.
		h.acting = true
	case leader.Holder != "": // The stock one has taken over, and only the history is of use.
		h.renewedAt = time.Time{}
	}
	return h, hasHistory || h.record.State != ""
}

// holders returns the parts that hold the cluster's own nodes, or have.
func (h *Host) holders(ctx context.Context) ([]holder, error) {
	list, err := h.leases.Leases(h.opts.LeaseNamespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.namespace!=kube-node-lease"})
	if apierrors.IsForbidden(err) {
		for _, name := range []string{StockManagerLease, ChartManagerLease, wire.LeaseName} {
			if lease, err := h.leases.Leases(cmp.Or(h.opts.LeaseNamespace, metav1.NamespaceSystem)).Get(ctx, name, metav1.GetOptions{}); err == nil {
				list.Items = append(list.Items, *lease)
			}
		}
	}
	var holders []holder
	for i := range list.Items {
		if found, ok := holderOf(&list.Items[i], h.clock.now()); ok {
			holders = append(holders, found)
		}
	}
	// The stock controller manager's Lease does not show that there is no other.
	if err != nil && len(holders) == 0 {
		return nil, fmt.Errorf("cannot look for the controller manager's or the sentinel's Lease: %w", err)
	}
	return holders, nil
}

// inCharge picks the holder that decides, or nil. The sentinel stands down for a controller manager.
func inCharge(holders []holder, now time.Time) (*holder, error) {
	rank := func(h holder) int {
		switch {
		case h.acting && h.part == ControllerManager && h.lease.Spec.RenewTime != nil:
			return 0
		case h.acting && h.part == Sentinel:
			return 1
		case h.acting, h.part == Sentinel:
			return 2
		default:
			return 3
		}
	}
	// During a leader migration, one process has a second Lease.
	second := func(h holder) int {
		if h.lease.Name == StockManagerLease || h.lease.Name == ChartManagerLease || h.record.State != "" {
			return 0
		}
		return 1
	}
	holders = slices.DeleteFunc(slices.Clone(holders), func(h holder) bool { return rank(h) == 3 && now.Sub(h.renewedAt) > forgetAfter })
	slices.SortStableFunc(holders, func(a, b holder) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(second(a), second(b)), b.renewedAt.Compare(a.renewedAt))
	})
	if len(holders) == 0 {
		return nil, nil
	}
	first := holders[0]
	for _, other := range holders[1:] {
		if other.acting && other.part == first.part && rank(other) == rank(first) && other.lease.Namespace != first.lease.Namespace {
			return nil, fmt.Errorf("a %s leads in both of the namespaces %s and %s; choose one with --lease-namespace", first.part, first.lease.Namespace, other.lease.Namespace)
		}
	}
	return &first, nil
}

// cluster returns nil if no part holds the cluster's own nodes.
func (h *Host) cluster(ctx context.Context) (*cluster, error) {
	holders, err := h.holders(ctx)
	if err != nil {
		return nil, err
	}
	chosen, err := inCharge(holders, h.clock.now())
	if chosen == nil {
		return nil, err
	}
	c := &cluster{holder: *chosen}
	var wg sync.WaitGroup
	if c.part == Sentinel {
		wg.Go(func() { c.policy = h.policy(ctx, c.lease.Namespace) })
	}
	c.nodes, c.nodesErr = h.nodes(ctx)
	wg.Wait()
	return c, nil
}

func (h *Host) policy(ctx context.Context, namespace string) policy {
	account, err := h.core.ServiceAccounts(namespace).Get(ctx, wire.ParameterName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return policy{}
	} else if err != nil {
		return policy{err: fmt.Errorf("cannot read the policy's parameter: %w", err)}
	}
	p := policy{Parameter: wire.ReadParameter(account)}
	if !p.HoldsUntil().After(h.clock.now()) {
		return p
	}
	switch binding, err := h.admission.ValidatingAdmissionPolicyBindings().Get(ctx, wire.PolicyName, metav1.GetOptions{}); {
	// Whoever may not read the binding has to go by the parameter.
	case apierrors.IsForbidden(err), err == nil && slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny):
		p.until = p.HoldsUntil()
	case err != nil && !apierrors.IsNotFound(err):
		p.err = fmt.Errorf("cannot read the policy's binding: %w", err)
	}
	return p
}

// absence says why a holder is not acting.
func (h holder) absence() string {
	who := "no controller manager of holdfast's is acting"
	if h.part == Sentinel {
		who = "no writer is connected"
	}
	if h.renewedAt.IsZero() {
		return who
	}
	return fmt.Sprintf("%s (the last was seen at %s)", who, timestamp(h.renewedAt))
}
