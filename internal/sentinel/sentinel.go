// Package sentinel holds the nodes of a cluster whose control plane cannot be changed, and
// takes a dead node's endpoints away within seconds. It is the writer: one of a few replicas.
//
// An admission policy refuses the node controller's marking of any node that the leading
// writer has not let go. So a cut needs no write, and there is no race to lose.
//
//	agents ── reports ──► failover ── hold.Failover ──► pods
//	caches ──► nodehold.Hold ── plan ──► parameter ──► policy
//	                 └────────────────► nodes and pods
//
// Nothing that an agent says is acted on before the writer's own probes agree, unless it
// is about that agent's node.
package sentinel

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/events"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// Writer is one replica. Call [Writer.Connect], and then [Writer.Part].
type Writer struct {
	cfg    Config
	net    Network
	tls    *tls.Config
	key    string
	agents *agents
	route  *route

	// Part sets the rest.
	elector     *election.Elector
	caches      *caches
	events      *events.Writer
	metrics     *metrics
	holdMetrics *nodehold.Metrics
	reviewer    reviewer
	clients     clients
	parameter   *parameter
	hold        *nodehold.Hold // from the start of Run
	ready       atomic.Bool
}

// clients have a rate limit each, so that thousands of taints delay neither of the others.
type clients struct {
	hold                nodehold.Clients
	parameter, failover corev1client.CoreV1Interface
}

// New checks cfg, and makes the writer's key.
func New(cfg Config, network Network) (*Writer, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	w := &Writer{cfg: cfg, net: network, agents: newAgents(cfg.period())}
	w.route = newRoute(network.DialAPI, cfg.period(), w.agents.askForRelays)
	var err error
	w.tls, w.key, err = wire.NewWriterTLS()
	return w, err
}

// Connect returns a copy of cluster that goes through an agent when it must.
func (w *Writer) Connect(cluster *rest.Config) (*rest.Config, error) {
	return w.route.configure(cluster)
}

// Part makes no request.
func (w *Writer) Part(rt daemon.Runtime) (daemon.Part, error) {
	w.elector = rt.Elector
	var errs [7]error
	w.caches, errs[0] = newCaches(throttle.Apart(rt.Cluster), rt.Elector.Lease().Namespace, w.cfg, w.checkMarked)
	w.events, errs[1] = events.NewWriter(throttle.Apart(rt.Cluster), "holdfast-sentinel", rt.Elector.Lease())
	w.reviewer, errs[2] = newReviewer(rt.Cluster)
	w.clients.hold = nodehold.Clients{Events: recorder{w.events}, Dial: w.net.Dial}
	w.clients.hold.Core, errs[3] = corev1client.NewForConfig(rt.Cluster)
	w.clients.hold.Leases, errs[4] = coordinationv1client.NewForConfig(rt.Cluster)
	w.clients.parameter, errs[5] = corev1client.NewForConfig(throttle.Apart(rt.Cluster))
	w.clients.failover, errs[6] = corev1client.NewForConfig(throttle.Apart(rt.Cluster))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	w.parameter = newParameter(w)
	w.metrics, w.holdMetrics = newMetrics(rt.Registerer, w), nodehold.NewMetrics(rt.Registerer, w.cfg.ObserveOnly)
	return w, nil
}

// Ready reports whether the agents have been told of this writer.
func (w *Writer) Ready() bool { return w.ready.Load() }

// Run returns when ctx has ended and the writer has stopped.
func (w *Writer) Run(ctx context.Context) error {
	w.hold = nodehold.New(klog.FromContext(ctx), nodehold.Config{
		Grace: w.cfg.Grace, FailureFraction: w.cfg.FailureFraction, PartialTimeout: w.cfg.PartialTimeout,
		Witness: true, ByPolicy: true, ObserveOnly: w.cfg.ObserveOnly, Lease: w.elector.Lease(),
	}, w.caches.Caches, w.clients.hold, nodehold.Hooks{
		Role:   w.holdRole,
		Polled: w.parameter.follow,
		Probed: w.askAgents,
	}, w.holdMetrics)

	// The last writes may need a relay, so the agents are served until after those.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	defer wg.Wait()
	defer w.route.close()
	defer stopServing()
	wg.Go(func() { w.serveAgents(serving) })
	wg.Go(func() { w.events.Run(serving) })

	// One that has no caches yet must not lead.
	informer.RunAll(ctx, w.caches.informers(), func() { w.elector.Run(ctx, w.work) })
	return nil
}

func (w *Writer) work(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { w.hold.Run(ctx) })
	wg.Go(func() { w.parameter.run(ctx) })
	wg.Go(func() { w.assignPeers(ctx) })
	if w.cfg.FastFailover {
		wg.Go(func() { w.failOver(ctx) })
	}
	wg.Wait()
	w.parameter.leave(context.WithoutCancel(ctx))
}

func (w *Writer) askAgents(results []hold.ProbeResult) {
	w.agents.correct(results, func(pod string) bool { return w.caches.agent(types.UID(pod)) != nil }, time.Now())
}

// role is Paused while the caches are out of date, as when no node reaches the API server.
func (w *Writer) role() nodehold.Role {
	switch leading, _ := w.elector.Leading(); {
	case !w.caches.renewals.current(time.Now()):
		return nodehold.Paused
	case leading:
		return nodehold.Leader
	default:
		return nodehold.Standby
	}
}

// holdRole leaves the nodes to holdfast's controller manager. Two holds could undo each other's writes.
func (w *Writer) holdRole() nodehold.Role {
	if w.caches.renewals.managerHolds(time.Now()) {
		return nodehold.Paused
	}
	return w.role()
}

// recorder is a [nodehold.Recorder].
type recorder struct{ events *events.Writer }

func (r recorder) Event(object runtime.Object, eventType, reason, message string) {
	r.events.Send(events.Event{About: *object.(*corev1.ObjectReference), Type: eventType, Reason: reason, Message: message})
}
