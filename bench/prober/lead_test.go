package main

import (
	"slices"
	"testing"
	"time"
)

var (
	epoch      = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	twoProbers = []prober{{name: "ours"}, {name: "theirs"}}
)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

func TestLeadReport(t *testing.T) {
	mark := second(30)
	r := leadReport(twoProbers, [][]lead{
		leadsBefore(mark, []time.Time{second(15), second(20), second(21)}, 3),
		leadsBefore(mark, []time.Time{second(29), second(30), second(32)}, 4),
	})
	want := [][]string{
		{"ours", "3 of 3", "2 of 3", "+9.0 s", "+10.0 s"},
		{"theirs", "1 of 4", "0 of 4", "never", "-2.0 s"},
	}
	if !slices.EqualFunc(r.Rows, want, slices.Equal) {
		t.Errorf("rows = %q, want %q", r.Rows, want)
	}
}

func TestAll(t *testing.T) {
	for name, tc := range map[string]struct {
		leads         []lead
		inTime, early bool
	}{
		"no figures":        {},
		"just early enough": {leads: []lead{wantedLead, 2 * wantedLead}, inTime: true, early: true},
		"one not early":     {leads: []lead{wantedLead - 1, wantedLead}, inTime: true},
		"one at the mark":   {leads: []lead{0, wantedLead}},
		"one never":         {leads: []lead{never, wantedLead}},
	} {
		if inTime, early := all(tc.leads, lead.inTime), all(tc.leads, lead.early); inTime != tc.inTime || early != tc.early {
			t.Errorf("%s: in time %t and early %t, want %t and %t", name, inTime, early, tc.inTime, tc.early)
		}
	}
}
