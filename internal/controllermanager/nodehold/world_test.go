package nodehold

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/record"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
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
	factory       informers.SharedInformerFactory
	events        *record.FakeRecorder

	hold                         *Hold
	stalled                      bool // the world does not poll the evaluator
	monitorAt, pollAt, witnessAt time.Time
}

func newWorld(workers int, change func(*Config)) *world {
	w := &world{
		cfg: Config{
			Grace: 40 * time.Second, StartupGrace: time.Minute, FailureFraction: 0.6, PartialTimeout: 5 * time.Minute,
			Witness: true, Lease: types.NamespacedName{Namespace: "kube-system", Name: "election"},
		},
		monitorPeriod: 5 * time.Second,
		now:           time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		election:      &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "election"}},
		factory:       informers.NewSharedInformerFactory(nil, 0), // never started: the world fills its caches
		events:        record.NewFakeRecorder(1000),
	}
	if change != nil {
		change(&w.cfg)
	}
	utilruntime.Must(w.factory.Coordination().V1().Leases().Informer().GetStore().Add(w.election))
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
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("127.0.0.", len(w.machines)+1)}},
		}},
		lease: &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name},
			Spec:       coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(4 * renewal / time.Second))},
		},
	}
	utilruntime.Must(w.factory.Core().V1().Nodes().Informer().GetStore().Add(m.node))
	utilruntime.Must(w.factory.Coordination().V1().Leases().Informer().GetStore().Add(m.lease))
	w.machines = append(w.machines, m)
	return m
}

// restart is a new leader: only the API objects are left.
func (w *world) restart() {
	w.election.Spec.LeaseTransitions = new(int32(transitions(w.election) + 1))
	ctx := logr.NewContext(context.Background(), logr.Discard())
	client := coordinationv1client.NewForConfigOrDie(kubetest.Server(w.serveElection).Config())
	w.hold = New(ctx, w.cfg, w.factory, client, w.events, NewMetrics(prometheus.NewRegistry(), false))
	w.monitorAt, w.pollAt = w.now, w.now
	for _, m := range w.machines {
		m.serial, m.probedAt = 0, w.now
	}
}

func (w *world) serveElection(r *http.Request) (runtime.Object, error) {
	if r.Method != http.MethodPut {
		return w.election, nil
	}
	w.election.Annotations = nil
	return w.election, json.NewDecoder(r.Body).Decode(w.election)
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
			s := w.hold.evaluator.poll(w.now)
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
		if serial := w.hold.evaluator.show(m.lease, w.now); serial > m.serial {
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
	for _, k := range w.hold.evaluator.probeTargets() {
		answered[k.node] = w.answers(k.address.Addr().String())
	}
	w.hold.evaluator.monitor.ObserveProbes(answered, w.hold.evaluator.counted, w.now)
}

func (w *world) answers(ip string) bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool { return m.node.Status.Addresses[0].Address == ip && !m.deaf })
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
