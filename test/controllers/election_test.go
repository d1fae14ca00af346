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
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const electionLease = "kube-controller-manager"

// Faster than Kubernetes' defaults, with slack for a busy machine.
var quickElection = []string{"--leader-elect-lease-duration=10s", "--leader-elect-renew-deadline=9s", "--leader-elect-retry-period=1s"}

// run runs a subtest that starts with no Lease. Subtests run one after the other
// because the stock RBAC allows a Lease of only one name.
func (r *rig) run(name string, test func(*rig)) {
	r.Must(r.leases.DeleteCollection(r.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "!apiserver.kubernetes.io/identity"}))
	r.Run(name, func(t *testing.T) { test(r.forTest(t)) })
}

func TestElections(t *testing.T) {
	t.Parallel()
	r := newRig(t, lab.ClusterOptions{})
	r.run("MixedRollout", (*rig).testMixedRollout)
	r.run("LostLease", (*rig).testLostLease)
	r.run("ReleaseOnExit", (*rig).testReleaseOnExit)
	r.run("ControllerSwitchedOff", (*rig).testControllerSwitchedOff)
}

func (r *rig) testLease() {
	r.Eventually("the election", r.manager.leads)
	first := await(r.T, r.leases, electionLease, "a holder", isHeld)
	await(r.T, r.leases, electionLease, "a renewal", func(l *coordinationv1.Lease) bool {
		return holder(l) == holder(first) && l.Spec.RenewTime.After(first.Spec.RenewTime.Time)
	})
}

func (r *rig) testMixedRollout() {
	old := r.start(stock, quickElection...)
	r.awaitWork(old)
	stockChecks, err := old.checks(r.Context())
	r.Must(err)

	replacement := r.takeOver(old, holdfast)
	replacement.awaitChecks(r.T, sets.List(stockChecks)...)
	r.takeOver(replacement, stock)
}

// takeOver starts p, sees it stand by while the leader lives, and kills the leader.
func (r *rig) takeOver(leader *manager, p program) *manager {
	r.Helper()
	before := await(r.T, r.leases, electionLease, "a holder", isHeld)
	standby := r.start(p, quickElection...)
	r.Throughout(3*time.Second, fmt.Sprint(p, " to stand by"), func(ctx context.Context) error {
		checks, err := standby.checks(ctx)
		return errors.Join(err,
			labtest.Expect(nil, !checks.Has("serviceaccount-controller"), "it has started controllers"),
			labtest.Expect(nil, standby.leads(ctx) != nil, "it leads"),
			leader.leads(ctx))
	})

	leader.Kill()
	await(r.T, r.leases, electionLease, "a new holder", func(l *coordinationv1.Lease) bool { return isHeld(l) && holder(l) != holder(before) })
	r.awaitWork(standby)
	return standby
}

func (r *rig) testLostLease() {
	m := r.start(holdfast, quickElection...)
	r.awaitWork(m)
	_, err := r.leases.Patch(r.Context(), electionLease, types.MergePatchType,
		[]byte(`{"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}}`), metav1.PatchOptions{})
	r.Must(err)

	if code := m.awaitExit(r.T); code != 1 {
		r.Errorf("exit code %d, want 1", code)
	}
	if log := lab.Tail(m.LogPath(), 20); !strings.Contains(log, "leaderelection lost") {
		r.Errorf("the log does not say why it exited:\n%s", log)
	}
}

func (r *rig) testReleaseOnExit() {
	m := r.start(holdfast, "--feature-gates=ControllerManagerReleaseLeaderElectionLockOnExit=true")
	r.awaitWork(m)
	r.Must(m.Signal(syscall.SIGTERM))

	if code := m.awaitExit(r.T); code != 0 {
		r.Errorf("exit code %d, want 0", code)
	}
	if lease := await(r.T, r.leases, electionLease, "the Lease", exists); isHeld(lease) {
		r.Errorf("%s still holds the Lease", holder(lease))
	}
}

// awaitWork waits until m leads and its controllers run. All are built before any runs.
func (r *rig) awaitWork(m *manager) {
	r.Helper()
	r.Eventually("the election", m.leads)
	r.awaitServedNamespace()
}

// awaitServedNamespace returns a new namespace, once it has its default account.
func (r *rig) awaitServedNamespace() string {
	r.Helper()
	ns := create(r.T, r.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}).Name
	await(r.T, r.CoreV1().ServiceAccounts(ns), "default", "the controllers to run", exists)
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
