package hold

import (
	"maps"
	"slices"
	"time"
)

// A node that loses power is found down within the sum of these three.
const (
	// PeerInterval is how often an observer probes the nodes that it watches.
	PeerInterval = time.Second
	// PeerSilence is how long one must be silent before the observer says so.
	PeerSilence = 1500 * time.Millisecond
	// ConfirmSilence is how long it must then be silent to the caller's own probes.
	ConfirmSilence = 1200 * time.Millisecond
)

// quorum is how many nodes must find another silent. One alone may be lying, or broken.
const quorum = 2

// ControlSample is how many other nodes are probed along with the suspects.
const ControlSample = 16

// Failover finds the nodes whose pods lose their endpoints at once, long before their
// leases are late. It marks no node, and evicts nothing. The zero value is ready, and it
// is not safe for concurrent use.
//
// The caller passes what the observers report to [Failover.Suspects], makes the
// [ConfirmingProbes] of the nodes that it returns, and carries out [Failover.Decide].
type Failover struct {
	suspects map[string]*suspect
}

// suspect is a node that a quorum finds silent. It gets one verdict for as long as that
// lasts, so a node that has shown itself to be alive is believed from then on.
type suspect struct {
	since   time.Time
	decided bool
}

// Observations are what the nodes report of each other.
type Observations struct {
	// Watched is the number of nodes that watch each other.
	Watched int
	// Silent has, by node, how many other nodes had answers from it and no longer do.
	Silent map[string]int
}

// split reports whether so many nodes are silent that the observers may be the ones who
// are cut off from the rest. unreported is the share of the other nodes that is silent too.
func (o Observations) split(unreported float64) bool {
	silent := float64(len(o.Silent)) + unreported*float64(o.Watched-len(o.Silent))
	return silent > 1 && 2*silent >= float64(o.Watched)
}

// Suspects returns the nodes that await a verdict, in order.
func (f *Failover) Suspects(o Observations, now time.Time) (nodes []string) {
	known := f.suspects
	f.suspects = map[string]*suspect{}
	for _, node := range slices.Sorted(maps.Keys(o.Silent)) {
		if o.Silent[node] < min(quorum, o.Watched-1) {
			continue
		}
		if f.suspects[node] = known[node]; known[node] == nil {
			// Half, since a renewal from just before the silence takes a moment to be seen.
			f.suspects[node] = &suspect{since: now.Add(-PeerSilence / 2)}
		}
		if !f.suspects[node].decided && !o.split(0) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// ConfirmingProbes returns the kubelet of each node and a sample of its pods.
func ConfirmingProbes(targets Targets, nodes []string) (probes []Probe) {
	const sample = 4
	pods := map[string][]Pod{}
	for _, pod := range targets.Pods {
		if len(pod.Addresses) > 0 && slices.Contains(nodes, pod.Node) {
			pods[pod.Node] = append(pods[pod.Node], pod)
		}
	}
	for _, node := range nodes {
		if kubelet, known := targets.Kubelets[node]; known {
			probes = append(probes, Probe{Node: node, Address: kubelet})
		}
		for _, pod := range pods[node][:min(sample, len(pods[node]))] {
			probes = append(probes, Probe{Node: node, Pod: pod.ID, Address: pod.Addresses[0]})
		}
	}
	return probes
}

// Confirmation is what the caller knows when its probes have ended.
type Confirmation struct {
	Observations
	// Probes were made, and Silent are those of them that stayed so.
	//
	// Besides the suspects', they must have one each of [ControlSample] watched nodes that
	// nobody reports, taken at random. On the small side of a partition, the reports cover
	// only a few of the nodes that are out of reach.
	Probes, Silent []Probe
	// RenewedAt has when each suspect's lease was last seen to change.
	RenewedAt map[string]time.Time
	// Pods are all of the cluster's.
	Pods []Pod
}

// Down is the verdict on a node that has died.
type Down struct {
	// Remove has the IDs of its pods that lose their endpoints.
	Remove []string
	// Kept counts those that do not, since a Service would be left with none. Should the
	// verdict be wrong, that would be an outage which Kubernetes alone does not have.
	Kept int
}

// Decide gives the verdict on the suspects that were probed, and returns those that are down.
func (f *Failover) Decide(nodes []string, c Confirmation, now time.Time) map[string]Down {
	stillSuspected, down := f.Suspects(c.Observations, now), map[string]Down{}
	isControl := func(p Probe) bool { return !slices.Contains(nodes, p.Node) }
	split := c.split(float64(count(c.Silent, isControl)) / float64(max(1, count(c.Probes, isControl))))
	for _, node := range nodes {
		if !slices.Contains(stillSuspected, node) {
			continue
		}
		f.suspects[node].decided = true
		onNode := func(p Probe) bool { return p.Node == node }
		probed := count(c.Probes, onNode)
		if !split && probed > 0 && count(c.Silent, onNode) == probed && !c.RenewedAt[node].After(f.suspects[node].since) {
			down[node] = Down{}
		}
	}

	served := map[string]bool{}
	for _, pod := range c.Pods {
		for _, service := range pod.Services {
			served[service] = served[service] || pod.Ready && c.Observations.Silent[pod.Node] == 0
		}
	}
	for _, pod := range c.Pods {
		d, isDown := down[pod.Node]
		switch {
		case !isDown || !pod.Ready || len(pod.Services) == 0:
			continue
		case slices.ContainsFunc(pod.Services, func(service string) bool { return !served[service] }):
			d.Kept++
		default:
			d.Remove = append(d.Remove, pod.ID)
		}
		down[pod.Node] = d
	}
	return down
}

// Retry asks for another verdict on a node, since the last could not be carried out.
func (f *Failover) Retry(node string) {
	if s := f.suspects[node]; s != nil {
		s.decided = false
	}
}

func count(probes []Probe, matches func(Probe) bool) (n int) {
	for _, p := range probes {
		if matches(p) {
			n++
		}
	}
	return n
}
