package nodehold

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/informers"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

const (
	tick    = 250 * time.Millisecond
	renewal = 10 * time.Second
)

// machine is a node with one pod, and what the model of the controller remembers of it.
type machine struct {
	node    *corev1.Node
	lease   *coordinationv1.Lease
	pod     *corev1.Pod
	renewAt time.Time
	skew    time.Duration
	cut     bool
	// What becomes of a probe.
	atKubelet, atPod hold.Outcome

	serial   int64
	probedAt time.Time
}

func (m *machine) markedAt() time.Time { return hold.ReadNode(m.node).MarkedAt }

// world runs a Hold on a fake clock, under a model of the node lifecycle controller.
// The end-to-end tests have the real one. The caches hold its own objects.
type world struct {
	// concurrent means that the Hold runs its own loops. The caches then hold copies, and mu guards the rest.
	concurrent bool
	mu         sync.Mutex

	cfg           Config
	monitorPeriod time.Duration
	pace          time.Duration // of the kubelets' renewals
	now           time.Time
	machines      []*machine
	election      *coordinationv1.Lease
	slice         *discoveryv1.EndpointSlice
	factory       informers.SharedInformerFactory
	events        *record.FakeRecorder
	probes        int
	hanging       []string // parts of the paths to which requests time out

	hold                         *Hold
	role                         Role
	stalled                      bool // the world runs none of the Hold's loops
	monitorAt, pollAt, witnessAt time.Time
}

func newWorld(workers int, change func(*Config)) *world {
	w := &world{
		cfg: Config{
			Grace: 40 * time.Second, StartupGrace: time.Minute, FailureFraction: 0.6, PartialTimeout: 5 * time.Minute,
			Witness: true, Lease: types.NamespacedName{Namespace: "kube-system", Name: "election"},
		},
		monitorPeriod: 5 * time.Second,
		pace:          renewal,
		now:           time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		election:      &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "election"}},
		slice: kubetest.Parse[discoveryv1.EndpointSlice](`
metadata:
  namespace: default
  name: web-1
  labels: {kubernetes.io/service-name: web, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}
ports: [{port: 8080}]`),
		factory: informers.NewSharedInformerFactory(nil, 0), // never started: the world fills its caches
		events:  record.NewFakeRecorder(1000),
	}
	if change != nil {
		change(&w.cfg)
	}
	utilruntime.Must(w.factory.Coordination().V1().Leases().Informer().GetStore().Add(w.election))
	utilruntime.Must(w.factory.Discovery().V1().EndpointSlices().Informer().GetStore().Add(w.slice))
	utilruntime.Must(w.factory.Core().V1().Pods().Informer().AddIndexers(cache.Indexers{PodsByNodeIndex: func(pod any) ([]string, error) {
		return []string{pod.(*corev1.Pod).Spec.NodeName}, nil
	}}))
	for i := range workers {
		w.add().renewAt = w.now.Add(renewal * time.Duration(i) / time.Duration(workers))
	}
	w.restart()
	return w
}

// add gives node i the address 198.18.x.y and its pod 198.19.x.y, where x.y is i. Nothing dials them.
func (w *world) add() *machine {
	i := len(w.machines)
	name, host := fmt.Sprint("node-", i), fmt.Sprintf("%d.%d", i/256, i%256)
	m := &machine{
		atKubelet: hold.Answered, atPod: hold.Answered,
		node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "198.18." + host}},
		}},
		lease: &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name},
			Spec:       coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(4 * renewal / time.Second))},
		},
		pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: name, UID: types.UID("on-" + name),
				OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", UID: "web", Controller: new(true)}},
			},
			Spec: corev1.PodSpec{NodeName: name, Tolerations: []corev1.Toleration{
				{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, TolerationSeconds: new(int64(300))},
			}},
			Status: corev1.PodStatus{
				PodIPs:     []corev1.PodIP{{IP: "198.19." + host}},
				Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			},
		},
	}
	w.slice.Endpoints = append(w.slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{"198.19." + host}, TargetRef: &corev1.ObjectReference{Name: name}})
	utilruntime.Must(w.factory.Core().V1().Nodes().Informer().GetStore().Add(m.node))
	utilruntime.Must(w.factory.Core().V1().Pods().Informer().GetStore().Add(m.pod))
	utilruntime.Must(w.factory.Coordination().V1().Leases().Informer().GetStore().Add(m.lease))
	w.machines = append(w.machines, m)
	return m
}

// restart is a new leader: only the API objects are left.
func (w *world) restart() {
	w.election.Spec.LeaseTransitions = new(int32(transitions(w.election) + 1))
	config := kubetest.Server(w.serve).Config()
	clients := Clients{Leases: coordinationv1client.NewForConfigOrDie(config), Core: corev1client.NewForConfigOrDie(config), Events: w.events, Dial: w.dial}
	caches := Caches{
		Leases: w.factory.Coordination().V1().Leases().Lister(),
		Nodes:  w.factory.Core().V1().Nodes().Lister(),
		Pods:   w.factory.Core().V1().Pods().Informer().GetIndexer(),
		Slices: w.factory.Discovery().V1().EndpointSlices().Lister(),
	}
	w.hold = New(logr.Discard(), w.cfg, caches, clients, Hooks{Role: func() Role { return w.role }}, NewMetrics(prometheus.NewRegistry(), false))
	w.monitorAt, w.pollAt = w.now, w.now
	for _, m := range w.machines {
		m.serial, m.probedAt = 0, w.now
	}
}

// cacheCopies gives the caches copies of the objects that a request can change.
func (w *world) cacheCopies() {
	utilruntime.Must(w.factory.Coordination().V1().Leases().Informer().GetStore().Update(w.election.DeepCopy()))
	for _, m := range w.machines {
		utilruntime.Must(w.factory.Core().V1().Nodes().Informer().GetStore().Update(m.node.DeepCopy()))
		utilruntime.Must(w.factory.Core().V1().Pods().Informer().GetStore().Update(m.pod.DeepCopy()))
	}
}

func (w *world) serve(r *http.Request) (runtime.Object, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	object, err := w.answer(r)
	if err != nil {
		return nil, err
	}
	if w.concurrent {
		w.cacheCopies()
	}
	return object.DeepCopyObject(), nil
}

func (w *world) answer(r *http.Request) (runtime.Object, error) {
	_, name, _ := strings.Cut(strings.TrimSuffix(r.URL.Path, "/status"), "/node-")
	i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.node.Name == "node-"+name })
	switch {
	case slices.ContainsFunc(w.hanging, func(part string) bool { return strings.Contains(r.URL.Path, part) }):
		stalled := w.stalled
		w.stalled = true
		w.run(writeTimeout)
		w.stalled = stalled
		return nil, context.DeadlineExceeded
	case strings.HasSuffix(r.URL.Path, "/nodes"):
		nodes := &corev1.NodeList{}
		for _, m := range w.machines {
			nodes.Items = append(nodes.Items, *m.node)
		}
		return nodes, nil
	case r.Method == http.MethodGet:
		return w.election, nil
	case r.Method == http.MethodPut:
		w.election.Annotations = nil
		return w.election, json.NewDecoder(r.Body).Decode(w.election)
	case r.Method == http.MethodDelete:
		w.machines[i].pod.DeletionTimestamp = &metav1.Time{Time: w.now}
		return w.machines[i].pod, nil
	case strings.Contains(r.URL.Path, "/pods/"):
		return w.machines[i].pod, applyPatch(w.machines[i].pod, r.Body)
	default:
		return w.machines[i].node, applyPatch(w.machines[i].node, r.Body)
	}
}

func applyPatch[T any](object *T, patch io.Reader) error {
	patched := kubetest.Must(strategicpatch.StrategicMergePatch(kubetest.Must(json.Marshal(object)), kubetest.Must(io.ReadAll(patch)), object))
	*object = *new(T)
	return json.Unmarshal(patched, object)
}

func (w *world) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(tick) {
		for _, m := range w.machines {
			w.renew(m)
		}
		if !w.cfg.ByPolicy && !w.now.Before(w.monitorAt) { // A controller that is refused may take minutes.
			w.monitorAt = w.now.Add(w.monitorPeriod)
			w.monitor()
		}
		if !w.stalled {
			w.runLoops()
		}
	}
}

func (w *world) runLoops() {
	e := w.hold.evaluator
	if !w.now.Before(w.pollAt) {
		w.pollAt = w.now.Add(renewal / pollsPerRenewal)
		w.hold.annotate(w.election, e.poll(w.now))
	}
	if w.cfg.Witness && !w.now.Before(w.witnessAt) && e.rules.Probing() {
		w.witnessAt = w.now.Add(hold.ProbeTimeout(renewal))
		var results []hold.ProbeResult
		for _, probe := range e.rules.Probes(w.now) {
			results = append(results, hold.ProbeResult{Probe: probe, Outcome: w.outcome(probe.Address)})
		}
		if len(results) > 0 {
			e.rules.ObserveProbes(results, w.now)
		}
	}
	select {
	case <-w.hold.wakeActuator:
		w.hold.act(context.Background(), e.status, func() time.Time { return w.now })
	default:
	}
}

// renew also reports the node's and the pod's status, as a live kubelet soon does.
func (w *world) renew(m *machine) {
	if m.cut || m.renewAt.After(w.now) {
		return
	}
	m.renewAt = w.now.Add(w.pace + tick)
	m.lease.Spec.RenewTime = &metav1.MicroTime{Time: w.now.Add(m.skew)}
	nodeCondition(m.node, corev1.NodeReady).Status = corev1.ConditionTrue
	*readyCondition(m.pod) = corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
}

func (w *world) monitor() {
	for _, m := range w.machines {
		if serial := w.hold.evaluator.show(m.lease, w.now); serial > m.serial {
			m.serial, m.probedAt = serial, w.now
		}
		if w.now.After(m.probedAt.Add(w.cfg.Grace)) && m.markedAt().IsZero() {
			ready := nodeCondition(m.node, corev1.NodeReady)
			ready.Status, ready.LastTransitionTime = corev1.ConditionUnknown, metav1.NewTime(w.now)
			readyCondition(m.pod).Status = corev1.ConditionFalse
		}
	}
}

func (w *world) dial(_ context.Context, _, address string) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.outcome(netip.MustParseAddrPort(address)) != hold.Answered {
		return nil, os.ErrDeadlineExceeded
	}
	conn, other := net.Pipe()
	return conn, other.Close()
}

func (w *world) outcome(address netip.AddrPort) hold.Outcome {
	w.probes++
	ip := address.Addr().As4()
	m := w.machines[256*int(ip[2])+int(ip[3])]
	if address.Port() == defaultKubeletPort {
		return m.atKubelet
	}
	return m.atPod
}

func cut(machines []*machine)    { set(machines, true, hold.Answered, hold.Answered) }
func kill(machines []*machine)   { set(machines, true, hold.Silent, hold.Silent) }
func heal(machines []*machine)   { set(machines, false, hold.Answered, hold.Answered) }
func reboot(machines []*machine) { set(machines, true, hold.Answered, hold.Silent) }
func hide(machines []*machine)   { set(machines, false, hold.Silent, hold.Silent) }

func set(machines []*machine, cut bool, atKubelet, atPod hold.Outcome) {
	for _, m := range machines {
		m.cut, m.atKubelet, m.atPod = cut, atKubelet, atPod
	}
}

func (w *world) count(is func(*machine) bool) (n int) {
	for _, m := range w.machines {
		if is(m) {
			n++
		}
	}
	return n
}

func (w *world) notReady() int {
	return w.count(func(m *machine) bool { return !m.markedAt().IsZero() })
}
func (w *world) endpoints() int { return w.count(func(m *machine) bool { return PodReady(m.pod) }) }
func (w *world) tainted() int   { return w.count(func(m *machine) bool { return tainted(m.node) }) }
