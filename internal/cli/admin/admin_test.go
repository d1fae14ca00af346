package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

var (
	noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
	blue = types.NamespacedName{Namespace: "east", Name: "blue"}
)

func lease(namespace, annotation string, age time.Duration) coordinationv1.Lease {
	return coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "l", Annotations: map[string]string{
			"holdfast.dev/notice": annotation, "holdfast.dev/notice-by": "a", "holdfast.dev/notice-for": "12s",
		}},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: new("a"), RenewTime: &metav1.MicroTime{Time: noon.Add(-age)}},
	}
}

func encode(view status.Tenant) string {
	view.Namespace, view.Name = blue.Namespace, blue.Name
	return kubetest.Must(status.Report{Tenants: []status.Tenant{view}}.Encode())
}

func TestOnlyACurrentReportGivesAState(t *testing.T) {
	healthy := encode(status.Tenant{State: status.StateHealthy})
	for name, c := range map[string]struct {
		leases []coordinationv1.Lease
		want   ProberState
	}{
		"no Lease":          {nil, Absent},
		"current":           {[]coordinationv1.Lease{lease("a", healthy, 0)}, Acting},
		"stale":             {[]coordinationv1.Lease{lease("a", healthy, time.Minute)}, Absent},
		"garbled":           {[]coordinationv1.Lease{lease("a", healthy[:30], 0)}, Unknown},
		"beside a leftover": {[]coordinationv1.Lease{lease("a", "", time.Hour), lease("b", healthy, 0)}, Acting},
		"beside another":    {[]coordinationv1.Lease{lease("a", healthy, 0), lease("b", healthy, 0)}, Unknown},
	} {
		leader := leaderOf(c.leases, noon)
		got := TenantRecords{Tenant: tenant.Tenant{NamespacedName: blue}}.status(leader, noon)
		if leader.State != c.want || got.State != map[bool]string{true: "healthy", false: "unknown"}[c.want == Acting] {
			t.Errorf("%s: the prober is %s, and the tenant %s", name, leader.State, got.State)
		}
	}
}

func TestStatusIsSafeForATerminal(t *testing.T) {
	const hostile = "\x1b[2J\u009b\u202e\n"
	s := Snapshot{
		Leader: leaderOf([]coordinationv1.Lease{lease("a", encode(status.Tenant{State: hostile, Failure: hostile}), 0)}, noon),
		Tenants: join([]tenant.Tenant{{NamespacedName: blue}}, []dependent.Record{
			{Tenant: types.NamespacedName{Namespace: "east", Name: hostile}, Held: true, Pause: &dependent.Pause{Field: hostile}, Was: []byte(hostile)},
		}, nil),
	}
	text, err := json.Marshal(s.status(noon))
	if err != nil || strings.ContainsAny(string(text), "\\\u009b\u202e") || strings.Count(string(text), "[2J") < 5 {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestJoin(t *testing.T) {
	deployment := schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
	record := func(namespace, tenant, name string, level int) dependent.Record {
		return dependent.Record{Tenant: types.NamespacedName{Namespace: namespace, Name: tenant}, Kind: deployment, Name: name, Up: dependent.Step{Level: level}}
	}
	config := status.NewConfig("", 0, []dependent.Dependent{{Kind: deployment, Name: "$(TENANT)-b", Up: dependent.Step{Level: 5}}})

	var got []string
	for _, s := range join([]tenant.Tenant{{NamespacedName: blue}}, []dependent.Record{
		record("east", "", "blue-b", 0), record("east", "blue", "a", 1), record("east", "red", "c", 0), record("west", "", "d", 0), record("west", "", "e", 0),
	}, config) {
		got = append(got, fmt.Sprint(s.NamespacedName, s.Unenrolled, s.Records))
	}
	if want := []string{
		"east/blue false [Deployment/a Deployment/blue-b]", "east/red true [Deployment/c]", "west/west true [Deployment/d Deployment/e]",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStatusNamesWhatAHoldHasNotScaledDown(t *testing.T) {
	deployment := schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
	config := status.NewConfig("", 0, []dependent.Dependent{
		{Kind: deployment, Name: "$(TENANT)-lowered"}, {Kind: deployment, Name: "raised"}, {Kind: deployment, Name: "refused"},
		{Kind: deployment, Name: "absent", Optional: true}, {Kind: deployment, Selector: "a=b"},
	})
	tenants := join([]tenant.Tenant{{NamespacedName: blue}}, []dependent.Record{
		{Tenant: blue, Kind: deployment, Name: "blue-lowered", Held: true}, {Tenant: blue, Kind: deployment, Name: "raised"},
	}, config)
	for _, c := range []struct{ state, gap, want string }{
		{"holding", "", "the hold has not lowered Deployment/raised, Deployment/refused"},
		{"holding", "you may not list deployments", ""},
		{"gave_way", "", ""},
		{"healthy", "", ""},
	} {
		leader := leaderOf([]coordinationv1.Lease{lease("a", encode(status.Tenant{State: c.state}), 0)}, noon)
		if got := (Snapshot{Leader: leader, Tenants: tenants, Gap: c.gap}).status(noon).Tenants[0].Detail; got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestStatusShowsMarkedNodesAndAShortRun(t *testing.T) {
	var records TenantRecords
	view := status.Tenant{State: status.StateHealthy, Late: 1, Counted: 9, Marked: 2, ShortRun: true}
	got := records.status(Leader{State: Acting, views: map[types.NamespacedName]status.Tenant{records.NamespacedName: view}}, time.Now())
	if *got.Nodes != (Nodes{Late: 1, Counted: 9, Marked: 2}) || !got.ShortRun || got.Detail != "NotReady nodes: 2; the controller manager is in a short run" {
		t.Errorf("got %+v, with %+v", got, got.Nodes)
	}
}

func TestGap(t *testing.T) {
	policies := status.NewConfig("", 0, []dependent.Dependent{{Kind: schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Policy"}}})
	for _, c := range []struct {
		kind    string
		denied  bool
		config  *status.Config
		matters bool
	}{
		{"Deployment.apps", true, nil, true},
		{"Pod", true, nil, false},
		{"Widget.example.com", false, nil, true},
		{".metrics.k8s.io", false, nil, false},
		{"Policy.example.com", true, policies, true},
		{"Policy.example.com", false, policies, true},
		{".example.com", false, policies, true},
		{"PolicyBinding.example.com", true, policies, false},
		{"Widget.example.com", false, policies, false},
		{"Deployment.apps", true, policies, false},
	} {
		miss := dependent.Miss{GroupKind: schema.ParseGroupKind(c.kind), Err: errors.New("failed"), Denied: c.denied}
		if got := gap([]dependent.Miss{miss}, c.config); (got != "") != c.matters {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

// The bubble's clock is thirty years behind the host's, which alone may date the prober's Lease.
func TestAWatchShowsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		steps := []struct {
			state string        // of blue, as the prober reports it; empty if it is not enrolled
			age   time.Duration // of the prober's Lease
			err   error
			want  string
		}{
			{state: "healthy", want: "acting, blue healthy"},
			{state: "holding", want: "acting, blue holding"},
			{state: "holding", err: errors.New("refused"), want: "unknown, blue unknown"},
			{state: "holding", age: time.Minute, want: "absent, blue unknown"},
			{age: time.Minute, want: "absent, blue removed"},
			{age: time.Minute, want: "nothing more"},
		}
		config := kubetest.Server(func(r *http.Request) (runtime.Object, error) {
			switch resource, now := path.Base(r.URL.Path), steps[0]; {
			case resource == "leases":
				return &coordinationv1.LeaseList{Items: []coordinationv1.Lease{lease("a", encode(status.Tenant{State: now.state}), now.age)}}, nil
			case resource == "secrets" && now.state != "":
				return &corev1.SecretList{Items: []corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Namespace: blue.Namespace, Name: blue.Name}}}}, now.err
			default:
				return &corev1.SecretList{}, nil // reads as an empty list of anything
			}
		}).Config()
		server := config.Transport
		config.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := server.RoundTrip(r)
			if err == nil {
				response.Header.Set("Date", noon.Format(http.TimeFormat))
			}
			return response, err
		})
		host := kubetest.Must(NewHost(config, Options{Notes: io.Discard}))

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := host.Watch(ctx, Selection{}, func(s Status) error {
			if len(s.Tenants) != 1 || fmt.Sprintf("%s, %s %s", s.Prober.State, s.Tenants[0].Name, s.Tenants[0].State) != steps[0].want {
				return fmt.Errorf("shown %+v", s)
			}
			steps = steps[1:]
			return nil
		})
		if err != nil || len(steps) > 1 {
			t.Errorf("want %s: %v", steps[0].want, err)
		}
	})
}
