package sentinel

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// relaysAsked is how many agents are asked at once, since some may be cut off too.
const relaysAsked = 3

// agents has what this writer asks of the agents, and what they have reported. It does no
// I/O, and is safe for concurrent use.
type agents struct {
	period time.Duration
	// silenceChanged is sent when [agents.observations] may have.
	silenceChanged worker.Signal

	mu       sync.Mutex
	sessions map[types.UID]*session // by pod
	members  []member
	peers    map[string][]member    // by the node that watches them
	hidden   map[string]*hiddenPods // by node
	writers  []wire.Writer
	// workingUntil is for how long the agents can be told that a leader keeps the parameter.
	workingUntil time.Time
}

// session is the connection of an agent that has proved its pod.
type session struct {
	pod  types.UID
	node string
	// assignmentDue is sent when its assignment has changed.
	assignmentDue worker.Signal
	end           func()

	report     wire.Report
	wantsRelay bool
}

func newAgents(period time.Duration) *agents {
	return &agents{period: period, silenceChanged: worker.NewSignal(), sessions: map[types.UID]*session{}, hidden: map[string]*hiddenPods{}}
}

// open ends the pod's earlier session, if it has one.
func (a *agents) open(pod types.UID, node string, end func()) *session {
	a.mu.Lock()
	defer a.mu.Unlock()
	if earlier := a.sessions[pod]; earlier != nil {
		earlier.end()
	}
	a.sessions[pod] = &session{pod: pod, node: node, assignmentDue: worker.NewSignal(), end: end}
	return a.sessions[pod]
}

func (a *agents) close(s *session) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sessions[s.pod] == s {
		delete(a.sessions, s.pod)
	}
}

func (a *agents) setMembers(members []member) {
	peers := choosePeers(members)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.sessions {
		if !slices.Equal(a.peers[s.node], peers[s.node]) {
			s.assignmentDue.Send()
		}
	}
	a.members, a.peers = members, peers
}

// setWriters takes effect with each session's next assignment.
func (a *agents) setWriters(writers []wire.Writer, workingUntil time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.writers, a.workingUntil = writers[:min(len(writers), wire.MaxWriters)], workingUntil
}

// askForRelays asks a few agents at random, first those that say that they are connected.
func (a *agents) askForRelays() {
	a.mu.Lock()
	defer a.mu.Unlock()
	var connected, others []*session
	for _, s := range a.sessions {
		if s.report.Connected {
			connected = append(connected, s)
		} else {
			others = append(others, s)
		}
	}
	asked := 0
	for _, sessions := range [][]*session{connected, others} {
		for _, i := range rand.Perm(len(sessions))[:min(relaysAsked-asked, len(sessions))] {
			sessions[i].wantsRelay = true
			sessions[i].assignmentDue.Send()
			asked++
		}
	}
}

func (a *agents) nextAssignment(s *session, now time.Time) wire.Assignment {
	a.mu.Lock()
	defer a.mu.Unlock()
	assignment := wire.Assignment{Period: a.period, Agents: len(a.members), Relay: s.wantsRelay, Pods: a.hidden[s.node].addresses()}
	s.wantsRelay = false
	if now.Before(a.workingUntil) {
		assignment.Working, assignment.Writers = true, a.writers
	}
	for _, peer := range a.peers[s.node] {
		assignment.Peers = append(assignment.Peers, peer.address)
	}
	return assignment
}

func (a *agents) receive(s *session, report wire.Report, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Equal(s.report.Silent, report.Silent) {
		a.silenceChanged.Send()
	}
	s.report = report
	if h := a.hidden[s.node]; h != nil {
		h.receive(report.Pods, now)
	}
}

// observations count each node once, and only on the peers that it was given.
func (a *agents) observations() hold.Observations {
	a.mu.Lock()
	defer a.mu.Unlock()
	o, counted := hold.Observations{Watched: len(a.members), Silent: map[string]int{}}, sets.New[string]()
	for _, s := range a.sessions {
		if len(s.report.Silent) == 0 || counted.Has(s.node) {
			continue
		}
		counted.Insert(s.node)
		for _, peer := range a.peers[s.node] {
			if slices.Contains(s.report.Silent, peer.address) {
				o.Silent[peer.node]++
			}
		}
	}
	return o
}

// controls returns probes of agents that nobody reports, at random.
func (a *agents) controls(o hold.Observations) []hold.Probe {
	a.mu.Lock()
	defer a.mu.Unlock()
	var probes []hold.Probe
	for _, i := range rand.Perm(len(a.members)) {
		if m := a.members[i]; o.Silent[m.node] == 0 && len(probes) < hold.ControlSample {
			probes = append(probes, hold.Probe{Node: m.node, Pod: "agent", Address: m.address})
		}
	}
	return probes
}

func (a *agents) connected() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	nodes := sets.New[string]()
	for _, s := range a.sessions {
		nodes.Insert(s.node)
	}
	return nodes.Len()
}
