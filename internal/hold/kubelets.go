package hold

import "time"

// KubeletVerdict says what is to become of a node if its lease is late.
type KubeletVerdict int

const (
	// NodeNotHeld is left to Kubernetes.
	NodeNotHeld KubeletVerdict = iota
	// NodeHeld must not be marked NotReady.
	NodeHeld
	// KubeletDead is left to Kubernetes, and the evidence says that it has died.
	KubeletDead
)

// kubeletEvidence is what is known of one node during a hold, apart from its lease. A
// new kind needs a field here, an Observe method, and a case in [Monitor.Node].
type kubeletEvidence struct {
	answeredAt   time.Time // when its kubelet last answered a probe while late
	silentRounds int       // since then, in a row
}

// ObserveProbes records a round of probes of kubelets' ports. counted is as in [NodeList].
//
// A round counts only if most renewing nodes answered. Without a route to the
// nodes, silence proves nothing, and an answer comes from something else.
func (m *Monitor) ObserveProbes(answered, counted map[string]bool, now time.Time) {
	renewing, reached := 0, 0
	for name, ok := range answered {
		if counted[name] && !m.Late(name) {
			renewing++
			if ok {
				reached++
			}
		}
	}
	for name, ok := range answered {
		e := m.evidence[name]
		switch {
		case 2*reached <= renewing:
			e.silentRounds = 0
		case !ok:
			e.silentRounds++
		case m.Late(name):
			e.answeredAt, e.silentRounds = now, 0
		default: // it renews; should it die, this answer must not keep it Ready
			e.answeredAt, e.silentRounds = time.Time{}, 0
		}
		m.evidence[name] = e
	}
}

// Node weighs a node's evidence, under the cluster's last verdict.
func (m *Monitor) Node(name string, now time.Time) KubeletVerdict {
	switch v, e := m.verdict, m.evidence[name]; {
	case !v.Released && (v.Reconnecting || v.Phase == Total):
		return NodeHeld
	case v.Held() && now.Sub(e.answeredAt) < m.cfg.Grace: // which outlasts a kubelet's restart
		return NodeHeld
	case e.silentRounds >= 2: // within one, the route may have returned between the late nodes and the renewing ones
		return KubeletDead
	case v.Held() && v.Phase != GaveWay:
		return NodeHeld
	default:
		return NodeNotHeld
	}
}
