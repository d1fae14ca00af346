package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// sentinelCluster has three nodes, all cut off for two minutes, and a user who may list no Secret.
// Under synctest, the time is 2000-01-01T00:00:00Z.
type sentinelCluster struct {
	host  *Host
	notes strings.Builder

	mu     sync.Mutex
	lease  coordinationv1.Lease
	policy map[string]string
	writes []string
	// answers take the place of the usual ones, by the path's last element.
	answers map[string]kubetest.Server
}

func heldLease(namespace, name, holder string, age time.Duration) coordinationv1.Lease {
	return coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(40)), RenewTime: &metav1.MicroTime{Time: time.Now().Add(-age)}},
	}
}

func newSentinelCluster(confirm bool) *sentinelCluster {
	c := &sentinelCluster{
		lease:   heldLease("holdfast-system", "holdfast-sentinel", "writer", 2*time.Minute),
		policy:  map[string]string{"holdfast.dev/expires": "2000-01-01T00:28:00Z", "holdfast.dev/let-go": "old"},
		answers: map[string]kubetest.Server{},
	}
	c.host = kubetest.Must(NewHost(kubetest.Server(c.serve).Config(), Options{
		Notes: &c.notes, Flags: []string{"--context", "it's"}, Confirm: func(_ context.Context, warn func()) bool { warn(); return confirm },
	}))
	return c
}

func (c *sentinelCluster) serve(r *http.Request) (runtime.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := path.Base(r.URL.Path)
	if r.Method == http.MethodPatch {
		c.writes = append(c.writes, name+" "+strings.TrimPrefix(string(kubetest.Must(io.ReadAll(r.Body))), `{"metadata":{"annotations":`))
	} else if r.Method != http.MethodGet {
		c.writes = append(c.writes, r.Method+" "+name)
	}
	var nodes corev1.NodeList
	var leases coordinationv1.LeaseList
	for i, zone := range []string{"a", "a", "\x1b[2J"} {
		name := fmt.Sprint("node-", i)
		nodes.Items = append(nodes.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: zone}}})
		leases.Items = append(leases.Items, heldLease(corev1.NamespaceNodeLease, name, name, 2*time.Minute))
	}
	if strings.Contains(r.URL.Path, "policybindings") {
		name = "binding"
	}
	switch {
	case c.answers[name] != nil:
		return c.answers[name](r)
	case name == "binding":
		return bindingWith(admissionv1.Deny), nil
	case name == "secrets":
		return nil, apierrors.NewForbidden(corev1.Resource(name), "", nil)
	case name == "nodes":
		return &nodes, nil
	case strings.Contains(r.URL.Path, corev1.NamespaceNodeLease):
		return &leases, nil
	case name == "leases" && !strings.Contains(r.URL.RawQuery, "dwd-prober"):
		return &coordinationv1.LeaseList{Items: []coordinationv1.Lease{c.lease}}, nil
	case name == c.lease.Name:
		return &c.lease, nil
	case name == "holdfast-sentinel-hold":
		return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Annotations: c.policy}}, nil
	default:
		return &corev1.SecretList{}, nil // reads as an empty anything
	}
}

func bindingWith(action admissionv1.ValidationAction) *admissionv1.ValidatingAdmissionPolicyBinding {
	return &admissionv1.ValidatingAdmissionPolicyBinding{Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{ValidationActions: []admissionv1.ValidationAction{action}}}
}

func TestSentinelWithNoWriter(t *testing.T) {
	all := Selection{Cluster: true}
	for name, test := range map[string]struct {
		declines, expired bool
		run               func(context.Context, *Host) (any, error)
		want              string
		writes            []string
	}{
		"status": {
			run:  func(ctx context.Context, h *Host) (any, error) { return h.Status(ctx, all) },
			want: `"state":"holding","since":"1999-12-31T23:58:00Z".*no writer is connected.*holds until 2000-01-01T00:28:00Z","nodes":{"late":3,"counted":3}`,
		},
		"explain": {
			run: func(ctx context.Context, h *Host) (any, error) {
				return h.Explain(ctx, Selection{Names: []string{"cluster"}})
			},
			want: `zone: a 2/2, .\[2J 1/1.*until 2000-01-01T00:28:00Z \(in 28m\).*holdfast hold cluster --for 2h --context 'it'\\\\''s'`,
		},
		"hold": {
			run:  func(ctx context.Context, h *Host) (any, error) { return h.Hold(ctx, all, time.Hour, false) },
			want: `"outcome":"held"`,
			writes: []string{
				`holdfast-sentinel-hold {"holdfast.dev/extend-until":"2000-01-01T01:00:02Z"}}}`,
				`holdfast-sentinel {"holdfast.dev/hold-until":"2000-01-01T01:00:02Z","holdfast.dev/release":null}}}`,
			},
		},
		"hold, too late": {
			expired: true,
			run: func(ctx context.Context, h *Host) (any, error) {
				return h.Hold(ctx, Selection{Names: []string{"cluster"}}, time.Hour, false)
			},
			want: `"outcome":"failed".*holds nothing`,
		},
		"release": {
			run:  func(ctx context.Context, h *Host) (any, error) { return h.Release(ctx, all, false) },
			want: `"outcome":"released".*3 nodes are late and still Ready.*node-0, node-1, node-2`,
			writes: []string{
				`holdfast-sentinel {"holdfast.dev/hold-until":null}}}`, `holdfast-sentinel-hold {"holdfast.dev/extend-until":null}}}`, "DELETE holdfast-sentinel-hold",
			},
		},
		"release, declined": {
			declines: true,
			run:      func(ctx context.Context, h *Host) (any, error) { return h.Release(ctx, all, false) },
			want:     "nothing was released",
		},
		"release of a node": {
			run:    func(ctx context.Context, h *Host) (any, error) { return h.ReleaseNodes(ctx, []string{"node-1"}, false) },
			want:   `"outcome":"released"`,
			writes: []string{`node-1 {"holdfast.dev/override":"release"}}}`, `holdfast-sentinel-hold {"holdfast.dev/let-go":"node-1,old"}}}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newSentinelCluster(!test.declines)
				if test.expired {
					c.policy["holdfast.dev/expires"] = "1999-12-31T23:59:00Z"
				}
				output, err := test.run(t.Context(), c.host)
				got := fmt.Sprint(string(kubetest.Must(json.Marshal(output))), " ", err, " ", c.notes.String())
				if !regexp.MustCompile(test.want).MatchString(got) || strings.Contains(got, `\u001b`) || strings.Contains(got, "prober is acting\n") {
					t.Errorf("got %s", got)
				}
				if !slices.Equal(c.writes, test.writes) {
					t.Errorf("wrote %q", c.writes)
				}
			})
		})
	}
}

func TestAHoldThatTheLeaderIgnoresFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newSentinelCluster(true)
		c.lease = heldLease("kube-system", "kube-controller-manager", "a-holdfast", 0)
		results := kubetest.Must(c.host.Hold(t.Context(), Selection{Names: []string{"cluster"}}, time.Hour, false))
		if len(results) != 1 || results[0].Outcome != Failed || !strings.Contains(results[0].Detail, "controller manager has not taken it up") {
			t.Errorf("got %+v", results)
		}
	})
}

func TestWhoIsInCharge(t *testing.T) {
	sentinel, manager := heldLease("h", "holdfast-sentinel", "w", 0), heldLease("kube-system", "kube-controller-manager", "m-holdfast", 0)
	stock := heldLease("kube-system", "kube-controller-manager", "m", 0)
	stock.Annotations = map[string]string{incident.Annotation: "left behind"}
	for _, c := range []struct {
		want   string
		leases []coordinationv1.Lease
	}{
		{"nobody", []coordinationv1.Lease{stock, heldLease("h", "holdfast-controller-manager", "m-holdfast", 2*time.Hour)}},
		{"kube-controller-manager", []coordinationv1.Lease{sentinel, heldLease("kube-system", "cloud-migration", "m-holdfast", 0), manager}},
		{"holdfast-sentinel", []coordinationv1.Lease{heldLease("kube-system", "kube-controller-manager", "m-holdfast", time.Minute), sentinel}},
		{"unelected", []coordinationv1.Lease{{ObjectMeta: metav1.ObjectMeta{Name: "unelected", Annotations: map[string]string{incident.Annotation: ""}}}}},
		{"--lease-namespace", []coordinationv1.Lease{sentinel, heldLease("other", "holdfast-sentinel", "w", 0)}},
	} {
		var holders []holder
		for _, lease := range c.leases {
			if h, ok := holderOf(&lease, time.Now()); ok {
				holders = append(holders, h)
			}
		}
		got := "nobody"
		if h, err := inCharge(holders, time.Now()); err != nil {
			got = err.Error()
		} else if h != nil {
			got = h.lease.Name
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestAReleaseWarnsOnlyOfNodesThatAHoldMayBeKeepingReady(t *testing.T) {
	for _, c := range []struct {
		view status.Tenant
		want string
	}{
		{status.Tenant{Held: true, Late: 10, Marked: 3}, "[east/blue: 7 nodes are late and still Ready, and may be alive]"},
		{status.Tenant{Held: true, State: status.StateBlind}, "[east/blue: it is not known whether its nodes renew]"},
		{status.Tenant{Held: true, Late: 10, Marked: 10}, "[]"},
		{status.Tenant{Held: true}, "[]"},
		{status.Tenant{Late: 1}, "[]"},
	} {
		r := reading{Snapshot: Snapshot{
			Leader:  Leader{State: Acting, views: map[types.NamespacedName]status.Tenant{blue: c.view}},
			Tenants: []TenantRecords{{Tenant: tenant.Tenant{NamespacedName: blue}}},
		}}
		if got := fmt.Sprint(r.risks(noon)); got != c.want {
			t.Errorf("%+v: got %s", c.view, got)
		}
	}

	justHeld := reading{Snapshot: Snapshot{
		Leader:  Leader{State: Acting, views: map[types.NamespacedName]status.Tenant{blue: {State: status.StateHealthy}}},
		Tenants: []TenantRecords{{Tenant: tenant.Tenant{NamespacedName: blue}, Records: []dependent.Record{{Held: true}}}},
	}}
	if len(justHeld.risks(noon)) != 1 {
		t.Error("no warning for a hold that the report does not show yet")
	}
}

func TestAnIncidentSaysHowEarlyAndWhatItMissed(t *testing.T) {
	i := newIncident(&incident.Incident{
		Tenant: "east/\x1b", Began: noon.Unix(), Due: new(incident.Offset(20)), Late: 3, Marked: 3, Missed: 3,
		Timeline: []incident.Step{
			{Kind: incident.Entered, Name: string(hold.StateHolding), Nodes: 3},
			{At: 2, Kind: incident.ScaledDown, Name: "mcm"}, {At: 31, Kind: incident.ScaledDown, Name: "kcm"}, {At: 90, Kind: incident.Ended},
		},
	}, Prober, true, noon.Add(time.Hour))
	got := []string{i.Subject(), i.Outcome}
	for _, s := range i.Timeline {
		got = append(got, s.Describe(terminal.Safe))
	}
	if want := []string{
		"east/\uFFFD", "missed 3 nodes, which went NotReady during the hold", "holding, with 3 nodes late",
		"scaled down mcm, 18s before the first node was due to go NotReady", "the first late node's grace period ran out",
		"scaled down kcm, 11s after the first node was due to go NotReady", "a new leader found that it had ended",
	}; !slices.Equal(got, want) || i.Ongoing || !i.Ended.IsZero() {
		t.Errorf("got %q, of %+v", got, i)
	}
}
