package nodehold

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	coordinationlisters "k8s.io/client-go/listers/coordination/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
)

const (
	tick    = 250 * time.Millisecond
	renewal = 10 * time.Second
)

// machine is a node, and what the model of the controller remembers of it.
type machine struct {
	node    *corev1.Node
	lease   *coordinationv1.Lease
	renewAt time.Time
	skew    time.Duration
	cut     bool
	deaf    bool // its kubelet port does not answer

	serial        int64
	probedAt      time.Time
	notReadySince time.Time
}

// world runs an evaluator on a fake clock, under a model of the node lifecycle
// controller. The end-to-end tests have the real one.
type world struct {
	cfg           Config
	monitorPeriod time.Duration
	now           time.Time
	machines      []*machine
	election      *coordinationv1.Lease
	leases, nodes cache.Indexer
	events        *record.FakeRecorder

	evaluator                    *evaluator
	stalled                      bool // nothing but the controller calls the evaluator
	monitorAt, pollAt, witnessAt time.Time
}

func newWorld(workers int, change func(*Config)) *world {
	index := func() cache.Indexer {
		return cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	}
	w := &world{
		cfg: Config{
			Grace: 40 * time.Second, StartupGrace: time.Minute, FailureFraction: 0.6, PartialTimeout: 5 * time.Minute,
			Witness: true, Lease: types.NamespacedName{Namespace: "kube-system", Name: "election"},
		},
		monitorPeriod: 5 * time.Second,
		now:           time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		election:      &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "election"}},
		leases:        index(),
		nodes:         index(),
		events:        record.NewFakeRecorder(1000),
	}
	if change != nil {
		change(&w.cfg)
	}
	utilruntime.Must(w.leases.Add(w.election))
	for i := range workers {
		w.add(nil).renewAt = w.now.Add(renewal * time.Duration(i) / time.Duration(workers))
	}
	w.restart()
	return w
}

func (w *world) add(labels map[string]string) *machine {
	name := fmt.Sprint("node-", len(w.machines))
	m := &machine{
		node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
		}},
		lease: &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name},
			Spec:       coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(4 * renewal / time.Second))},
		},
	}
	utilruntime.Must(w.nodes.Add(m.node))
	utilruntime.Must(w.leases.Add(m.lease))
	w.machines = append(w.machines, m)
	return m
}

// restart is a new leader: only the API objects are left.
func (w *world) restart() {
	w.election.Spec.LeaseTransitions = new(int32(transitions(w.election) + 1))
	r := &reporter{cfg: w.cfg, log: logr.Discard(), events: w.events, metrics: NewMetrics(prometheus.NewRegistry(), w.cfg.ObserveOnly)}
	w.evaluator = newEvaluator(w.cfg, coordinationlisters.NewLeaseLister(w.leases), corelisters.NewNodeLister(w.nodes), r.report)
	w.monitorAt, w.pollAt = w.now, w.now
	for _, m := range w.machines {
		m.serial, m.probedAt = 0, w.now
	}
}

func (w *world) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(tick) {
		for _, m := range w.machines {
			w.renew(m)
		}
		if !w.now.Before(w.monitorAt) {
			w.monitorAt = w.now.Add(w.monitorPeriod)
			w.monitor()
		}
		if !w.stalled && !w.now.Before(w.pollAt) {
			s := w.evaluator.poll(w.now)
			w.pollAt = w.now.Add(s.Renewal / pollsPerRenewal)
			annotate(w.election, s)
		}
		if w.cfg.Witness && !w.now.Before(w.witnessAt) {
			w.witnessAt = w.now.Add(renewal / 4)
			w.witness()
		}
	}
}

func (w *world) renew(m *machine) {
	if m.cut || m.renewAt.After(w.now) {
		return
	}
	m.renewAt = w.now.Add(renewal + tick)
	m.lease.Spec.RenewTime = &metav1.MicroTime{Time: w.now.Add(m.skew)}
	m.notReadySince, m.node.Status.Conditions[0].Status = time.Time{}, corev1.ConditionTrue
}

func (w *world) monitor() {
	for _, m := range w.machines {
		if serial := w.evaluator.show(m.lease, w.now); serial > m.serial {
			m.serial, m.probedAt = serial, w.now
		}
		if w.now.After(m.probedAt.Add(w.cfg.Grace)) && m.notReadySince.IsZero() {
			m.notReadySince = w.now
			m.node.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(w.now)}
		}
	}
}

func (w *world) witness() {
	answered := map[string]bool{}
	for _, k := range w.evaluator.probeTargets() {
		i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.node.Name == k.node })
		answered[k.node] = !w.machines[i].deaf
	}
	w.evaluator.monitor.ObserveProbes(answered, w.evaluator.counted, w.now)
}

func cut(machines []*machine)  { set(machines, true, false) }
func kill(machines []*machine) { set(machines, true, true) }
func heal(machines []*machine) { set(machines, false, false) }

func set(machines []*machine, cut, deaf bool) {
	for _, m := range machines {
		m.cut, m.deaf = cut, deaf
	}
}

func (w *world) notReady() (n int) {
	for _, m := range w.machines {
		if !m.notReadySince.IsZero() {
			n++
		}
	}
	return n
}
