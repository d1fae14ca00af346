// Package agent is the part of the sentinel that runs on every node.
//
// It watches a few peers and its node's pods for the writers, and relays their requests
// when only its node still reaches the API server. It decides nothing about any node. If
// no writer works, it ends the hold, which is all that its credentials allow.
package agent

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// Config is an agent's place in its cluster. All fields are required.
type Config struct {
	// Namespace is the sentinel's, and Node the one that the agent runs on.
	Namespace, Node string
	Cluster         *rest.Config
	// Token returns the pod's current one for [wire.Audience].
	Token func() (string, error)
	// Listener is where the agent is probed. Run closes it.
	Listener net.Listener
	// Dial reaches other nodes and pods, and DialAPI the API server.
	Dial, DialAPI witness.Dial
}

type agent struct {
	Config
	api *api
	log klog.Logger
	// running has every goroutine.
	running sync.WaitGroup
	// podsAssigned is sent when a writer names pods to probe.
	podsAssigned worker.Signal

	mu       sync.Mutex
	period   time.Duration
	agents   int // in the cluster
	sessions map[wire.Writer]*session
	// When a writer last answered, when one last said that it works, and when the API server last answered.
	answeredAt, workingAt, connectedAt time.Time
	silent                             map[netip.AddrPort]bool // has the peers that have ever answered
	pods                               map[netip.AddrPort]hold.Outcome
}

// Run returns when ctx has ended and all connections are closed.
func Run(ctx context.Context, cfg Config) error {
	defer cfg.Listener.Close()
	api, err := newAPI(cfg)
	if err != nil {
		return err
	}
	a := &agent{
		Config: cfg, api: api, log: klog.FromContext(ctx), podsAssigned: worker.NewSignal(),
		period: wire.DefaultPeriod, sessions: map[wire.Writer]*session{},
	}
	defer api.http.CloseIdleConnections()
	context.AfterFunc(ctx, func() { cfg.Listener.Close() })
	for _, loop := range []func(context.Context){a.answerProbes, a.watchPeers, a.watchPods, a.watchWriters} {
		a.running.Go(func() { loop(ctx) })
	}
	a.running.Wait()
	return nil
}

// answerProbes reads nothing. The kernel completes the handshake, however busy the node is.
func (a *agent) answerProbes(ctx context.Context) {
	for {
		conn, err := a.Listener.Accept()
		switch {
		case err == nil:
			conn.Close()
		case errors.Is(err, net.ErrClosed), worker.Sleep(ctx, hold.PeerInterval) != nil:
			return
		}
	}
}

func (a *agent) currentPeriod() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.period
}
