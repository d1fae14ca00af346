package simulator

import "slices"

// deployment is the one behind the Service.
type deployment struct {
	replicas int
	revision int // of its template
	recreate bool
	// autoscaleTo is what its HorizontalPodAutoscaler wants. Zero means that it has none.
	autoscaleTo int
}

// syncDeployment is a model of the Deployment and ReplicaSet controllers together.
func (m *manager) syncDeployment() {
	d := m.deployment
	var current, available, old, oldTerminating int
	for _, p := range m.pods {
		switch outdated := p.revision != d.revision; {
		case p.terminating && outdated:
			oldTerminating++
		case p.terminating:
		case outdated:
			old++
		default:
			current++
			if p.ready {
				available++
			}
		}
	}

	want := d.replicas
	switch {
	case old == 0 && (!d.recreate || oldTerminating == 0):
	case m.hold.rolloutWaits(d.recreate):
		return
	case d.recreate:
		m.scaleDown(old, func(p *pod) bool { return p.revision != d.revision })
		return
	default: // By default a quarter may be unavailable, and a quarter more may run.
		excess := max(0, old+available-(d.replicas-d.replicas/4))
		old -= m.scaleDown(excess, func(p *pod) bool { return p.revision != d.revision })
		want = max(current, min(d.replicas, d.replicas+(d.replicas+3)/4-old))
	}
	for range want - current {
		m.createPod()
	}
	m.scaleDown(current-want, func(p *pod) bool { return p.revision == d.revision })
}

// scaleDown deletes up to n of the selected pods, the unready and the new ones first,
// and returns how many.
func (m *manager) scaleDown(n int, selected func(*pod) bool) int {
	if n <= 0 {
		return 0
	}
	var unready, ready []*pod
	for _, p := range slices.Backward(m.pods) {
		switch {
		case p.terminating || !selected(p):
		case p.ready:
			ready = append(ready, p)
		default:
			unready = append(unready, p)
		}
	}
	doomed := slices.Concat(unready, ready)
	doomed = doomed[:min(n, len(doomed))]
	for _, p := range doomed {
		m.deletePod(p)
	}
	return len(doomed)
}

func (m *manager) autoscale() {
	d := &m.deployment
	if d.autoscaleTo == 0 || d.autoscaleTo == d.replicas || !m.apiUp.now() || d.autoscaleTo < d.replicas && m.hold.nowhereToRun() {
		return
	}
	d.replicas = d.autoscaleTo
	m.changed()
}
