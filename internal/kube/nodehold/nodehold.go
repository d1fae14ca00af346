// Package nodehold runs a [hold.Evaluator] on a cluster. The witness gathers the evidence,
// the actuator writes to nodes and pods what follows from the verdicts, and the reporter
// tells of them.
//
// Keeping Kubernetes' node lifecycle controller from marking a held node is the caller's
// job. The controller manager shows it renewals, and the sentinel has its writes refused.
package nodehold

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// Config holds the rules.
type Config struct {
	// Grace and StartupGrace are the node lifecycle controller's.
	Grace, StartupGrace time.Duration
	// FailureFraction is the share of counted nodes, in (0, 1], that must be
	// late for a meltdown.
	FailureFraction float64
	// PartialTimeout is how long a partial hold stands. Zero means for ever.
	PartialTimeout time.Duration
	// Witness connects to the pods and kubelets of late nodes, to tell dead
	// nodes from those that are cut off.
	Witness bool
	// ByPolicy means that the controller is held by refusing its writes. It retries each,
	// so during a hold it is minutes late to mark any other node.
	ByPolicy bool
	// ObserveOnly reports holds, but holds no node and writes only Events. With ByPolicy, it
	// also removes what an earlier hold has left on a node that renews.
	ObserveOnly bool
	// Lease is the election Lease, which shows the hold and takes its Events.
	Lease types.NamespacedName
}

// Clients are how a Hold reaches the cluster.
type Clients struct {
	// Leases must be allowed to write the election Lease.
	Leases coordinationv1client.LeasesGetter
	// Core needs the node lifecycle controller's permissions, and a rate limit of its own.
	Core   corev1client.CoreV1Interface
	Events Recorder
	Dial   witness.Dial
}

// A Recorder writes Events, as client-go's does. Each object is an ObjectReference.
type Recorder interface {
	Event(object runtime.Object, eventType, reason, message string)
}

// Role is what a replica does.
type Role int

const (
	// Leader reaches verdicts, and carries them out.
	Leader Role = iota
	// Standby only reaches them, so as to take over without delay.
	Standby
	// Paused does neither, as when its caches are out of date.
	Paused
)

// Hooks are a caller's part in the loops. Each may be nil, and must not call the Hold.
type Hooks struct {
	// Role is asked before each verdict. Without it, the replica leads.
	Role func() Role
	// Polled is called four times in each renewal interval, with the plan and the role in which it was made.
	Polled func(hold.Plan, Role)
	// Probed may correct the results of a round.
	Probed func([]hold.ProbeResult)
}

// Hold keeps the verdicts on a cluster current.
type Hold struct {
	*HeldNodes

	cfg    Config
	caches Caches
	hooks  Hooks
	leases coordinationv1client.LeaseInterface
	core   corev1client.CoreV1Interface
	dial   witness.Dial

	metrics       *Metrics
	history       *incident.Recorder
	failedAt      map[int]map[string]time.Time // the actuator's own, by step and node
	logErrors     rate.Sometimes
	triedToCreate bool // the election Lease; only Run uses it
	// Each evaluation sends these.
	wakeWitness, wakeActuator worker.Signal

	mu        sync.Mutex
	evaluator *evaluator
}

// New returns a Hold.
func New(log klog.Logger, cfg Config, caches Caches, clients Clients, hooks Hooks, metrics *Metrics) *Hold {
	caches.local = witness.LocalAddresses()
	h := &Hold{
		HeldNodes: newHeldNodes(),
		cfg:       cfg,
		caches:    caches,
		hooks:     hooks,
		leases:    clients.Leases.Leases(cfg.Lease.Namespace),
		core:      clients.Core,
		dial:      clients.Dial,
		metrics:   metrics,
		history:   incident.NewRecorder(maxHistoryBytes),
		failedAt:  map[int]map[string]time.Time{},
		logErrors: rate.Sometimes{Interval: 10 * time.Second},

		wakeWitness: worker.NewSignal(), wakeActuator: worker.NewSignal(),
	}
	reporter := &reporter{
		cfg: cfg, log: log.WithName("hold"), events: clients.Events, metrics: metrics, caches: caches,
		last: &status{}, nodes: map[string]nodeReport{},
	}
	h.evaluator = newEvaluator(cfg, caches, hooks.Role, func(s *status, now time.Time) {
		h.set(s.Plan)
		reporter.report(s, now)
		h.recordIncident(s)
		h.wakeWitness.Send()
		h.wakeActuator.Send()
	})
	return h
}

// Renewals reaches a verdict on a lease's node, if one is due. It returns a number that has
// grown since the last call if the node has renewed, or is held and needs a new grace.
func (h *Hold) Renewals(lease *coordinationv1.Lease) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.evaluator.show(lease, time.Now())
}

// Verdict returns the latest on a node. It is zero if the node renews.
func (h *Hold) Verdict(node string) hold.NodeVerdict {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.evaluator.status.Nodes[node]
}

// Run runs the witness and the actuator, and reports on the hold, until ctx ends. The
// caches must be synced.
func (h *Hold) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // Or a panic would wait for ever, and leave a leader that does nothing.
	if h.cfg.Witness {
		wg.Go(func() { h.runWitness(ctx) })
	}
	if !h.cfg.ObserveOnly || h.cfg.ByPolicy {
		wg.Go(func() { h.runActuator(ctx) })
	}

	for {
		h.mu.Lock()
		s := h.evaluator.poll(time.Now())
		h.mu.Unlock()

		if h.hooks.Polled != nil {
			h.hooks.Polled(s.Plan, s.role)
		}
		if !h.cfg.ObserveOnly && s.role == Leader {
			if err := h.publish(ctx, s); err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot show the hold on the election Lease", "lease", h.cfg.Lease)
			}
		}
		if worker.Sleep(ctx, min(s.Renewal, hold.DefaultRenewal)/pollsPerRenewal) != nil {
			return
		}
	}
}
