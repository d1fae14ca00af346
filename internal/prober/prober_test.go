package prober

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// fakeTenant has three nodes, whose leases were last renewed at the time that it returns.
type fakeTenant func(context.Context) (time.Time, error)

func (f fakeTenant) connect(tenant.Access) (tenantClient, error) { return f, nil }
func (fakeTenant) Close()                                        {}

// Gardener's RBAC allows neither.
func (fakeTenant) CertificatePending(context.Context) (bool, error) { return false, errForbidden }
func (fakeTenant) ControllerManagerRenewal(context.Context) (time.Time, error) {
	return time.Time{}, errForbidden
}

var errForbidden = errors.New("403 Forbidden")

func (f fakeTenant) ListLeases(ctx context.Context) (hold.LeaseList, error) {
	renewed, err := f(ctx)
	list := hold.LeaseList{Exchange: hold.Exchange{Sent: time.Now(), Received: time.Now(), Date: time.Now().Truncate(time.Second)}}
	for _, node := range []string{"a", "b", "c"} {
		list.Leases = append(list.Leases, hold.Lease{Node: node, RenewTime: renewed, WriteTime: renewed, Duration: 40 * time.Second})
	}
	return list, err
}

func (f fakeTenant) ListNodes(ctx context.Context, _ tenant.Tenant) (hold.NodeList, error) {
	exchange, err := f.Ping(ctx)
	worker := hold.Node{Worker: true, Workload: true, Ready: true}
	return hold.NodeList{Exchange: exchange, Nodes: map[string]hold.Node{"a": worker, "b": worker, "c": worker}}, err
}

func (f fakeTenant) Ping(ctx context.Context) (hold.Exchange, error) {
	list, err := f.ListLeases(ctx)
	return list.Exchange, err
}

// fakeHost serves the Deployment kcm, and logs its changes and the reasons of Events.
func fakeHost(writes *kubetest.Log) *kubetest.Store {
	var mu sync.Mutex
	kcm := []byte(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"kcm"},"spec":{"replicas":2}}`)
	return kubetest.NewStore(func(req *http.Request) (_ runtime.Object, err error) {
		mu.Lock()
		defer mu.Unlock()
		switch name := path.Base(req.URL.Path); {
		case name == "events":
			var event corev1.Event
			err = json.NewDecoder(req.Body).Decode(&event)
			writes.Add(event.Reason)
			return &event, err
		case name == "deployments":
			return &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}}, nil
		case name != "kcm":
			return &metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "deployments", Kind: "Deployment", Namespaced: true}, {Name: "deployments/scale"}}}, nil
		case req.Method == http.MethodPatch:
			var change struct{ Spec struct{ Replicas *int } }
			patch, _ := io.ReadAll(req.Body)
			if json.Unmarshal(patch, &change) == nil && change.Spec.Replicas != nil {
				writes.Add(fmt.Sprint("scale to ", *change.Spec.Replicas))
				kcm, _ = jsonpatch.MergePatch(kcm, fmt.Appendf(nil, `{"status":{"readyReplicas":%d}}`, *change.Spec.Replicas))
			}
			kcm, err = jsonpatch.MergePatch(kcm, patch)
		}
		return &runtime.Unknown{Raw: kcm}, err
	}, corev1.SchemeGroupVersion.WithKind("Secret"))
}

// testProber returns a prober with the default grace of 40 s, and one dependent.
func testProber(host *kubetest.Store, rt daemon.Runtime) *Prober {
	cfg, _ := ParseConfig([]byte(`{kubeConfigSecretName: s, dependentResourceInfos: [
		{ref: {apiVersion: apps/v1, kind: Deployment, name: kcm}, scaleUp: {level: 0}, scaleDown: {level: 0}}]}`))
	rt.Cluster = host.Config()
	return kubetest.Must(New(cfg, Options{Runtime: rt}))
}

func TestTenantLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const secret = `{apiVersion: v1, kind: Secret, metadata: {namespace: ns, name: s, labels: {holdfast.dev/tenant: a}}}`
		var silentSince atomic.Pointer[time.Time]
		var unreachable atomic.Bool
		writes := new(kubetest.Log)
		host := fakeHost(writes)
		elector, setLeading := election.Manual()
		p := testProber(host, daemon.Runtime{Elector: elector})
		p.connect = fakeTenant(func(context.Context) (time.Time, error) {
			if unreachable.Load() {
				return time.Time{}, errors.New("connection refused")
			}
			return ptr.Deref(silentSince.Load(), time.Now()).Truncate(10 * time.Second), nil
		}).connect
		go p.run(t.Context())
		setLeading(true)
		writes.Expect(t, time.Minute)
		host.Put(secret)
		writes.Expect(t, 29*time.Second) // the initial delay
		writes.Expect(t, 31*time.Second, "Healthy")

		silentSince.Store(new(time.Now()))
		writes.Expect(t, 30*time.Second, "Holding", "scale to 0")
		unreachable.Store(true)
		silentSince.Store(nil)
		writes.Expect(t, 4*time.Minute, "Blind")
		unreachable.Store(false)
		writes.Expect(t, 10*time.Minute, "Recovering", "Restoring", "scale to 2", "Healthy")

		// A standby writes nothing, but has its verdict ready.
		setLeading(false)
		silentSince.Store(new(time.Now()))
		writes.Expect(t, time.Minute)
		setLeading(true)
		writes.Expect(t, 0, "Holding", "scale to 0")

		silentSince.Store(nil)
		writes.Expect(t, 10*time.Minute, "Recovering", "Restoring", "scale to 2", "Healthy")
		host.Delete(secret)
		writes.Expect(t, time.Hour, "Inactive")
	})
}

func TestStatusPublisherBatchesChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := testProber(fakeHost(nil), daemon.Runtime{Elector: election.Unopposed(types.NamespacedName{})}).publisher
		reports := new(kubetest.Log)
		go p.run(t.Context(), func(text string) {
			report, _ := status.Decode(text)
			var names string
			for _, t := range report.Tenants {
				names += t.Name
			}
			reports.Add(names)
		})
		set := func(name string) { p.set(types.NamespacedName{Name: name}, status.Tenant{Name: name}) }
		reports.Expect(t, 0, "")
		set("b")
		reports.Expect(t, publishInterval/2)
		set("a")
		reports.Expect(t, publishInterval/2, "ab")
		reports.Expect(t, time.Minute, "ab") // The second change wakes it once more.
		set("a")
		reports.Expect(t, time.Minute)
		p.remove(types.NamespacedName{Name: "b"})
		reports.Expect(t, publishInterval, "a")
	})
}
