package main

import (
	"slices"
	"testing"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
)

const (
	met       = report.Met
	missed    = report.Missed
	notJudged = report.NotJudged
)

func wantOutcomes(t *testing.T, name string, r *report.Report, want ...report.Outcome) {
	t.Helper()
	if !slices.EqualFunc(r.Targets, want, func(got report.Target, want report.Outcome) bool { return got.Outcome == want }) {
		t.Errorf("%s: want %v, got\n%s", name, want, r.Markdown())
	}
}

func TestHardTarget(t *testing.T) {
	for name, tc := range map[string]struct {
		margin lead
		marked int
		want   report.Outcome
	}{
		"stopped in time":   {margin: 1, want: met},
		"a node was marked": {margin: 1, marked: 1, want: missed},
		"never stopped":     {margin: never, want: missed},
	} {
		h := obstacles[0]
		wantOutcomes(t, name, hardReport(twoProbers, []obstacle{h}, []*hardTrial{
			{prober: twoProbers[0], obstacle: h, margin: tc.margin, marked: tc.marked},
			{prober: twoProbers[0], obstacle: h, margin: wantedLead},
			{prober: twoProbers[1], obstacle: h, margin: never, marked: 50},
		}), tc.want)
	}
}

func TestRestTargets(t *testing.T) {
	small, theirs := cost{1, 2, 10}, cost{100, 100, 100}
	for name, tc := range map[string]struct {
		small, large cost
		held         int
		want         []report.Outcome // cheap, linear, awake
	}{
		"at every limit":     {small, cost{10, 20, 100}, 1, []report.Outcome{met, met, met}},
		"too much CPU":       {theirs, cost{11, 20, 100}, 1, []report.Outcome{missed, met, met}},
		"too many bytes":     {theirs, cost{10, 21, 100}, 1, []report.Outcome{missed, met, met}},
		"too much memory":    {theirs, cost{10, 20, 101}, 1, []report.Outcome{missed, met, met}},
		"worse than linear":  {cost{0.5, 2, 10}, cost{6, 2, 10}, 1, []report.Outcome{met, missed, met}},
		"cheap while asleep": {cost{}, cost{}, 0, []report.Outcome{met, missed, missed}},
	} {
		wantOutcomes(t, name, restReport(twoProbers, []*restTrial{
			{shape: shape{1, 100}, costs: []cost{tc.small, theirs}, held: []int{tc.held, 1}},
			{shape: targetShape, costs: []cost{tc.large, theirs}, held: []int{1, 0}},
		}), tc.want...)
	}

	alone := restReport(twoProbers[:1], []*restTrial{{shape: targetShape, costs: []cost{small}, held: []int{1}}})
	wantOutcomes(t, "nothing to compare with", alone, notJudged, notJudged, met)
}

func TestCalmTargets(t *testing.T) {
	for name, tc := range map[string]struct {
		scaleDowns, held int
		want             []report.Outcome // quiet, awake
	}{
		"quiet and awake": {0, 2, []report.Outcome{met, met}},
		"a false alarm":   {1, 2, []report.Outcome{missed, met}},
		"half asleep":     {0, 1, []report.Outcome{met, missed}},
	} {
		wantOutcomes(t, name, calmReport(twoProbers, []*calmTrial{
			{tenants: 2, scaleDowns: []int{tc.scaleDowns, 6}, held: []int{tc.held, 0}},
			{tenants: 2, scaleDowns: []int{0, 0}, held: []int{2, 2}},
		}), tc.want...)
	}
}
