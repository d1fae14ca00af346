package wire

import (
	"net/netip"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

const (
	// Audience is that of the token by which an agent proves its pod. It opens nothing else.
	Audience = "holdfast-sentinel"

	// AgentPortName names the container port on which an agent is probed.
	AgentPortName = "agent"
	// AgentPort is that port's default.
	AgentPort = 9645
	// WriterPort is where the agents connect to a writer by default.
	WriterPort = 9646

	// MaxPeers is the most nodes that a writer has one agent watch.
	MaxPeers = 8
	// MaxPods is the most addresses on its own node that a writer has an agent probe.
	MaxPods = 256
)

// Hello is an agent's first message.
type Hello struct {
	// Token opens a session, in which the agent sends a [Report] and the writer an
	// [Assignment] whenever one changes, and at least twice in each period.
	Token string `json:"token,omitempty"`
	// Relay means instead that what the writer sends from now on goes to the API server.
	// It needs no token: the writer's TLS ends at that server, so it trusts no relay.
	Relay bool `json:"relay,omitempty"`
}

// Assignment is what a writer asks of an agent.
type Assignment struct {
	// Peers are the other agents to watch.
	Peers []netip.AddrPort `json:"peers,omitempty"`
	// Pods are addresses on the agent's node from which the writer gets no answer.
	Pods []netip.AddrPort `json:"pods,omitempty"`
	// Relay asks for one relay.
	Relay bool `json:"relay,omitempty"`

	// Period and Agents are as in the [Parameter].
	Period time.Duration `json:"period,omitempty"`
	Agents int           `json:"agents,omitempty"`
	// Working means that the writer reads the parameter, and sees a leader keep it. So
	// the agent need not. Writers are from there, and count only with it.
	Working bool     `json:"working,omitempty"`
	Writers []Writer `json:"writers,omitempty"`
}

// Report is what an agent has found of one [Assignment].
type Report struct {
	// Silent are the peers that have answered this agent, and no longer do.
	Silent []netip.AddrPort `json:"silent,omitempty"`
	// Pods has the outcome of each one's last probe.
	Pods map[netip.AddrPort]hold.Outcome `json:"pods,omitempty"`
	// Connected means that the agent has just reached the API server. It tries only
	// while no writer is working.
	Connected bool `json:"connected,omitempty"`
}
