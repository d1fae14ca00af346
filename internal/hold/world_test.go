package hold_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

const tick = 50 * time.Millisecond

// kubelet renews as the real one does: every period plus up to 4%, and after a
// failure with a backoff that doubles from 200 ms to 7 s.
type kubelet struct {
	name      string
	skew      time.Duration
	cut       bool
	node      hold.Node // but for Ready and MarkedAt
	markedAt  time.Time
	readyAt   time.Time     // when it reports its status, once it renews again
	period    time.Duration // zero for what its lease says
	renewedAt time.Time
	nextTry   time.Time
	backoff   time.Duration
}

// reply is an answer on its way to the monitor.
type reply struct {
	due     time.Time
	deliver func()
}

// world is a cluster on a fake clock, and a caller of its Monitor that does
// just what the schedule says.
type world struct {
	rand      *rand.Rand
	cfg       hold.Config
	overrides hold.Overrides
	monitor   *hold.Monitor
	now       time.Time

	period     time.Duration
	kubelets   []*kubelet
	registered int

	unstoppable bool      // the controller manager runs whatever the verdict
	startedAt   time.Time // zero while it is stopped
	statusDelay time.Duration

	failure      hold.Failure
	serverSkew   time.Duration
	noWriteTimes bool
	down         bool // refuses kubelets and the monitor alike
	denied       [hold.Requests]bool
	hung         [hold.Requests]bool
	latency      time.Duration

	pending  [hold.Requests]*reply
	requests [hold.Requests]int
	verdict  hold.Verdict
	everHeld bool
	heldAt   time.Time // of the first hold
}

func newWorld(seed uint64, cfg hold.Config, period time.Duration) *world {
	w := &world{
		rand:   rand.New(rand.NewPCG(seed, 0)),
		cfg:    cfg,
		period: period,
		now:    time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	w.restart()
	return w
}

// restart replaces the monitor with one that knows nothing.
func (w *world) restart() {
	w.monitor = hold.NewMonitor(w.cfg)
	w.monitor.SetOverrides(w.overrides)
	w.pending = [hold.Requests]*reply{}
	w.decide()
}

// register adds a kubelet that is age into its period.
func (w *world) register(age time.Duration) *kubelet {
	w.registered++
	k := &kubelet{name: fmt.Sprint("node-", w.registered), renewedAt: w.now.Add(-age), node: hold.Node{Worker: true, Workload: true}}
	k.nextTry = k.renewedAt.Add(w.period)
	w.kubelets = append(w.kubelets, k)
	return k
}

func (w *world) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); {
		w.step()
	}
}

func (w *world) step() {
	w.now = w.now.Add(tick)
	for _, k := range w.kubelets {
		w.renew(k)
	}
	w.mark()
	for r, reply := range w.pending {
		if reply != nil && !w.hung[r] && !reply.due.After(w.now) {
			w.pending[r] = nil
			reply.deliver()
			w.decide()
		}
	}
	if w.due(w.verdict.Next.Decide) {
		w.decide()
	}
	for r := range hold.Requests {
		if w.pending[r] == nil && w.due(w.verdict.Next.Read[r]) {
			w.requests[r]++
			w.pending[r] = &reply{due: w.now.Add(w.latency), deliver: w.serve(r)}
		}
	}
}

func (w *world) due(t time.Time) bool { return !t.IsZero() && !t.After(w.now) }

func (w *world) renew(k *kubelet) {
	switch {
	case k.nextTry.After(w.now):
	case k.cut || w.down:
		k.backoff = min(max(2*k.backoff, 200*time.Millisecond), 7*time.Second, w.period*7/10)
		k.nextTry = w.now.Add(k.backoff)
	default:
		k.renewedAt, k.backoff = w.now, 0
		period := cmp.Or(k.period, w.period)
		k.nextTry = w.now.Add(period + time.Duration(w.rand.Int64N(int64(period/25))))
		if !k.markedAt.IsZero() && k.readyAt.IsZero() {
			k.readyAt = w.now.Add(w.statusDelay)
		}
	}
	if w.due(k.readyAt) {
		k.markedAt, k.readyAt = time.Time{}, time.Time{}
	}
}

// mark is the controller manager, which gives every node a whole grace when it starts.
func (w *world) mark() {
	if stopped := w.verdict.Held() && !w.verdict.GivesWay && !w.unstoppable; stopped || w.down {
		w.startedAt = time.Time{}
		return
	}
	w.startedAt = cmp.Or(w.startedAt, w.now)
	for _, k := range w.kubelets {
		if k.markedAt.IsZero() && min(w.now.Sub(k.renewedAt), w.now.Sub(w.startedAt)) > w.cfg.Grace {
			k.markedAt = w.now
		}
	}
}

func (w *world) timestamp(t time.Time) time.Time { return t.Add(w.serverSkew).Truncate(time.Second) }

// serve reads the cluster now, and returns what hands the result over later.
func (w *world) serve(r hold.Request) func() {
	if w.down || w.denied[r] {
		return func() { w.monitor.Fail(r, w.failure, w.now) }
	}
	var leases []hold.Lease
	nodes := map[string]hold.Node{}
	for _, k := range w.kubelets {
		lease := hold.Lease{Node: k.name, RenewTime: k.renewedAt.Add(k.skew), Duration: 4 * w.period}
		if !w.noWriteTimes {
			lease.WriteTime = w.timestamp(k.renewedAt)
		}
		leases = append(leases, lease)
		node := k.node
		node.Ready, node.MarkedAt = k.markedAt.IsZero(), k.markedAt
		nodes[k.name] = node
	}
	e := hold.Exchange{Sent: w.now, Date: w.timestamp(w.now)}
	return func() {
		e.Received = w.now
		switch r {
		case hold.ReadLeases:
			w.monitor.ObserveLeases(hold.LeaseList{Exchange: e, Leases: leases})
		case hold.ReadNodes:
			w.monitor.ObserveNodes(hold.NodeList{Exchange: e, Nodes: nodes})
		default:
			w.monitor.Ping(e)
		}
	}
}

func (w *world) decide() {
	w.verdict = w.monitor.Decide(w.now)
	if w.verdict.Phase.Held() && !w.everHeld {
		w.everHeld, w.heldAt = true, w.now
	}
}

// firstMark is the soonest that a controller manager could mark a cut-off node.
func (w *world) firstMark() time.Time {
	var renewals []time.Time
	for _, k := range w.kubelets {
		if k.cut && k.node.Worker && k.markedAt.IsZero() {
			renewals = append(renewals, k.renewedAt)
		}
	}
	return slices.MinFunc(renewals, time.Time.Compare).Add(w.cfg.Grace)
}
