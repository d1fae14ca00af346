package sentinel

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

var refusals = map[string]error{"oversized": wire.ErrOversized, "malformed": wire.ErrMalformed, "unauthenticated": errNotAnAgent}

var oneIf = map[bool]float64{true: 1}

type metrics struct {
	failovers, markedWhileHeld prometheus.Counter
	endpoints, refused         *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer, w *Writer) *metrics {
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("holdfast_sentinel_", registerer))
	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value)
	}
	for name, role := range map[string]nodehold.Role{"leader": nodehold.Leader, "standby": nodehold.Standby, "blind": nodehold.Paused} {
		gauge("role", "1 for this writer's role. A blind one does not see the cluster as it is.", prometheus.Labels{"role": name},
			func() float64 { return oneIf[w.role() == role] })
	}
	for _, reason := range []standing{standingObserveOnly, standingManager} {
		gauge("standing_down", "1 while the sentinel has its policy refuse nothing, by the reason.", prometheus.Labels{"reason": string(reason)},
			func() float64 { return oneIf[w.standing() == reason] })
	}
	for state, count := range map[string]func() int{"expected": w.caches.agentCount, "connected": w.agents.connected} {
		gauge("agents", "Agents that have a pod, and those that report to this writer.", prometheus.Labels{"state": state},
			func() float64 { return float64(count()) })
	}
	gauge("relayed", "1 while this writer reaches the API server through an agent.", nil,
		func() float64 { return oneIf[w.route.relays.Load() > 0] })
	gauge("policy_expiry_timestamp_seconds", "When the policy stops holding, as this writer last read it, or 0 if it holds nothing.", nil,
		func() float64 { return float64(max(w.parameter.expires().Unix(), 0)) })

	m := &metrics{
		failovers: factory.NewCounter(prometheus.CounterOpts{
			Name: "failovers_total", Help: "Nodes that were found dead before their leases were late.",
		}),
		endpoints: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "failover_endpoints_total", Help: "Pods on those nodes that were endpoints, by what became of them.",
		}, []string{"result"}),
		refused: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "refused_messages_total", Help: "Messages on the agents' port that ended their connection.",
		}, []string{"reason"}),
		markedWhileHeld: factory.NewCounter(prometheus.CounterOpts{
			Name: "marked_while_held_total", Help: "Nodes that went NotReady though the policy should have refused that.",
		}),
	}
	m.countEndpoints(0, 0, 0)
	for reason := range refusals {
		m.refused.WithLabelValues(reason)
	}
	return m
}

func (m *metrics) countFailover(removed, kept, failed int) {
	m.failovers.Inc()
	m.countEndpoints(removed, kept, failed)
}

func (m *metrics) countEndpoints(removed, kept, failed int) {
	for result, n := range map[string]int{"removed": removed, "kept_last": kept, "failed": failed} {
		m.endpoints.WithLabelValues(result).Add(float64(n))
	}
}

// countRefusal reports whether err is one.
func (m *metrics) countRefusal(err error) bool {
	for reason, refusal := range refusals {
		if errors.Is(err, refusal) {
			m.refused.WithLabelValues(reason).Inc()
			return true
		}
	}
	return false
}
