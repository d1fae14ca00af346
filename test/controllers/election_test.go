package controllers

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const electionLease = "kube-controller-manager"

// Faster than Kubernetes' defaults, with slack for a busy machine.
var briskElection = []string{"--leader-elect-lease-duration=10s", "--leader-elect-renew-deadline=9s", "--leader-elect-retry-period=1s"}

// An arena is a cluster with no controller manager but those that a test starts.
type arena struct {
	*lab.Cluster
	leases coordinationclient.LeaseInterface
}

func newArena(t *testing.T, apiServerArgs ...string) *arena {
	cluster, err := labtest.New(t).StartCluster(t.Context(), "arena", lab.ClusterOptions{APIServerArgs: apiServerArgs})
	labtest.Must(t, err)
	return &arena{cluster, cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem)}
}

// run runs a subtest that starts with no Lease. Subtests take turns because the
// stock RBAC allows a Lease of only one name.
func (a *arena) run(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		labtest.Must(t, a.leases.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "!apiserver.kubernetes.io/identity"}))
		test(t)
	})
}

func TestElections(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	a.run(t, "MixedRollout", a.testMixedRollout)
	a.run(t, "LostLease", a.testLostLease)
	a.run(t, "ReleaseOnExit", a.testReleaseOnExit)
	a.run(t, "ControllerSwitchedOff", a.testControllerSwitchedOff)
}

func (r *rig) testLease(t *testing.T) {
	labtest.Eventually(t, "the election", r.manager.leads)
	leases := r.CoordinationV1().Leases(metav1.NamespaceSystem)
	first := await(t, leases, electionLease, "a holder", isHeld)
	await(t, leases, electionLease, "a renewal", func(l *coordinationv1.Lease) bool {
		return holder(l) == holder(first) && l.Spec.RenewTime.After(first.Spec.RenewTime.Time)
	})
}

func (a *arena) testMixedRollout(t *testing.T) {
	old := stock.start(t, a.Cluster, briskElection...)
	a.awaitWork(t, old)
	stockChecks, err := old.checks(t.Context())
	labtest.Must(t, err)

	replacement := a.takeOver(t, old, holdfast)
	replacement.awaitChecks(t, sets.List(stockChecks)...)
	a.takeOver(t, replacement, stock)
}

// takeOver starts p, sees it stand by while the leader lives, and kills the leader.
func (a *arena) takeOver(t *testing.T, leader *manager, p program) *manager {
	t.Helper()
	before := await(t, a.leases, electionLease, "a holder", isHeld)
	standby := p.start(t, a.Cluster, briskElection...)
	labtest.Throughout(t, 3*time.Second, fmt.Sprint(p, " to stand by"), func(ctx context.Context) error {
		checks, err := standby.checks(ctx)
		return errors.Join(err,
			expect(!checks.Has("serviceaccount-controller"), "it has started controllers"),
			expect(standby.leads(ctx) != nil, "it leads"),
			leader.leads(ctx))
	})

	leader.Kill()
	await(t, a.leases, electionLease, "a new holder", func(l *coordinationv1.Lease) bool { return isHeld(l) && holder(l) != holder(before) })
	a.awaitWork(t, standby)
	return standby
}

func (a *arena) testLostLease(t *testing.T) {
	m := holdfast.start(t, a.Cluster, briskElection...)
	a.awaitWork(t, m)
	_, err := a.leases.Patch(t.Context(), electionLease, types.MergePatchType,
		[]byte(`{"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}}`), metav1.PatchOptions{})
	labtest.Must(t, err)

	if code := m.awaitExit(t); code != 1 {
		t.Errorf("exit code %d, want 1", code)
	}
	if log := lab.Tail(m.LogPath(), 20); !strings.Contains(log, "leaderelection lost") {
		t.Errorf("the log does not say why it exited:\n%s", log)
	}
}

func (a *arena) testReleaseOnExit(t *testing.T) {
	m := holdfast.start(t, a.Cluster, "--feature-gates=ControllerManagerReleaseLeaderElectionLockOnExit=true")
	a.awaitWork(t, m)
	labtest.Must(t, m.Signal(syscall.SIGTERM))

	if code := m.awaitExit(t); code != 0 {
		t.Errorf("exit code %d, want 0", code)
	}
	if lease := await(t, a.leases, electionLease, "the Lease", exists); isHeld(lease) {
		t.Errorf("%s still holds the Lease", holder(lease))
	}
}

// awaitWork waits until m leads and its controllers run. All are built before any runs.
func (a *arena) awaitWork(t *testing.T, m *manager) {
	t.Helper()
	labtest.Eventually(t, "the election", m.leads)
	a.awaitServedNamespace(t)
}

// awaitServedNamespace returns a new namespace, once it has its default account.
func (a *arena) awaitServedNamespace(t *testing.T) string {
	t.Helper()
	ns := newNamespace(t, a.Client)
	await(t, a.Client.CoreV1().ServiceAccounts(ns), "default", "the controllers to run", exists)
	return ns
}

func (m *manager) awaitExit(t *testing.T) (code int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	err := m.Wait(ctx)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	labtest.Must(t, err)
	return 0
}

func holder(l *coordinationv1.Lease) string { return ptr.Deref(l.Spec.HolderIdentity, "") }
func isHeld(l *coordinationv1.Lease) bool   { return holder(l) != "" }
