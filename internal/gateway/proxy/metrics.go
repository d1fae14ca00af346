package proxy

import (
	"net/netip"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/accesslog"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/health"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("holdfast_gateway_"+name, help, labels, nil)
}

var (
	requestsDesc = describe("requests_total", "Finished HTTP requests, by class of status.", "route", "backend", "code")
	durationDesc = describe("request_duration_seconds", "Time to the end of a response.", "route", "backend")
	streamsDesc  = describe("streams_total", "Finished TCP and TLS connections.", "route", "backend")
	bytesDesc    = describe("bytes_total", "Bytes of bodies and streams, to and from clients.", "route", "backend", "direction")
	failuresDesc = describe("failures_total", "Requests and streams not delivered in full.", "route", "backend", "reason")

	endpointsDesc       = describe("endpoints", "Endpoints, by health.", "backend", "scope", "state")
	connectFailuresDesc = describe("connect_failures_total", "Failed attempts to reach an endpoint.", "backend", "scope")
	ejectedDesc         = describe("ejected_endpoints", "Endpoints that are avoided because requests to them have failed.", "backend", "scope")
	ejectionsDesc       = describe("ejections_total", "Ejections of endpoints.", "backend", "scope")
	retriesDesc         = describe("retries_total", "Requests sent again after an endpoint may have acted on them.", "backend", "scope")

	connectionsDesc = describe("open_connections", "Open connections of clients.")
	refusedDesc     = describe("refused_connections_total", "Connections closed before they were routed.", "reason")
	droppedDesc     = describe("access_log_dropped_total", "Lines that the access log could not take.")
)

// metrics is a collector that reads the current table's meters. So the series of a route go when the route does, even
// if requests to it are still open.
type metrics struct {
	connections *slots[netip.Prefix]
	accessLog   *accesslog.Log
	unrouted    meter
	refusals    [refusalKinds]atomic.Uint64
	meters      meters
	backends    atomic.Pointer[[]*backend]
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		requestsDesc, durationDesc, streamsDesc, bytesDesc, failuresDesc,
		endpointsDesc, connectFailuresDesc, ejectedDesc, ejectionsDesc, retriesDesc,
		connectionsDesc, refusedDesc, droppedDesc,
	} {
		out <- desc
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	s := scrape(out)
	s.meter(&m.unrouted)
	for _, meter := range m.meters.all() {
		s.meter(meter)
	}
	for _, b := range *m.backends.Load() {
		s.backend(b)
	}
	s.gauge(connectionsDesc, m.connections.inUse())
	s.counter(refusedDesc, m.connections.overTotal.Load(), "max_connections")
	s.counter(refusedDesc, m.connections.overKey.Load(), "max_connections_per_client")
	s.counter(refusedDesc, m.refusals[badHandshake].Load(), badHandshake.String())
	for _, optional := range []refusal{badProxyHeader, notInSourceRanges} {
		s.counterIfUsed(refusedDesc, &m.refusals[optional], optional.String())
	}
	if m.accessLog != nil {
		s.counter(droppedDesc, m.accessLog.Dropped())
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) counter(desc *prometheus.Desc, value uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

// counterIfUsed keeps the many combinations of labels that never occur out of a scrape.
func (s scrape) counterIfUsed(desc *prometheus.Desc, value *atomic.Uint64, labels ...string) {
	if n := value.Load(); n > 0 {
		s.counter(desc, n, labels...)
	}
}

func (s scrape) gauge(desc *prometheus.Desc, value int, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func (s scrape) meter(m *meter) {
	id, c := m.id, m.used.Load()
	if c == nil {
		return
	}
	for i := range c.byClass {
		s.counterIfUsed(requestsDesc, &c.byClass[i], id.route, id.backend, strconv.Itoa(i+1)+"xx")
	}
	for f := range failureKinds {
		s.counterIfUsed(failuresDesc, &c.failures[f], id.route, id.backend, f.String())
	}
	s.counterIfUsed(streamsDesc, &c.streams, id.route, id.backend)
	s.counterIfUsed(bytesDesc, &c.received, id.route, id.backend, "received")
	s.counterIfUsed(bytesDesc, &c.sent, id.route, id.backend, "sent")

	var total uint64
	buckets := make(map[float64]uint64, len(durationBounds))
	for i := range c.byDuration {
		if total += c.byDuration[i].Load(); i < len(durationBounds) {
			buckets[durationBounds[i]] = total
		}
	}
	if total > 0 {
		s <- prometheus.MustNewConstHistogram(durationDesc, total, float64(c.microseconds.Load())/1e6, buckets, id.route, id.backend)
	}
}

func (s scrape) backend(b *backend) {
	var byState [health.Unhealthy + 1]int
	ejected := 0
	for _, e := range b.current.Load().endpoints {
		if byState[e.state()]++; e.ejected() {
			ejected++
		}
	}
	if ejections := b.ejections.Load(); ejections > 0 {
		s.counter(ejectionsDesc, ejections, b.id.Name, b.id.Scope)
		s.gauge(ejectedDesc, ejected, b.id.Name, b.id.Scope)
	}
	s.counterIfUsed(retriesDesc, &b.retries, b.id.Name, b.id.Scope)
	for state, n := range byState {
		if n > 0 || health.State(state) == health.Healthy {
			s.gauge(endpointsDesc, n, b.id.Name, b.id.Scope, health.State(state).String())
		}
	}
	s.counterIfUsed(connectFailuresDesc, &b.connectFailures, b.id.Name, b.id.Scope)
}
