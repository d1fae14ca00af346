package hold

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"
)

// failuresToProve is how many probes of an address must fail in a row. Others must
// answer during all but the first, so that a whole round of answers lies between
// two failures: a route that comes or goes within a round then proves nothing.
const failuresToProve = 3

// sampleSize is how many pod addresses of a node are enough to prove that its machine
// is down. Trying all would take minutes when hundreds of nodes die.
const sampleSize = 2

// Probe is one TCP connection to try.
type Probe struct {
	Node string
	// Pod is a [Pod.ID]. Empty means the node's kubelet.
	Pod     string
	Address netip.AddrPort
}

// Outcome is what became of a [Probe].
type Outcome int

const (
	// Answered is a completed handshake.
	Answered Outcome = iota + 1
	// Refused is a reset in reply.
	Refused
	// Silent is a timeout, or word that the address is unreachable.
	Silent
)

func (o Outcome) String() string { return [...]string{"untried", "answered", "refused", "silent"}[o] }

// ProbeResult is a probe that was made.
type ProbeResult struct {
	Probe
	Outcome Outcome
}

// group is a set of addresses that a firewall is likely to treat alike.
type group struct {
	kind  groupKind
	owner string
	port  uint16
}

type groupKind int

const (
	siblingPods groupKind = iota // of one owner, on one port
	allKubelets
	podNetwork
	hostNetwork
)

// address is a target, and what its probes have shown.
type address struct {
	Probe
	siblings, network group
	index             int  // among its node's pod addresses
	hasAnswered       bool // at any time, so no firewall hides it
	attempts
}

// attempts are the probes of an address since its node's lease became late.
type attempts struct {
	triedAt      time.Time // when the last round with it began
	outcome      Outcome   // of that round; it stands until the next, however long that takes
	failures     int       // in a row
	failingSince time.Time
	compared     int  // the last of those failures, in a row, during which others answered
	gone         bool // the failures are proof
	wentSilent   bool // it has been gone and silent, even if it answers by now
}

func (a *address) answers() bool { return a.outcome == Answered }

// unproven reports whether a fails, and that may yet be a firewall's or a route's doing.
func (a *address) unproven() bool { return a.failures > 0 && !a.gone }

type podTarget struct {
	Pod
	addresses []*address
}

func (p *podTarget) answers() bool { return slices.ContainsFunc(p.addresses, (*address).answers) }

// gone needs proof on one port only: a network policy may hide the others.
func (p *podTarget) gone() bool {
	return slices.ContainsFunc(p.addresses, func(a *address) bool { return a.gone }) &&
		!slices.ContainsFunc(p.addresses, func(a *address) bool { return a.failures == 0 })
}

// nodeTargets is what can be probed on one node.
type nodeTargets struct {
	kubelet      *address // nil if it has no address
	pods         []*podTarget
	podAddresses []*address
}

// down reports whether a sample of the addresses shows that the whole machine is. A
// kubelet's silence alone does not: a firewall may hide the kubelets of one zone.
func (n nodeTargets) down() bool {
	failing, gone := 0, 0
	for _, a := range n.podAddresses {
		if a.outcome == Silent {
			failing++
		}
		if a.outcome == Silent && a.gone {
			gone++
		}
	}
	return n.kubelet != nil && n.kubelet.outcome == Silent && (gone >= sampleSize || n.kubelet.gone && failing >= sampleSize)
}

// evidence has the targets, and what is known of each. A new kind of evidence
// about a node needs a case in [evidence.weigh].
type evidence struct {
	addresses map[Probe]*address
	nodes     map[string]*nodeTargets
	groups    map[group][]*address // in a fixed order

	// In the last round, these groups answered, and the kubelets of these nodes.
	answeredGroups   map[group]bool
	answeredKubelets map[string]bool
}

// setTargets keeps what is known of the addresses that stay.
func (e *evidence) setTargets(targets Targets) {
	known := e.addresses
	e.addresses, e.nodes, e.groups = make(map[Probe]*address, len(known)), map[string]*nodeTargets{}, map[group][]*address{}
	add := func(probe Probe, siblings, network group) *address {
		a := cmp.Or(known[probe], &address{Probe: probe})
		a.siblings, a.network = siblings, network
		e.addresses[probe] = a
		e.groups[siblings], e.groups[network] = append(e.groups[siblings], a), append(e.groups[network], a)
		return a
	}
	node := func(name string) *nodeTargets {
		if e.nodes[name] == nil {
			e.nodes[name] = &nodeTargets{}
		}
		return e.nodes[name]
	}

	for _, pod := range slices.SortedFunc(slices.Values(targets.Pods), func(a, b Pod) int { return cmp.Compare(a.ID, b.ID) }) {
		p, n, network := &podTarget{Pod: pod}, node(pod.Node), group{kind: podNetwork}
		if pod.HostNetwork {
			network.kind = hostNetwork
		}
		for _, addr := range pod.Addresses {
			siblings := group{siblingPods, cmp.Or(pod.Owner, pod.ID), addr.Port()}
			a := add(Probe{pod.Node, pod.ID, addr}, siblings, network)
			a.index, p.addresses, n.podAddresses = len(n.podAddresses), append(p.addresses, a), append(n.podAddresses, a)
		}
		n.pods = append(n.pods, p)
	}
	for _, name := range slices.Sorted(maps.Keys(targets.Kubelets)) {
		node(name).kubelet = add(Probe{Node: name, Address: targets.Kubelets[name]}, group{kind: allKubelets}, group{kind: hostNetwork})
	}
}

// on returns a node's targets, which may be none.
func (e *evidence) on(node string) nodeTargets {
	if n := e.nodes[node]; n != nil {
		return *n
	}
	return nodeTargets{}
}

// forget drops a node's outcomes. An answer from the time when it renewed must not
// keep it Ready after its death.
func (e *evidence) forget(node string) {
	n := e.on(node)
	for _, a := range n.podAddresses {
		a.attempts = attempts{}
	}
	if n.kubelet != nil {
		n.kubelet.attempts = attempts{}
	}
}

// speaksFor reports whether an answer from a member of g on node shows that the
// other members could answer too. The control plane's own nodes are often in a network
// of their own, so they speak only if they run workloads.
func (g group) speaksFor(node Node) bool {
	return (node.Workload || node.Worker) && !node.Marked() && (g.kind != siblingPods || !node.Local)
}

// observe records one round.
func (e *evidence) observe(results []ProbeResult, started time.Time, c *cluster) {
	e.answeredGroups, e.answeredKubelets = map[group]bool{}, map[string]bool{}
	for _, r := range results {
		a := e.addresses[r.Probe]
		if a == nil || r.Outcome != Answered {
			continue
		}
		a.hasAnswered, a.attempts = true, attempts{triedAt: started, outcome: Answered, wentSilent: a.wentSilent}
		for _, g := range []group{a.siblings, a.network} {
			if g.speaksFor(c.nodes[a.Node]) {
				e.answeredGroups[g] = true
			}
		}
		// While no workload node renews, marking gains nothing, and the pod network
		// may have failed along with the way to the API server.
		if a.Pod == "" && c.workloadRenews {
			e.answeredKubelets[a.Node] = true
		}
	}

	for _, r := range results {
		a := e.addresses[r.Probe]
		if a == nil || r.Outcome == Answered {
			continue
		}
		if a.failures == 0 {
			a.failingSince = started
		}
		a.triedAt, a.outcome = started, r.Outcome
		a.failures++
		a.compared++
		if a.failures == 1 || !e.couldHaveAnswered(a) {
			a.compared = 0
		}
		a.gone = a.gone || a.compared >= failuresToProve-1
		a.wentSilent = a.wentSilent || a.gone && a.outcome == Silent
	}
}

// couldHaveAnswered reports whether the last round showed a way to a: a sibling
// answered, or a itself has before and the route is still there.
func (e *evidence) couldHaveAnswered(a *address) bool {
	return e.answeredGroups[a.siblings] ||
		a.hasAnswered && (a.outcome == Refused || e.answeredGroups[a.network] || e.answeredKubelets[a.Node])
}

// inDoubt reports whether the next probes of a are likely to change what is known.
func (e *evidence) inDoubt(a *address) bool {
	return a.outcome == 0 || a.unproven() && (a.failures < failuresToProve || e.couldHaveAnswered(a))
}

// weigh says what a late node's probes show. The pods come first: a kubelet answers
// after a reboot too, and then runs nothing. With wait, it gives [EvidencePending]
// rather than conclude from part of the addresses.
//
// A refusal comes from a machine that is up, where what has crashed may yet be
// restarted. It counts as a sign of life if it began after refusalsSince.
func (e *evidence) weigh(node string, wait bool, refusalsSince time.Time) (NodeState, Evidence) {
	n := e.on(node)
	refuses := func(a *address) bool { return a.gone && a.outcome == Refused && a.failingSince.After(refusalsSince) }
	// After a reboot the host's ports refuse too, while the pods' own addresses are silent.
	rebooted := n.kubelet != nil && n.kubelet.wentSilent || slices.ContainsFunc(n.podAddresses, func(a *address) bool { return a.wentSilent })
	podRefuses := func(a *address) bool { return refuses(a) && (a.network.kind == podNetwork || !rebooted) }
	podGone := slices.ContainsFunc(n.pods, (*podTarget).gone)
	switch {
	case slices.ContainsFunc(n.podAddresses, (*address).answers):
		return NodeCutOff, EvidencePodsAnswer
	case slices.ContainsFunc(n.podAddresses, podRefuses):
		return NodeCutOff, EvidencePodsRefuse
	case !podGone && n.kubelet != nil && n.kubelet.answers() && !n.kubelet.wentSilent:
		return NodeCutOff, EvidenceKubeletAnswers
	case wait && !n.down() && slices.ContainsFunc(n.podAddresses, e.inDoubt):
		return NodeUnknown, EvidencePending
	case podGone:
		return NodeDead, EvidencePodsGone
	case n.kubelet == nil && len(n.podAddresses) == 0:
		return NodeUnknown, EvidenceNotProbed
	case n.kubelet == nil:
		return NodeUnknown, EvidenceNone
	case n.kubelet.wentSilent: // if it is back, the machine has rebooted
		return NodeDead, EvidenceKubeletGone
	case refuses(n.kubelet):
		return NodeCutOff, EvidenceKubeletRefuses
	case wait && e.inDoubt(n.kubelet):
		return NodeUnknown, EvidencePending
	default:
		return NodeUnknown, EvidenceNone
	}
}
