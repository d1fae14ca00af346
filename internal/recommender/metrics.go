package recommender

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const metricPrefix = "holdfast_recommender_"

type metrics struct {
	passes                   prometheus.Histogram
	samples, kills           prometheus.Counter
	writes, errors, warnings *prometheus.CounterVec
}

// newMetrics also registers the gauges of the current session, which is nil on a standby.
func newMetrics(registerer prometheus.Registerer, current func() *leaderSession) *metrics {
	with := promauto.With(registerer)
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: metricPrefix + name, Help: help}
	}
	m := &metrics{
		passes: with.NewHistogram(prometheus.HistogramOpts{
			Name: metricPrefix + "pass_duration_seconds", Help: "Time to read the usage of all pods and refresh all VPAs.",
			Buckets: []float64{0.1, 0.3, 1, 3, 10, 30},
		}),
		samples:  with.NewCounter(counter("samples_total", "Usage samples of containers that were learned from.")),
		kills:    with.NewCounter(counter("oom_kills_total", "OOM kills and evictions for memory that were learned from.")),
		writes:   with.NewCounterVec(counter("writes_total", "Statuses and checkpoints that were written."), []string{"kind"}),
		errors:   with.NewCounterVec(counter("errors_total", "Operations that failed."), []string{"operation"}),
		warnings: with.NewCounterVec(counter("warnings_total", "Warnings about single VPAs."), []string{"reason"}),
	}
	// An alert on an increase needs the zero before it.
	m.writes.WithLabelValues("status")
	m.writes.WithLabelValues("checkpoint")
	for _, op := range operations {
		m.errors.WithLabelValues(op.label)
	}
	for _, why := range reasons {
		m.warnings.WithLabelValues(string(why))
	}
	registerer.MustRegister(sessionCollector(current))
	return m
}

var (
	leaderDesc     = describe("leader", "1 if this replica is the one that recommends.")
	vpasDesc       = describe("vpas", "VPAs that this replica recommends for.")
	heldDesc       = describe("held_vpas", "VPAs whose figures a meltdown hold keeps from falling.")
	containersDesc = describe("containers", "Containers that have a recommendation.")
	unsavedDesc    = describe("oldest_unsaved_seconds", "Age of the oldest change that no checkpoint has yet.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(metricPrefix+name, help, labels, nil)
}

// A sessionCollector computes its gauges at each scrape, so a deleted VPA leaves no series.
type sessionCollector func() *leaderSession

func (sessionCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leaderDesc, vpasDesc, heldDesc, containersDesc, unsavedDesc, cpuDesc, memoryDesc, comparedDesc, overrunsDesc} {
		out <- desc
	}
}

func (current sessionCollector) Collect(out chan<- prometheus.Metric) {
	gauges := map[*prometheus.Desc]float64{leaderDesc: 0, vpasDesc: 0, heldDesc: 0, containersDesc: 0, unsavedDesc: 0}
	if l := current(); l != nil {
		gauges[leaderDesc] = 1
		for name, s := range l.allStates() {
			s.mu.Lock()
			if s.goneSince.IsZero() {
				gauges[vpasDesc]++
				gauges[containersDesc] += float64(len(s.status.Containers))
				if l.view.Hold(name.Namespace).Active() {
					gauges[heldDesc]++
				}
				if l.opts.ObserveOnly {
					s.compare(out)
				} else {
					gauges[unsavedDesc] = max(gauges[unsavedDesc], s.unsavedFor(time.Now()).Seconds())
				}
			}
			s.mu.Unlock()
		}
	}
	for desc, value := range gauges {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
}

func (s *vpaState) unsavedFor(now time.Time) (longest time.Duration) {
	for _, c := range s.containers {
		if since := cmp.Or(c.savingSince, c.unsavedSince); !since.IsZero() {
			longest = max(longest, now.Sub(since))
		}
	}
	return longest
}
