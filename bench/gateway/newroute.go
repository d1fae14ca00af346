package main

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// routePause lets the status of one route be written before the next is timed.
const routePause = 300 * time.Millisecond

func (a *testbed) measureNewRoutes(ctx context.Context) (*report.Report, error) {
	milliseconds := map[role][]float64{}
	for _, c := range a.withRole(holdfast, manyRoutes, traefik) {
		for i := range a.samples {
			lab.Sleep(ctx, routePause)
			took, err := a.timeNewRoute(ctx, c, fmt.Sprint("new-", i))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			milliseconds[c.role] = append(milliseconds[c.role], took.Seconds()*1000)
		}
	}
	return a.newRouteReport(milliseconds), nil
}

// timeNewRoute includes the API server's part: the clock starts before the route is sent to it.
func (a *testbed) timeNewRoute(ctx context.Context, c *proxy, name string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, a.patience)
	defer cancel()
	host := name + ".bench.test"
	if _, err := c.get(ctx, host); err == nil {
		return 0, fmt.Errorf("%s answers before it has a route", host)
	}
	began := time.Now()
	if err := c.objects.createRoute(ctx, name, host, "/", "web"); err != nil {
		return 0, err
	}
	for {
		_, err := c.get(ctx, host)
		if err == nil {
			return time.Since(began), nil
		}
		if !lab.Sleep(ctx, time.Millisecond) {
			return 0, err
		}
	}
}

func (a *testbed) newRouteReport(milliseconds map[role][]float64) *report.Report {
	r := &report.Report{
		Title:   fmt.Sprintf("From creating a route to its first answer: median and range of %d", a.samples),
		Columns: []string{"Proxy", "Milliseconds"},
	}
	for _, c := range a.withRole(holdfast, manyRoutes, traefik) {
		r.AddRow(c.name, spread(milliseconds[c.role], 0))
	}
	r.AddTarget("A median of at most 30 ms", report.MetIf(stats.Median(milliseconds[holdfast]) <= 30))
	outcome := report.NotJudged
	if a.routes >= targetRoutes {
		outcome = report.MetIf(stats.Median(milliseconds[manyRoutes]) <= 250)
	}
	r.AddTarget("A median of at most 250 ms with 5,000 routes", outcome)
	return r
}
