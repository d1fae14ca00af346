package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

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

func encode(t *testing.T, view status.Tenant) string {
	view.Namespace, view.Name = blue.Namespace, blue.Name
	text, err := status.Report{Tenants: []status.Tenant{view}}.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestOnlyACurrentReportGivesAState(t *testing.T) {
	healthy := encode(t, status.Tenant{State: status.StateHealthy})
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
		Leader: leaderOf([]coordinationv1.Lease{lease("a", encode(t, status.Tenant{State: hostile, Failure: hostile}), 0)}, noon),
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
		leader := leaderOf([]coordinationv1.Lease{lease("a", encode(t, status.Tenant{State: c.state}), 0)}, noon)
		if got := (Snapshot{Leader: leader, Tenants: tenants, Gap: c.gap}).status(noon).Tenants[0].Detail; got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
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

func TestAWatchShowsChanges(t *testing.T) {
	states := func(s Status) (states []string) {
		for _, t := range s.Tenants {
			states = append(states, t.Name+" "+t.State)
		}
		return states
	}
	before := Status{Tenants: []TenantStatus{{Name: "a", State: "healthy"}, {Name: "b", State: "healthy"}, {Name: "c", State: "healthy"}}}
	after := Status{Tenants: []TenantStatus{{Name: "a", State: "healthy"}, {Name: "b", State: "holding"}, {Name: "d", State: "waiting"}}}
	if got, want := states(after.since(before)), []string{"b holding", "d waiting", "c removed"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := states(after.lost(errors.New("refused")).since(after)), []string{"a unknown", "b unknown", "d unknown"}; !slices.Equal(got, want) {
		t.Errorf("without the host: got %q, want %q", got, want)
	}
}

func TestTheHostsClockCounts(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", noon.Format(http.TimeFormat))
	}))
	defer server.Close()
	var clock hostClock
	response, err := clock.wrap(server.Client().Transport).RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if off := clock.now().Sub(noon); off.Abs() > time.Hour {
		t.Errorf("it is %v off", off)
	}
}
