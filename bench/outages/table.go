package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

var setupNames = map[outage.Setup]string{
	outage.Stock:    "stock Kubernetes",
	outage.Manager:  "holdfast's controller manager",
	outage.NoRoute:  "the controller manager without a route",
	outage.Prober:   "the prober",
	outage.Sentinel: "the sentinel",
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func (r *run) right() bool { return r.err == nil && len(r.result.Wrong) == 0 }

// limited reports whether the run is held to less, because of an accepted limit.
func (r *run) limited() bool { return r.setup == outage.Sentinel && r.scenario.Sentinel.Limit != "" }

func table(opts options, runs []*run) *report.Report {
	kind := "simulated"
	if opts.realNodes {
		kind = "real"
	}
	var version string
	for _, r := range runs {
		version = cmp.Or(version, r.version)
	}
	t := &report.Report{
		Title: fmt.Sprintf("Working and dead endpoints, on Kubernetes %s and %s nodes, with G = %s, R = %s and P = %s",
			version, kind, opts.timings.Grace, opts.timings.Renewal, opts.timings.Partial),
		Columns: []string{"Outage", "Pods"},
	}
	setups := playedSetups(runs)
	for _, setup := range setups {
		t.Columns = append(t.Columns, capitalized(setupNames[setup]))
		if right, played := score(runs, setup); setup != outage.Stock {
			t.AddTarget(fmt.Sprintf("%s gets every outage right (%d of %d)", capitalized(setupNames[setup]), right, played), report.MetIf(right == played))
		}
	}
	for _, scenario := range opts.scenarios {
		cells := make([]string, len(setups))
		for _, r := range runs {
			if r.scenario.Name == scenario.Name {
				cells[slices.Index(setups, r.setup)] = cell(r)
			}
		}
		if cmp.Or(cells...) != "" {
			t.AddRow(append([]string{cmp.Or(scenario.Title, scenario.Name), fmt.Sprint(scenario.Replicas())}, cells...)...)
		}
	}
	return t
}

func cell(r *run) string {
	if r.err != nil {
		return "**failed to run**"
	}
	e := r.result.Endpoints
	text := fmt.Sprint(e.Working, " working")
	if e.Fewest < e.Working {
		text += fmt.Sprintf(" (%d at worst)", e.Fewest)
	}
	text += fmt.Sprintf(", %d dead", e.Dead)
	if deadFor := e.DeadFor.Round(time.Second); deadFor > 0 {
		text += fmt.Sprintf(" after %s", deadFor)
	}
	if r.right() {
		text += ": right"
	} else {
		first := r.result.Wrong[0]
		text += fmt.Sprintf(": **WRONG**, first at %s with %s", first.At.Round(time.Second), first.Message)
	}
	if r.limited() {
		text += fmt.Sprintf(" (**limit**: %s)", r.scenario.Sentinel.Limit)
	}
	if r.starved {
		text += " (the machine did not keep up)"
	}
	return text
}

func playedSetups(runs []*run) []outage.Setup {
	return slices.DeleteFunc(outage.Setups(), func(setup outage.Setup) bool {
		return !slices.ContainsFunc(runs, func(r *run) bool { return r.setup == setup })
	})
}

func score(runs []*run, setup outage.Setup) (right, played int) {
	for _, r := range runs {
		if r.setup == setup {
			played++
			if r.right() {
				right++
			}
		}
	}
	return right, played
}

// summary compares stock with the controller manager on the outages that both have played.
// The setups that have only the leases are held to less, and so are counted on their own. So
// is the controller manager, if it has played more.
func summary(runs []*run) string {
	shared := slices.DeleteFunc(slices.Clone(runs), func(r *run) bool {
		other := map[outage.Setup]outage.Setup{outage.Stock: outage.Manager, outage.Manager: outage.Stock}[r.setup]
		return !slices.ContainsFunc(runs, func(o *run) bool { return o.scenario.Name == r.scenario.Name && o.setup == other })
	})
	var sentences []string
	if stock, played := score(shared, outage.Stock); played > 0 {
		manager, _ := score(shared, outage.Manager)
		sentences = append(sentences, fmt.Sprintf("Of %d outages, %s gets %d right, and %s %d.",
			played, setupNames[outage.Stock], stock, setupNames[outage.Manager], manager))
	}
	for _, setup := range playedSetups(runs) {
		if right, played := score(runs, setup); len(shared) == 0 || setup != outage.Stock && (setup != outage.Manager || played > len(shared)/2) {
			sentences = append(sentences, fmt.Sprintf("%s gets %d of its %d right.", capitalized(setupNames[setup]), right, played))
		}
	}
	if limited := slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !r.limited() }); len(limited) > 0 {
		sentences = append(sentences, fmt.Sprintf("Its limits touch %d of them.", len(limited)))
	}
	return strings.Join(sentences, " ")
}
