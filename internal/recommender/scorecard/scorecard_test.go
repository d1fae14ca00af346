package scorecard

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// fixture is 480 hours of 100m, so that an hour is one unit of a plot's width. One
// sample in hour 100 is 300m, and hours 200 to 209 have none. Memory is never known.
func fixture(step time.Duration) ([]sizing.Sample, backtest.Result) {
	start := time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)
	var samples []sizing.Sample
	for since := time.Duration(0); since <= plotWidth*time.Hour; since += step {
		s := sizing.Sample{At: start.Add(since), CPU: 100, Memory: sizing.Missing}
		if since == 100*time.Hour {
			s.CPU = 300
		}
		if since < 200*time.Hour || since >= 210*time.Hour {
			samples = append(samples, s)
		}
	}
	outcome := func(request int64, score backtest.Score) backtest.Outcome {
		o := backtest.Outcome{Scores: backtest.Scores{CPU: score}}
		for since := backtest.WarmUp; since <= plotWidth*time.Hour; since += time.Hour {
			o.Requests = append(o.Requests, backtest.Request{At: start.Add(since), Resources: sizing.Resources{CPU: request, Memory: sizing.Missing}})
		}
		return o
	}
	return samples, backtest.Result{
		Holdfast: outcome(400, backtest.Score{Samples: 9, Slack: 0.75, Changes: 1.5, Requested: 400 * 423}),
		Stock:    outcome(200, backtest.Score{Samples: 9, Slack: 0.5, Overrun: 0.0125, Requested: 200 * 423}),
	}
}

func TestPlotKeepsPeaksAndGaps(t *testing.T) {
	for _, step := range []time.Duration{time.Minute, time.Hour} {
		samples, result := fixture(step)
		p := newPlot(cpu, samples, result, backtest.Outcome{})
		if want := "M0 120V90H100V30H101V90H200V120ZM210 120V90H480V120Z"; p.Usage != want {
			t.Errorf("at a step of %v, usage is %s, want %s", step, p.Usage, want)
		}
		if p.Holdfast != (trace{"M48 0H480", ""}) || p.Stock != (trace{"M48 60H480", "M100 0H101"}) {
			t.Errorf("holdfast is %v, and stock %v", p.Holdfast, p.Stock)
		}
		if !slices.Equal(p.Amounts, []tick{{0, "400m"}, {60, "200m"}, {120, "0"}}) || p.Times[1] != (tick{72, "Mar 4"}) {
			t.Errorf("the axes are %v and %v", p.Amounts, p.Times)
		}
		if p := newPlot(memory, samples, result, backtest.Outcome{}); p.Usage != "" || p.Holdfast != (trace{}) {
			t.Errorf("missing memory is drawn: %v", p)
		}
	}
}

func TestPlotOfThePresentRequest(t *testing.T) {
	samples, result := fixture(time.Hour)
	for request, want := range map[int64]plot{
		sizing.Missing: {},
		100:            {Present: trace{"M48 90H480", "M100 0H101"}, PresentLabel: "present request 100m"},
		800:            {Present: trace{"M48 0H480", ""}, PresentLabel: "present request 800m"},
		2500:           {PresentLabel: "present request 2.5 CPU, above the plot"},
	} {
		p := newPlot(cpu, samples, result, backtest.Fixed(samples, sizing.Resources{CPU: request}))
		if p.Present != want.Present || p.PresentLabel != want.PresentLabel {
			t.Errorf("%d is %v, with the label %q", request, p.Present, p.PresentLabel)
		}
	}
}

func TestVerdicts(t *testing.T) {
	// Stock reserves 100, with an overrun of 10%.
	score := func(reserved, overrun float64) backtest.Score {
		return backtest.Score{Samples: 1, Requested: reserved, Overrun: overrun / 100}
	}
	better, same, worse := score(100, 5), score(101, 10.5), score(110, 10)
	stock := backtest.Outcome{Scores: backtest.Scores{CPU: score(100, 10), Memory: score(100, 10), Updates: 1}}
	for want, ours := range map[string]backtest.Scores{
		"holdfast did better than the stock VPA for CPU and memory.":                                             {CPU: better, Memory: score(90, 10)},
		"holdfast and the stock VPA did about as well for CPU and memory.":                                       {CPU: same, Memory: same},
		"The stock VPA did better than holdfast for CPU. holdfast did better than the stock VPA for memory.":     {CPU: worse, Memory: better},
		"For CPU and memory, holdfast reserved less than the stock VPA, but had more overruns.":                  {CPU: score(50, 20), Memory: score(50, 20)},
		"holdfast did better than the stock VPA for CPU and memory. Pods were evicted more often with holdfast.": {CPU: better, Memory: better, Updates: 2},
	} {
		v := againstStock.verdict([]backtest.Result{{Mode: backtest.Recreate, Holdfast: backtest.Outcome{Scores: ours}, Stock: stock}})
		if v.Headline != want {
			t.Errorf("got  %s\nwant %s", v.Headline, want)
		}
	}
}

func TestTableAndPage(t *testing.T) {
	const name = `<img src=x>"&`
	card := Card{Plots: true}
	samples, result := fixture(time.Hour)
	card.Add(name, samples, result, sizing.Resources{CPU: 310, Memory: sizing.Missing})
	card.Skip(name, backtest.ErrTooShort)

	var table, page strings.Builder
	const want = `RESOURCE  RECOMMENDER  SLACK  OVERRUN  CHANGES/DAY  RESERVED
CPU       holdfast     75.0%  0.00%    1.50         2.00
CPU       stock        50.0%  1.25%    0.00         1.00

Workloads scored: 1 of 2.`
	if err := card.Data().WriteTable(&table); err != nil || !strings.HasPrefix(table.String(), want) {
		t.Errorf("got %v, and\n%s", err, &table)
	}
	if err := card.WritePage(&page); err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(page.String(), "&lt;img src=x&gt;&#34;&amp;"); n != 2 {
		t.Errorf("the name is there %d times as text, want 2", n)
	}
	for _, want := range []string{
		`"verdict">For CPU, holdfast had fewer overruns than the stock VPA, but reserved more.<`,
		`"verdict">The present requests did better than holdfast for CPU.<`,
		"<section data-present-better ", "<td>CPU<td>present<td>67.6%<td>0.00%<td>0.00<td>",
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	if link := regexp.MustCompile(`<img|<link|href=|url\(|@import|https?:|ZgotmplZ`).FindString(page.String()); link != "" {
		t.Errorf("the page has %s", link)
	}
}
