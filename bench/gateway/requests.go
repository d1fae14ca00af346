package main

import (
	"context"
	"fmt"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
)

func (l load) microsecondsEach() float64 { return float64(l.CPU.Microseconds()) / float64(l.requests) }
func (l load) perSecond() float64        { return float64(l.requests) / l.Wall.Seconds() }

func (a *testbed) measureRequests(ctx context.Context) (*report.Report, error) {
	proxies := a.withRole(holdfast, manyRoutes, traefik, haproxy)
	loads, err := inRounds(a.rounds, proxies, func(c *proxy) (load, error) {
		l, err := a.load(ctx, c, a.turn)
		if err == nil && l.failed > 0 {
			// An error costs less than an answer, so the figures would flatter.
			err = fmt.Errorf("%d of %d requests failed", l.failed, l.requests)
		}
		return l, err
	})
	if err != nil {
		return nil, err
	}
	peaks := map[role][]float64{}
	for _, c := range proxies {
		u, err := usage.Of(c.PID())
		if err != nil {
			return nil, err
		}
		peaks[c.role] = []float64{float64(u.PeakRSS) / (1 << 20)}
	}
	return a.requestsReport(loads, peaks), nil
}

func (a *testbed) requestsReport(loads map[role][]load, peakMiB map[role][]float64) *report.Report {
	r := &report.Report{
		Title:   fmt.Sprintf("HTTP/1.1, wrk -t1 -c%d, 1 KiB replies from 3 pods: median and range of %d turns of %v", connections, a.rounds, a.turn),
		Columns: []string{"Proxy", "CPU a request, µs", "Requests a second", "Peak memory, MiB"},
	}
	cpu := func(of role) []float64 { return each(loads[of], load.microsecondsEach) }
	for _, c := range a.withRole(holdfast, manyRoutes, traefik, haproxy) {
		r.AddRow(c.name, spread(cpu(c.role), 1), spread(each(loads[c.role], load.perSecond), 0), fmt.Sprintf("%.0f", peakMiB[c.role][0]))
	}
	judgeRatio(r, "At most 0.6 x Traefik's CPU a request", cpu(holdfast), cpu(traefik), func(x float64) bool { return x <= 0.6 })
	judgeRatio(r, "Less memory than Traefik", peakMiB[holdfast], peakMiB[traefik], func(x float64) bool { return x < 1 })
	var many []float64
	if a.routes >= targetRoutes {
		many = cpu(manyRoutes)
	}
	judgeRatio(r, "5,000 routes cost a request at most 10% more", many, cpu(holdfast), func(x float64) bool { return x <= 1.1 })
	return r
}
