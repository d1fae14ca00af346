package sentinel

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// Config holds a writer's rules. Its namespace is that of its election Lease.
type Config struct {
	// Pod is the name of its own.
	Pod string
	// AgentAccount is the ServiceAccount whose pods are the agents.
	AgentAccount string

	// Grace is the controller manager's node monitor grace period.
	Grace time.Duration
	// MaxHold is for how long the policy holds after the writers fall silent.
	MaxHold time.Duration
	// FailureFraction and PartialTimeout are as in [hold.Config].
	FailureFraction float64
	PartialTimeout  time.Duration

	FastFailover bool
	// ObserveOnly reports verdicts, but has the policy refuse nothing and changes no node or pod.
	ObserveOnly bool
}

// DefaultConfig lacks only Pod.
func DefaultConfig() Config {
	return Config{
		AgentAccount:    "holdfast-sentinel-agent",
		Grace:           wire.PeriodsPerGrace * wire.DefaultPeriod,
		MaxHold:         30 * time.Minute,
		FailureFraction: hold.DefaultFailureFraction,
		PartialTimeout:  hold.DefaultPartialTimeout,
		FastFailover:    true,
	}
}

// DefaultElection replaces a dead leader before its node's lease is late.
var DefaultElection = election.Config{LeaseDuration: 8 * time.Second, RenewDeadline: 5 * time.Second, RetryPeriod: time.Second}

func (c Config) period() time.Duration { return c.Grace / wire.PeriodsPerGrace }

func (c Config) validate() error {
	switch {
	case c.Pod == "", c.AgentAccount == "":
		return errors.New("--pod-name and --agent-service-account must not be empty")
	case c.period() < wire.MinPeriod:
		return fmt.Errorf("--node-monitor-grace-period must be at least %v, not %v", wire.PeriodsPerGrace*wire.MinPeriod, c.Grace)
	case c.MaxHold < c.Grace:
		return fmt.Errorf("--max-hold must be at least --node-monitor-grace-period (%v), not %v", c.Grace, c.MaxHold)
	case c.FailureFraction > 0 && c.FailureFraction <= 1: // and so not NaN
		return nil
	}
	return fmt.Errorf("--failure-fraction must be more than 0 and at most 1, not %v", c.FailureFraction)
}

// Network is a writer's view of the network. All fields are required.
type Network struct {
	// Listener is where the agents connect, at the address of the writer's pod. The writer closes it.
	Listener net.Listener
	// Dial reaches nodes and pods, and DialAPI the API server.
	Dial, DialAPI witness.Dial
}
