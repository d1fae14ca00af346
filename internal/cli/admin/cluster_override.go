package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

var errWriterIsBack = errors.New("a writer has just connected, and may go on holding; run this again")

// annotations are those to set, or to remove if nil.
type annotations map[string]*string

// patch returns a merge patch, which is unconditional if resourceVersion is empty.
func (a annotations) patch(resourceVersion string) []byte {
	type metadata struct {
		ResourceVersion string      `json:"resourceVersion,omitempty"`
		Annotations     annotations `json:"annotations"`
	}
	patch, _ := json.Marshal(map[string]metadata{"metadata": {resourceVersion, a}}) //nolint:errchkjson // Strings always encode.
	return patch
}

// clusterTask is the work on the cluster's own hold.
type clusterTask struct {
	*cluster
	host   *Host
	dryRun bool
}

func (t clusterTask) options() metav1.PatchOptions {
	// A field manager of its own, so that the write is not taken for a renewal.
	options := metav1.PatchOptions{FieldManager: "holdfast-orders"}
	if t.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

func (t clusterTask) annotateLease(ctx context.Context, a annotations) error {
	_, err := t.host.leases.Leases(t.lease.Namespace).Patch(ctx, t.lease.Name, types.MergePatchType, a.patch(""), t.options())
	return err
}

func (t clusterTask) annotateParameter(ctx context.Context, a annotations, resourceVersion string) error {
	_, err := t.host.core.ServiceAccounts(t.lease.Namespace).Patch(ctx, wire.ParameterName, types.MergePatchType, a.patch(resourceVersion), t.options())
	return err
}

// refresh replaces the reading, since a question may have stood for minutes.
func (t clusterTask) refresh(ctx context.Context) error {
	c, err := t.host.cluster(ctx)
	if c == nil {
		return cmp.Or(err, ErrNoCluster)
	}
	*t.cluster = *c
	return nil
}

// await reads the Lease until done, and leaves the last reading in t.
func (t clusterTask) await(ctx context.Context, done func() bool) error {
	for began := time.Now(); !t.dryRun && !done(); {
		if time.Since(began) > confirmTimeout || worker.Sleep(ctx, pollInterval) != nil {
			if !t.acting {
				return fmt.Errorf("the order is stored, but %s", t.absence())
			}
			return fmt.Errorf("the order is stored, but the %s has not taken it up; it may be of an older version", t.part)
		}
		t.readLease(ctx)
	}
	return nil
}

// readLease keeps the last reading if it fails.
func (t clusterTask) readLease(ctx context.Context) {
	if lease, err := t.host.leases.Leases(t.lease.Namespace).Get(ctx, t.lease.Name, metav1.GetOptions{}); err == nil {
		t.holder, _ = holderOf(lease, t.host.clock.now())
	}
}

// byPolicyAlone reports whether only the sentinel's parameter decides, since no writer is connected.
func (t clusterTask) byPolicyAlone() bool { return t.part == Sentinel && !t.acting }

func (t clusterTask) result(outcome Outcome, detail string, err error) Result {
	if err != nil {
		outcome, detail = Failed, err.Error()
	}
	return Result{Name: ClusterName, Part: t.part, Outcome: outcome, Detail: terminal.Safe(detail), DryRun: t.dryRun}
}

// hold extends the sentinel's policy too, since the planned work may cut off its writers.
func (t clusterTask) hold(ctx context.Context, selection Selection, until time.Time) Result {
	if t.off() {
		return t.result(selection.ineligible(), "the sentinel's policy holds nothing, which no order can change; run holdfast explain "+ClusterName, nil)
	}
	var err error
	if t.part == Sentinel {
		err = t.annotateParameter(ctx, annotations{wire.ExtendAnnotation: new(timestamp(until))}, "")
	}
	if err == nil {
		err = t.annotateLease(ctx, annotations{hold.UntilAnnotation: new(timestamp(until)), nodehold.ReleaseAnnotation: nil})
	}
	if err == nil {
		err = t.await(ctx, func() bool { return t.byPolicyAlone() || t.acting && t.record.State == hold.StatePlanned })
	}
	connected := t.where(func(n NodeStatus) bool { return n.worker && !n.Late && !n.RenewedAt.IsZero() })
	if err == nil && t.byPolicyAlone() && len(connected) > 0 {
		err = fmt.Errorf("the order is stored, but %s while %s, so an agent is about to end the hold; look at the writers' pods",
			t.absence(), count(len(connected), "worker still renews", "workers still renew"))
	}
	detail := "until " + timestamp(until)
	if t.byPolicyAlone() && t.policy.Expires.After(until) {
		detail = "until " + timestamp(t.policy.Expires) + ", when the policy expires anyway"
	}
	if t.byPolicyAlone() {
		detail += "; no writer is connected, so the policy alone holds"
	}
	return t.result(Held, detail, err)
}

// held reports whether there is anything to release.
func (c *cluster) held(now time.Time) bool {
	byPolicy := c.part == Sentinel && !c.acting && !c.off() && (c.nodesErr != nil || slices.ContainsFunc(c.nodes, NodeStatus.atRisk))
	return byPolicy || now.Before(c.record.HoldUntil) || c.record.State != "" && c.record.State != hold.StateReleased && !c.off()
}

func (t clusterTask) release(ctx context.Context) Result {
	if err := t.refresh(ctx); err != nil {
		return t.result(Failed, "", err)
	}
	atRisk := len(t.where(NodeStatus.atRisk))
	switch {
	case t.held(t.host.clock.now()):
	case t.record.State == hold.StateReleased:
		return t.result(Skipped, "it has been released already", nil)
	case atRisk > 0 && t.acting:
		return t.result(Skipped, fmt.Sprintf("it is not held, though %s late; --node releases a node ahead of a hold", count(atRisk, "node is", "nodes are")), nil)
	default:
		return t.result(Skipped, "it is not held", nil)
	}

	order, since := annotations{hold.UntilAnnotation: nil}, t.record.Since
	if t.record.State != "" {
		order[nodehold.ReleaseAnnotation] = new("true")
	}
	err := t.annotateLease(ctx, order)
	if err == nil && !t.policy.until.IsZero() {
		err = t.annotateParameter(ctx, annotations{wire.ExtendAnnotation: nil}, "")
	}
	if err == nil {
		err = t.await(ctx, func() bool {
			return t.byPolicyAlone() || t.acting && (t.record.State == hold.StateReleased || t.record.State == "" || !t.record.Since.Equal(since))
		})
	}
	switch {
	case err == nil && t.byPolicyAlone():
		err = t.deleteParameter(ctx)
		return t.result(Released, "no writer is connected, so the policy's parameter is deleted; late nodes go NotReady now, and nothing is held until a writer is back", err)
	case atRisk == 0 && t.nodesErr == nil:
		return t.result(Released, "no node was held", err)
	default:
		return t.result(Released, "late nodes go NotReady unless they renew within the grace period", err)
	}
}

// deleteParameter reads the Lease after the parameter, so a writer that has come back shows
// either there, or as a conflict.
func (t clusterTask) deleteParameter(ctx context.Context) error {
	accounts := t.host.core.ServiceAccounts(t.lease.Namespace)
	account, err := accounts.Get(ctx, wire.ParameterName, metav1.GetOptions{})
	if err == nil {
		if t.readLease(ctx); t.acting {
			return errWriterIsBack
		}
		unchanged := &metav1.Preconditions{ResourceVersion: &account.ResourceVersion}
		err = accounts.Delete(ctx, wire.ParameterName, metav1.DeleteOptions{Preconditions: unchanged, DryRun: t.options().DryRun})
	}
	switch {
	case apierrors.IsConflict(err):
		return errWriterIsBack
	case apierrors.IsNotFound(err):
		return nil
	default:
		return err
	}
}

// ReleaseNodes leaves some of the cluster's own nodes to Kubernetes, until their annotation is removed.
func (h *Host) ReleaseNodes(ctx context.Context, names []string, dryRun bool) ([]Result, error) {
	c, err := h.cluster(ctx)
	switch {
	case err != nil:
		return nil, err
	case c == nil:
		return nil, fmt.Errorf("%w; the prober releases only whole tenants", ErrNoCluster)
	case c.nodesErr != nil:
		return nil, c.nodesErr
	}
	for _, name := range names {
		if !slices.ContainsFunc(c.nodes, func(n NodeStatus) bool { return n.Name == name }) {
			return nil, fmt.Errorf("there is no node %q", name)
		}
	}
	if err := h.confirm(ctx, nodesAtRisk(c.where(func(n NodeStatus) bool { return n.atRisk() && slices.Contains(names, n.Name) })), dryRun); err != nil {
		return nil, err
	}

	t, results := clusterTask{c, h, dryRun}, []Result{}
	if err := t.refresh(ctx); err != nil {
		return nil, err
	}
	for _, name := range names {
		order := annotations{hold.OverrideAnnotation: new(string(hold.OverrideRelease))}
		_, err := h.core.Nodes().Patch(ctx, name, types.MergePatchType, order.patch(""), t.options())
		if err == nil && t.byPolicyAlone() && !t.off() {
			err = t.letGo(ctx, name)
		}
		result := t.result(Released, "it is never held until you run: "+h.undoOverride(name), err)
		result.Name, result.Node = name, true
		results = append(results, result)
	}
	return results, nil
}

// letGo does what a writer would on seeing the node's override.
func (t clusterTask) letGo(ctx context.Context, node string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		account, err := t.host.core.ServiceAccounts(t.lease.Namespace).Get(ctx, wire.ParameterName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		p := wire.ReadParameter(account)
		if !p.Holds(node) {
			return nil
		}
		return t.annotateParameter(ctx, annotations{wire.LetGoAnnotation: new(wire.FormatLetGo(p.LetGo.Insert(node)))}, account.ResourceVersion)
	})
}

func (h *Host) undoOverride(node string) string {
	return h.commandLine("kubectl", "annotate", "node", node, hold.OverrideAnnotation+"-")
}
