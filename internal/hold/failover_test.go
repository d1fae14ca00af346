package hold

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"
)

func TestFailover(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	address := netip.MustParseAddrPort("198.18.0.1:80")
	pod := func(id, node string, services ...string) Pod {
		return Pod{ID: id, Node: node, Services: services, Ready: true, Addresses: []netip.AddrPort{address}}
	}
	spread := []Pod{pod("a1", "a", "web"), pod("b1", "b", "web"), pod("c1", "c", "web")}
	aIsDown := map[string]Down{"a": {Remove: []string{"a1"}}}

	for name, c := range map[string]struct {
		watched int
		silent  map[string]int
		pods    []Pod
		// withdrawn leaves no report by the time that the probes have ended.
		withdrawn bool
		answers   func(Probe) bool
		// Of four nodes that nobody reports, so many are silent.
		silentControls int
		renewedAt      time.Duration // of node a, from the first report
		want           map[string]Down
	}{
		"a node dies":                {silent: map[string]int{"a": 2}, want: aIsDown},
		"one observer says so":       {silent: map[string]int{"a": 1}},
		"the only other node does":   {watched: 2, silent: map[string]int{"a": 1}, want: aIsDown},
		"the observers withdraw":     {silent: map[string]int{"a": 3}, withdrawn: true},
		"its kubelet answers":        {silent: map[string]int{"a": 3}, answers: func(p Probe) bool { return p.Pod == "" }},
		"its pod answers":            {silent: map[string]int{"a": 3}, answers: func(p Probe) bool { return p.Pod == "a1" }},
		"its lease is renewed":       {silent: map[string]int{"a": 3}, renewedAt: time.Second},
		"it renewed and then died":   {silent: map[string]int{"a": 3}, renewedAt: -PeerSilence, want: aIsDown},
		"half are silent":            {watched: 6, silent: map[string]int{"a": 2, "x": 1, "y": 1}},
		"most others are silent too": {watched: 100, silent: map[string]int{"a": 2}, silentControls: 3},
		"a few others are":           {watched: 100, silent: map[string]int{"a": 2}, silentControls: 1, want: aIsDown},
		"nothing of it is known":     {silent: map[string]int{"x": 3}},
		"a zone dies": {
			watched: 6, silent: map[string]int{"a": 3, "b": 2},
			want: map[string]Down{"a": {Remove: []string{"a1"}}, "b": {Remove: []string{"b1"}}},
		},
		"it has all of a Service's endpoints": {
			silent: map[string]int{"a": 3}, pods: append([]Pod{pod("a2", "a", "db"), pod("a3", "a", "web", "db")}, spread...),
			want: map[string]Down{"a": {Remove: []string{"a1"}, Kept: 2}},
		},
		"the only other endpoint is suspect too": {
			silent: map[string]int{"a": 3, "b": 1}, pods: spread[:2], want: map[string]Down{"a": {Kept: 1}},
		},
		"the only other endpoint is not ready": {
			silent: map[string]int{"a": 3}, pods: []Pod{spread[0], {ID: "b1", Node: "b", Services: []string{"web"}}},
			want: map[string]Down{"a": {Kept: 1}},
		},
		"a pod without a TCP port follows its node, and one in no Service is left": {
			silent: map[string]int{"a": 3}, pods: []Pod{{ID: "a1", Node: "a", Services: []string{"web"}, Ready: true}, pod("a2", "a"), spread[1]},
			want: aIsDown,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var f Failover
			o, targets := Observations{Watched: 9, Silent: c.silent}, Targets{Pods: spread, Kubelets: map[string]netip.AddrPort{"a": address, "b": address}}
			if c.watched > 0 {
				o.Watched = c.watched
			}
			if c.pods != nil {
				targets.Pods = c.pods
			}
			suspects := f.Suspects(o, start)
			confirmation := Confirmation{Observations: o, Probes: ConfirmingProbes(targets, suspects), Pods: targets.Pods}
			confirmation.Silent = slices.DeleteFunc(slices.Clone(confirmation.Probes), func(p Probe) bool { return c.answers != nil && c.answers(p) })
			controls := []Probe{{Node: "k"}, {Node: "l"}, {Node: "m"}, {Node: "n"}}
			confirmation.Probes, confirmation.Silent = append(confirmation.Probes, controls...), append(confirmation.Silent, controls[:c.silentControls]...)
			if c.renewedAt != 0 {
				confirmation.RenewedAt = map[string]time.Time{"a": start.Add(c.renewedAt)}
			}
			if c.withdrawn {
				confirmation.Observations.Silent = nil
			}
			got := f.Decide(suspects, confirmation, start.Add(ConfirmSilence))
			if !maps.EqualFunc(got, c.want, func(a, b Down) bool { return reflect.DeepEqual(a, b) }) {
				t.Errorf("down are %+v, want %+v", got, c.want)
			}
		})
	}
}

// Otherwise a node behind a partition would lose its endpoints again each time that its kubelet restores them.
func TestFailoverGivesOneVerdictForEachSilence(t *testing.T) {
	var f Failover
	now, silent := time.Unix(1e9, 0), Observations{Watched: 9, Silent: map[string]int{"a": 3}}
	expect := func(when string, o Observations, want ...string) {
		t.Helper()
		got := f.Suspects(o, now)
		if !slices.Equal(got, want) {
			t.Fatalf("%s, the suspects are %v, want %v", when, got, want)
		}
		f.Decide(got, Confirmation{Observations: o}, now)
	}
	expect("at first", silent, "a")
	expect("after the verdict", silent)
	f.Retry("a")
	expect("after a failed write", silent, "a")
	expect("when it answers", Observations{Watched: 9})
	expect("when it is silent again", silent, "a")
}
