package nodehold

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

var states = []hold.State{
	hold.StateSteady, hold.StateResuming, hold.StateHolding, hold.StatePartial, hold.StateGaveWay, hold.StateRecovering, hold.StatePlanned, hold.StateReleased,
}

var oneIf = map[bool]float64{true: 1}

// Metrics are the hold's. They exist, at zero, on a replica that does not lead.
type Metrics struct {
	active                                prometheus.Gauge
	state, nodes, lateNodes               *prometheus.GaugeVec
	events, verdicts, connections, writes *prometheus.CounterVec
	writeErrors                           prometheus.Counter
}

// NewMetrics registers the hold's metrics.
func NewMetrics(registerer prometheus.Registerer, observeOnly bool) *Metrics {
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("holdfast_hold_", registerer))
	m := &Metrics{
		active: factory.NewGauge(prometheus.GaugeOpts{
			Name: "active", Help: "1 from the start of a hold until it ends or is released.",
		}),
		state: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "state", Help: "1 for the state that the hold is in, 0 for the others.",
		}, []string{"state"}),
		nodes: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nodes", Help: "Nodes that count towards a meltdown, those of them that are late, and nodes that are held.",
		}, []string{"kind"}),
		events: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "events_total", Help: "Changes of the hold, by the reason of their Event.",
		}, []string{"reason"}),
		connections: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "witness_connections_total", Help: "Connections that the witness has tried to open to pods and kubelets.",
		}, []string{"result"}),
		lateNodes: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "late_nodes", Help: "Nodes whose lease is late, by their verdict.",
		}, []string{"verdict"}),
		verdicts: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "node_verdicts_total", Help: "Changes of a node's verdict, by the new one and whether the node is held.",
		}, []string{"verdict", "held"}),
		writes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "writes_total", Help: "Changes that the hold has made to nodes and pods.",
		}, []string{"action"}),
		writeErrors: factory.NewCounter(prometheus.CounterOpts{
			Name: "write_errors_total", Help: "Such changes that failed, other than by a conflict.",
		}),
	}
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "observe_only", Help: "1 if holds are only reported, and nodes are marked all the same.",
	}).Set(oneIf[observeOnly])
	for _, reason := range reasons {
		m.events.WithLabelValues(reason)
	}
	for _, action := range actions {
		m.writes.WithLabelValues(action)
	}
	return m
}

func (m *Metrics) set(s *status, observeOnly bool) {
	m.active.Set(oneIf[s.Held()])
	for _, state := range states {
		m.state.WithLabelValues(string(state)).Set(oneIf[state == s.State()])
	}
	m.nodes.WithLabelValues("counted").Set(float64(s.Counted))
	m.nodes.WithLabelValues("late").Set(float64(s.Late))
	m.nodes.WithLabelValues("held").Set(float64(s.held()) * oneIf[!observeOnly])
	for _, state := range nodeStates {
		m.lateNodes.WithLabelValues(string(state)).Set(float64(s.in(state)))
	}
}
