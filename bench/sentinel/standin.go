package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/agent"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// startInterval is the pace at which a DaemonSet's pods are created, under the controller manager's default rate limit.
const startInterval = 50 * time.Millisecond

// standIns run the agent's own code in this process. Each has real sessions with the writers, and
// real probes pass between them and the measured agent. Only their probes of each other send no
// packet: a small machine cannot carry those.
type standIns struct {
	measured netip.Addr

	mu sync.Mutex
	// The measured agent has probed these addresses, and these nodes have probed it.
	peers, observers sets.Set[string]
}

// startStandIns starts one for each token but the measured agent's.
func startStandIns(ctx context.Context, l *lab.Lab, credentials lab.Credentials, tokens []string, measuredAddr netip.Addr) (*standIns, error) {
	s := &standIns{measured: measuredAddr, peers: sets.New[string](), observers: sets.New[string]()}
	logger, err := l.Logger("stand-ins")
	if err != nil {
		return nil, err
	}
	// They share their connection to the API server, which at rest they do not use.
	transport, err := rest.TransportFor(credentials.Config())
	if err != nil {
		return nil, err
	}
	cluster := &rest.Config{Host: credentials.Config().Host, Transport: transport}
	// One port on all addresses, since a process has too few descriptors for one each.
	port, err := new(net.ListenConfig).Listen(ctx, "tcp4", fmt.Sprint(":", wire.AgentPort))
	if err != nil {
		return nil, err
	}
	if err := l.Go(func(ctx context.Context) { s.answer(ctx, port) }); err != nil {
		return nil, err
	}
	for i, token := range tokens {
		if i == measured {
			continue
		}
		err := l.Go(func(ctx context.Context) {
			err := agent.Run(klog.NewContext(ctx, logger.WithValues("on", nodeName(i))), agent.Config{
				Namespace: namespace, Node: nodeName(i), Cluster: cluster, Token: func() (string, error) { return token, nil },
				Listener: unusedListener{port, ctx.Done()}, Dial: s.dialFrom(nodeName(i)), DialAPI: witness.Direct,
			})
			if err != nil {
				logger.Error(err, "A stand-in has ended", "on", nodeName(i))
			}
		})
		if err := cmp.Or(err, lab.Wait(ctx, startInterval)); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *standIns) answer(ctx context.Context, port net.Listener) {
	context.AfterFunc(ctx, func() { port.Close() })
	for conn, err := port.Accept(); err == nil; conn, err = port.Accept() {
		if conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr() == s.measured {
			s.note(s.peers, conn.LocalAddr().String())
		}
		conn.Close()
	}
}

func (s *standIns) dialFrom(node string) witness.Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		switch to, _ := netip.ParseAddrPort(address); {
		case to.Addr() == s.measured:
			s.note(s.observers, node)
		case to.Port() == wire.AgentPort:
			return answered{}, nil
		}
		return witness.Direct(ctx, network, address)
	}
}

func (s *standIns) note(set sets.Set[string], member string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	set.Insert(member)
}

// takeCounts returns those since the last call.
func (s *standIns) takeCounts() (peers, observers int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer clear(s.peers)
	defer clear(s.observers)
	return len(s.peers), len(s.observers)
}

// answered is the connection of a probe, which only closes it.
type answered struct{ net.Conn }

func (answered) Close() error { return nil }

// An unusedListener accepts nothing.
type unusedListener struct {
	net.Listener
	done <-chan struct{}
}

func (l unusedListener) Accept() (net.Conn, error) {
	<-l.done
	return nil, net.ErrClosed
}

func (unusedListener) Close() error { return nil }
