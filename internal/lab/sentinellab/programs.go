package sentinellab

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/sentinel"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/agent"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// The defaults of `holdfast sentinel`.
const writerQPS, writerBurst = 50, 100

// runWriter is `holdfast sentinel` without live tuning, which would tune this whole process.
func (s *Sentinel) runWriter(running context.Context, c fleet.Container) error {
	ctx, stop := untilStopped(running, c, s.writerLog)
	defer stop()
	listener, err := c.Listen(wire.WriterPort)
	if err != nil {
		return err
	}
	defer listener.Close()
	cfg := sentinel.DefaultConfig()
	cfg.Pod, cfg.Grace = c.Pod.Name, s.opts.Grace
	cfg.PartialTimeout, cfg.MaxHold = cmp.Or(s.opts.PartialTimeout, cfg.PartialTimeout), cmp.Or(s.opts.MaxHold, cfg.MaxHold)
	writer, err := sentinel.New(cfg, sentinel.Network{Listener: listener, Dial: c.Dial, DialAPI: c.DialAPI})
	if err != nil {
		return err
	}
	cluster, err := s.inClusterConfig(ctx, c.Pod)
	if err != nil {
		return err
	}
	if cluster, err = writer.Connect(cluster); err != nil {
		return err
	}
	cluster.QPS, cluster.Burst = writerQPS, writerBurst
	cluster = throttle.NewOverride().Limit(cluster)
	elector, err := election.New(cluster, s.opts.election())
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	part, err := writer.Part(daemon.Runtime{Cluster: cluster, Elector: elector, Registerer: registry})
	if err != nil {
		return err
	}
	defer s.register(&Writer{Pod: c.Pod, metrics: registry})()

	var probe sync.WaitGroup
	defer probe.Wait()
	defer stop()
	probe.Go(func() {
		for lab.Sleep(ctx, 100*time.Millisecond) {
			if part.Ready() {
				c.Ready()
				return
			}
		}
	})

	// One that is killed spends seconds on last requests that cannot leave. Its node must not wait for that.
	ended := make(chan error, 1)
	if err := s.cluster.Lab().Go(func(context.Context) { ended <- part.Run(ctx) }); err != nil {
		return err
	}
	select {
	case err := <-ended:
		return err
	case <-running.Done():
		return running.Err()
	}
}

// runAgent is holdfast-sentinel-agent.
func (s *Sentinel) runAgent(ctx context.Context, c fleet.Container) error {
	ctx, stop := untilStopped(ctx, c, s.agentLog)
	defer stop()
	cluster, err := s.inClusterConfig(ctx, c.Pod)
	if err != nil {
		return err
	}
	token, err := s.token(ctx, c.Pod, wire.Audience)
	if err != nil {
		return err
	}
	listener, err := c.Listen(wire.AgentPort)
	if err != nil {
		return err
	}
	defer listener.Close()
	c.Ready()
	return agent.Run(ctx, agent.Config{
		Namespace: Namespace, Node: c.Pod.Spec.NodeName, Cluster: cluster, Token: func() (string, error) { return token, nil },
		Listener: listener, Dial: c.Dial, DialAPI: c.DialAPI,
	})
}

// untilStopped returns a context that also ends when the container is told to stop, and has the pod's log.
func untilStopped(ctx context.Context, c fleet.Container, log klog.Logger) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(klog.NewContext(ctx, log.WithValues("on", c.Pod.Spec.NodeName)))
	go func() {
		defer cancel()
		select {
		case <-c.Stop:
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
