package prober

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// The defaults, under which the rig's prober runs.
const (
	grace          = 40 * time.Second
	partialTimeout = 5 * time.Minute
)

const rigSecret = `{apiVersion: v1, kind: Secret, metadata: {namespace: ns, name: s, labels: {holdfast.dev/tenant: a}}, data: {kubeconfig: eA==}}`

// rig is a host with the dependents kcm and mcm, and one tenant of five nodes. It runs under synctest.
type rig struct {
	*testing.T
	host *kubetest.Store
	// scaled gets NAME=COUNT for each change, and the Event ShortRun.
	scaled kubetest.Log

	prober     *Prober
	registry   *prometheus.Registry
	setLeading func(bool)
	stop       func()
	readTime   time.Duration // of the tenant; set only while no prober runs

	mu           sync.Mutex // guards the rest
	deployments  map[string][]byte
	gardener     bool
	silentSince  [5]time.Time // zero for a node that renews
	markedAt     [5]time.Time // zero for a node that is Ready
	readErr      error
	nodesDeleted bool     // Their leases stay, since kcm collects those.
	events       []string // as REASON: MESSAGE
	stuck        bool     // kcm stays ready at zero
	// Unless hostErr is nil, it is the answer to each request for a Deployment after the next hostAnswers.
	hostErr     error
	hostAnswers int
	// With mayList, the prober sees pending, and the Lease that kcm takes leadsAfter its start.
	mayList, pending bool
	leadsAfter       time.Duration
	startedAt        time.Time // of kcm; zero while it is scaled down
	renewedAt        time.Time // of that Lease
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, deployments: map[string][]byte{}, startedAt: time.Now()}
		for _, name := range []string{"kcm", "mcm"} {
			r.deployments[name] = fmt.Appendf(nil,
				`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"namespace":"ns","name":%q},"spec":{"replicas":2},"status":{"readyReplicas":2}}`, name)
		}
		gardener := schema.GroupVersionKind{Group: "extensions.gardener.cloud", Version: "v1alpha1", Kind: "Cluster"}
		r.host = kubetest.NewStore(r.serve, corev1.SchemeGroupVersion.WithKind("Secret"), gardener)
		r.host.Put(rigSecret)
		test(r)
		r.stop()
	})
}

// start starts a new leader, and lets it read the tenant.
func (r *rig) start() {
	cfg, _ := ParseConfig([]byte(`{kubeConfigSecretName: s, dependentResourceInfos: [
		{ref: {apiVersion: apps/v1, kind: Deployment, name: kcm}, scaleUp: {level: 0}, scaleDown: {level: 1}},
		{ref: {apiVersion: apps/v1, kind: Deployment, name: mcm}, scaleUp: {level: 1}, scaleDown: {level: 0}}]}`))
	rt := daemon.Runtime{Cluster: r.host.Config()}
	rt.Elector, r.setLeading = election.Manual()
	r.registry = prometheus.NewRegistry()
	rt.Registerer = r.registry
	r.prober = kubetest.Must(New(cfg, Options{Runtime: rt}))
	r.prober.connect = func(access tenant.Access) (tenantClient, error) {
		if access.Missing != "" {
			return tenant.NewClient(access)
		}
		return r, nil
	}
	r.setLeading(true)
	r.stop = goStoppable(r.Context(), new(sync.WaitGroup), r.prober.run)
	time.Sleep(2 * time.Second)
}

// crash stops the prober, without the last write that it would make.
func (r *rig) crash() {
	r.setLeading(false)
	synctest.Wait()
	r.stop()
}

// hold cuts every node off, and returns when the dependents have been scaled down. Without
// watches, that is up to three seconds after the hold began.
func (r *rig) hold() {
	r.Helper()
	r.start()
	r.silence(5)
	r.await(grace*3/4, "mcm=0", "kcm=0")
}

// silence leaves the first n nodes silent, and has the others renew.
func (r *rig) silence(n int) {
	r.change(func() {
		for i, since := range r.silentSince {
			if i >= n {
				r.silentSince[i] = time.Time{}
			} else if since.IsZero() {
				r.silentSince[i] = time.Now()
			}
		}
	})
}

// mark leaves the first n nodes NotReady, and the others Ready.
func (r *rig) mark(n int) {
	r.change(func() {
		clear(r.markedAt[:])
		for i := range n {
			r.markedAt[i] = time.Now()
		}
	})
}

func (r *rig) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// expect lets time pass, and checks what was scaled in it.
func (r *rig) expect(wait time.Duration, want ...string) {
	r.Helper()
	r.scaled.Expect(r.T, wait, want...)
}

// await returns as soon as the count of kcm changes, and checks what was scaled until then.
func (r *rig) await(within time.Duration, want ...string) {
	r.Helper()
	running := func() (up bool) {
		r.change(func() { up = !r.startedAt.IsZero() })
		return up
	}
	for was, end := running(), time.Now().Add(within); running() == was && time.Now().Before(end); {
		time.Sleep(100 * time.Millisecond)
	}
	r.expect(0, want...)
}

func (r *rig) expectMetric(name string, want float64) {
	r.Helper()
	var got []float64
	for _, family := range kubetest.Must(r.registry.Gather()) {
		if family.GetName() == "holdfast_prober_"+name {
			for _, m := range family.GetMetric() {
				got = append(got, m.GetGauge().GetValue()+m.GetCounter().GetValue())
			}
		}
	}
	if !slices.Equal(got, []float64{want}) {
		r.Errorf("%s is %v, want %v", name, got, want)
	}
}

// reported is the tenant's entry in the status report, or zero.
func (r *rig) reported() status.Tenant {
	r.prober.publisher.mu.Lock()
	defer r.prober.publisher.mu.Unlock()
	return r.prober.publisher.tenants[types.NamespacedName{Namespace: "ns", Name: "a"}]
}

func (r *rig) patch(name, patch string) {
	r.deployments[name] = kubetest.Must(jsonpatch.MergePatch(r.deployments[name], []byte(patch)))
}

func (r *rig) deployment(name string) *appsv1.Deployment {
	return kubetest.Parse[appsv1.Deployment](string(r.deployments[name]))
}

func (r *rig) serve(req *http.Request) (runtime.Object, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch name := path.Base(req.URL.Path); {
	case req.URL.Query().Has("watch"):
		return nil, nil
	case name == "events":
		var event corev1.Event
		err := json.NewDecoder(req.Body).Decode(&event)
		r.events = append(r.events, event.Reason+": "+event.Message)
		if event.Reason == "ShortRun" {
			r.scaled.Add(event.Reason)
		}
		return &event, err
	case name == "deployments":
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}}
		for name := range r.deployments {
			list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: r.deployment(name).ObjectMeta})
		}
		return list, nil
	case name == "v1alpha1" && r.gardener:
		return &metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "clusters"}}}, nil
	case r.deployments[name] == nil:
		return &metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "deployments", Kind: "Deployment", Namespaced: true}, {Name: "deployments/scale"}}}, nil
	case r.hostFails():
		return nil, r.hostErr
	case req.Method == http.MethodPatch:
		before := *r.deployment(name).Spec.Replicas
		r.patch(name, string(kubetest.Must(io.ReadAll(req.Body))))
		if after := *r.deployment(name).Spec.Replicas; after != before {
			r.follow(name, after)
		}
		fallthrough
	default:
		return &runtime.Unknown{Raw: r.deployments[name]}, nil
	}
}

func (r *rig) hostFails() bool {
	r.hostAnswers = max(r.hostAnswers-1, -1)
	return r.hostErr != nil && r.hostAnswers < 0
}

// follow starts or stops the pods of a Deployment.
func (r *rig) follow(name string, replicas int32) {
	r.scaled.Add(fmt.Sprintf("%s=%d", name, replicas))
	if !r.stuck || name != "kcm" {
		r.patch(name, fmt.Sprintf(`{"status":{"readyReplicas":%d}}`, replicas))
	}
	if name == "kcm" {
		if r.renewLease(); replicas > 0 {
			r.startedAt = time.Now()
		} else {
			r.startedAt = time.Time{}
		}
	}
}

func (r *rig) renewLease() {
	if !r.startedAt.IsZero() && time.Since(r.startedAt) >= r.leadsAfter {
		r.renewedAt = time.Now()
	}
}

// The rig is the tenant's client, too.

func (r *rig) Close() {}

func (r *rig) Ping(context.Context) (hold.Exchange, error) {
	time.Sleep(r.readTime)
	r.mu.Lock()
	defer r.mu.Unlock()
	return hold.Exchange{Sent: time.Now(), Received: time.Now(), Date: time.Now().Truncate(time.Second)}, r.readErr
}

func (r *rig) ListLeases(ctx context.Context) (list hold.LeaseList, err error) {
	list.Exchange, err = r.Ping(ctx)
	r.change(func() {
		for i, renewed := range r.silentSince {
			if renewed.IsZero() {
				renewed = time.Now()
			}
			renewed = renewed.Truncate(hold.DefaultRenewal)
			list.Leases = append(list.Leases, hold.Lease{Node: fmt.Sprint(i), RenewTime: renewed, WriteTime: renewed, Duration: 4 * hold.DefaultRenewal})
		}
	})
	return list, err
}

func (r *rig) ListNodes(ctx context.Context, _ tenant.Tenant) (list hold.NodeList, err error) {
	list.Exchange, err = r.Ping(ctx)
	list.Nodes = map[string]hold.Node{}
	r.change(func() {
		for i, markedAt := range r.markedAt {
			list.Nodes[fmt.Sprint(i)] = hold.Node{Worker: true, Workload: true, Ready: markedAt.IsZero(), MarkedAt: markedAt}
		}
		if r.nodesDeleted {
			clear(list.Nodes)
		}
	})
	return list, err
}

func (r *rig) CertificatePending(context.Context) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.mayList {
		return false, errForbidden
	}
	return r.pending, nil
}

func (r *rig) ControllerManagerRenewal(context.Context) (time.Time, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.mayList {
		return time.Time{}, errForbidden
	}
	r.renewLease()
	return r.renewedAt, nil
}
