package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/prober"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

// gardenNamespace has the prober's Lease unless a flag of the prober moves it.
const gardenNamespace = "garden"

// ProberState is what the Lease shows of the prober.
type ProberState string

// The values of ProberState.
const (
	// Acting means that a prober leads, and that its report is current.
	Acting ProberState = "acting"
	// Absent means that none does, as far as the Lease shows.
	Absent ProberState = "absent"
	// Foreign means that the Lease's holder posts no report.
	Foreign ProberState = "foreign"
	// Unknown means that the Lease or its report cannot be read.
	Unknown ProberState = "unknown"
)

// Leader is the prober as its Lease shows it.
type Leader struct {
	State ProberState
	// Why explains any State but Acting.
	Why string
	// Lease is empty if there is none. Holder is empty without an election.
	Lease  types.NamespacedName
	Holder string
	// Report is the last that was posted, however old. [Leader.View] has only
	// what can be believed.
	Report status.Report

	lease *coordinationv1.Lease // nil if Lease is empty
	views map[types.NamespacedName]status.Tenant
}

// View returns the leader's current view of a tenant, if it has one.
func (l Leader) View(id types.NamespacedName) (status.Tenant, bool) {
	view, ok := l.views[id]
	return view, ok
}

// Leader reads the Lease. Failing that is no error, since the commands matter
// most when the prober is in trouble.
func (h *Host) Leader(ctx context.Context) Leader {
	leases, err := h.electionLeases(ctx)
	if err != nil {
		return Leader{State: Unknown, Why: fmt.Sprintf("cannot read the prober's Lease: %v", err)}
	}
	return leaderOf(leases, h.clock.now())
}

func (h *Host) electionLeases(ctx context.Context) ([]coordinationv1.Lease, error) {
	namespace := h.opts.ProberNamespace
	var denied error
	if namespace == "" {
		named := fields.OneTermEqualSelector("metadata.name", prober.LeaseName)
		list, err := h.leases.Leases(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: named.String()})
		if !apierrors.IsForbidden(err) {
			return list.Items, err
		}
		namespace, denied = gardenNamespace, fmt.Errorf("%w; pass --prober-namespace", err)
	}
	lease, err := h.leases.Leases(namespace).Get(ctx, prober.LeaseName, metav1.GetOptions{})
	switch {
	case err == nil:
		return []coordinationv1.Lease{*lease}, nil
	case denied != nil || apierrors.IsNotFound(err):
		return nil, denied
	default:
		return nil, err
	}
}

// leaderOf goes by the Lease that was renewed last. Others are left over from
// earlier installations, unless they are in use too.
func leaderOf(leases []coordinationv1.Lease, now time.Time) Leader {
	if len(leases) == 0 {
		return Leader{State: Absent, Why: "no prober is acting: there is no Lease " + prober.LeaseName}
	}
	var inUse []string
	for _, lease := range leases {
		if n := election.ReadAnnotation(&lease, now); n.Current || n.Foreign {
			inUse = append(inUse, lease.Namespace)
		}
	}
	if len(inUse) > 1 {
		return Leader{State: Unknown, Why: fmt.Sprintf("probers lead in the namespaces %s; choose one with --prober-namespace", strings.Join(inUse, " and "))}
	}
	lease := slices.MaxFunc(leases, func(a, b coordinationv1.Lease) int {
		return election.ReadAnnotation(&a, now).RenewedAt.Compare(election.ReadAnnotation(&b, now).RenewedAt)
	})

	annotation := election.ReadAnnotation(&lease, now)
	l := Leader{Lease: types.NamespacedName{Namespace: lease.Namespace, Name: lease.Name}, Holder: annotation.Holder, lease: &lease}
	var err error
	switch l.Report, err = status.Decode(annotation.Text); {
	case annotation.Foreign:
		l.State = Foreign
		l.Why = fmt.Sprintf("the Lease %s is held by %.100s, which posts no report: it may be dependency-watchdog, or an older holdfast", l.Lease, l.Holder)
	case annotation.RenewedAt.IsZero():
		l.State, l.Why = Absent, fmt.Sprintf("no prober is acting: none has taken the Lease %s yet", l.Lease)
	case !annotation.Current:
		l.State = Absent
		l.Why = fmt.Sprintf("no prober is acting: the Lease %s was last renewed at %s", l.Lease, timestamp(annotation.RenewedAt))
	case err != nil:
		l.State, l.Why = Unknown, fmt.Sprintf("cannot read the prober's report: %v", err)
	default:
		l.State, l.views = Acting, map[types.NamespacedName]status.Tenant{}
		for _, t := range l.Report.Tenants {
			l.views[types.NamespacedName{Namespace: t.Namespace, Name: t.Name}] = t
		}
	}
	return l
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
