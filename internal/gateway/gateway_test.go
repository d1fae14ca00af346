package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

const (
	header  = `{apiVersion: gateway.networking.k8s.io/v1, `
	class   = header + `kind: GatewayClass, metadata: {name: ours, uid: a}, spec: {controllerName: holdfast.dev/gateway}}`
	gateway = header + `kind: Gateway, metadata: {namespace: apps, name: main, uid: b}, spec: {gatewayClassName: ours, listeners: [{name: http, port: 80, protocol: HTTP}]}}`
	route   = header + `kind: HTTPRoute, metadata: {namespace: apps, name: web, uid: c}, spec: {parentRefs: [{name: main}], rules: [{backendRefs: [{name: web, port: 80}]}]}}`
	service = `{apiVersion: v1, kind: Service, metadata: {namespace: apps, name: %s}, spec: {ports: [{port: 80}]}}`
)

func newFakeCluster() *kubetest.Cluster {
	return kubetest.NewCluster(corev1.AddToScheme, discoveryv1.AddToScheme, gatewayv1.Install, v1alpha1.AddToScheme, networkingv1.AddToScheme)
}

// fakeProxy opens no socket.
type fakeProxy struct {
	portInUse atomic.Bool
	applied   atomic.Int32
	table     atomic.Pointer[table.Table]
}

func (p *fakeProxy) Apply(t *table.Table) map[string]error {
	p.applied.Add(1)
	if p.table.Store(t); p.portInUse.Load() {
		return map[string]error{t.Listeners[0].Name: errors.New("the port is taken")}
	}
	return nil
}

func (p *fakeProxy) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// start runs a standby with one Gateway and one route, and lets a second pass.
func start(t *testing.T, c *kubetest.Cluster, p *fakeProxy) (g *Gateway, setLeading func(bool)) {
	return startFrom(t, c, p, "")
}

func startFrom(t *testing.T, c *kubetest.Cluster, p *fakeProxy, statePath string) (g *Gateway, setLeading func(bool)) {
	c.Put(class)
	c.Put(gateway)
	c.Put(route)
	elector, setLeading := election.Manual()
	addressing := graph.Addressing{Advertise: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}
	g, err := New(Options{Runtime: daemon.Runtime{Cluster: c.Config(), Elector: elector}, Addressing: addressing})
	expect(t, "error", err, nil)
	g.proxy, g.statePath = p, statePath
	var wg sync.WaitGroup
	wg.Go(func() { _ = g.Run(t.Context()) })
	t.Cleanup(func() {
		wg.Wait()
		expect(t, "ready after it has stopped", g.Ready(), false)
	})
	time.Sleep(time.Second)
	return g, setLeading
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestOnlyAMissingCRDCountsAsNoObjects(t *testing.T) {
	for refused, code := range map[string]int{"GET httproutes": http.StatusForbidden, "GET version": http.StatusNotFound} {
		synctest.Test(t, func(t *testing.T) {
			c, p := newFakeCluster(), new(fakeProxy)
			c.Refuse("GET httproutes", http.StatusNotFound)
			c.Refuse(refused, code)
			g, _ := start(t, c, p)
			time.Sleep(time.Minute)
			expect(t, "ready without "+refused, g.Ready(), false)

			c.Refuse(refused, 0)
			c.Refuse("GET httproutes", http.StatusNotFound)
			time.Sleep(unreachableInterval)
			expect(t, "ready without the CRD", g.Ready(), true)

			c.Refuse("GET httproutes", 0)
			time.Sleep(absentInterval + time.Second)
			expect(t, "routes once the CRD is there", len(p.table.Load().Listeners[0].Routes), 1)
		})
	}
}

func TestPermissionsThatAnOlderRoleLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		for _, resource := range []string{"nodes", "listenersets", "healthcheckpolicies", "gcpbackendpolicies"} {
			c.Refuse("GET "+resource, http.StatusForbidden)
		}
		// The fake takes discovery for a request for the resource "apis".
		c.Refuse("GET apis", http.StatusServiceUnavailable)
		g, _ := start(t, c, new(fakeProxy))
		time.Sleep(time.Minute)
		expect(t, "ready while there may be a policy that guards a Service", g.Ready(), false)

		c.Refuse("GET apis", http.StatusNotFound)
		time.Sleep(unreachableInterval)
		expect(t, "ready without its CRD", g.Ready(), true)
	})
}

func TestWhenTheSavedTableIsServed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	synctest.Test(t, func(t *testing.T) { startFrom(t, newFakeCluster(), new(fakeProxy), path) })

	for name, c := range map[string]struct {
		age, want time.Duration
		away      bool
	}{
		"a recent one":                    {age: time.Minute, want: syncPatience},
		"an old one, in an outage":        {age: 24 * time.Hour, away: true, want: syncPatience},
		"an old one, while lists come in": {age: 24 * time.Hour, want: syncPatience + staleSyncPatience},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, cluster := time.Now(), newFakeCluster()
			expect(t, "error", os.Chtimes(path, began, began.Add(-c.age)), nil)
			for _, r := range kubetest.Must(newCluster(cluster.Config(), 1)).required {
				if c.away || r.name == "endpointslices" {
					cluster.Refuse("GET "+r.name, http.StatusServiceUnavailable)
				}
			}
			g, _ := startFrom(t, cluster, new(fakeProxy), path)
			for synctest.Wait(); !g.Ready() && time.Since(began) < time.Hour; synctest.Wait() {
				time.Sleep(time.Second)
			}
			expect(t, name, time.Since(began), c.want)
		})
	}
}

func TestACRDThatComesWithoutItsPermissionIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		c.Refuse("GET gcpbackendpolicies", http.StatusForbidden)
		c.Refuse("GET apis", http.StatusNotFound)
		resources := kubetest.Must(newCluster(c.Config(), 1)).optional
		log := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true)))
		errorsLogged := func() int {
			time.Sleep(time.Minute)
			return strings.Count(log.GetSink().(ktesting.Underlier).GetBuffer().String(), "may not list")
		}
		go resources[len(resources)-1].Run(klog.NewContext(t.Context(), log))
		expect(t, "errors without the CRD", errorsLogged(), 0)
		c.Refuse("GET apis", http.StatusServiceUnavailable)
		expect(t, "errors once it may be there", errorsLogged(), 1)
	})
}

func TestOnlyChangesThatMatterBuildATable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, p := newFakeCluster(), new(fakeProxy)
		start(t, c, p)
		buildsAfter := func(manifest string) bool {
			before := p.applied.Load()
			c.Put(manifest)
			synctest.Wait() // No time passes.
			return p.applied.Load() > before
		}
		expect(t, "the route's Service", buildsAfter(fmt.Sprintf(service, "web")), true)
		expect(t, "its backend is served", p.table.Load().Listeners[0].Routes[0].Rules[0].Backends[0].Backend != table.BackendID{}, true)
		expect(t, "another Service", buildsAfter(fmt.Sprintf(service, "other")), false)
		expect(t, "a route of the same generation", buildsAfter(route), false)
		expect(t, "a class of the same generation", buildsAfter(class), false)
		expect(t, "another class", buildsAfter(strings.Replace(class, "uid: a", "uid: z", 1)), true)
	})
}

func TestLeaderKeepsStatusesTrue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, p := newFakeCluster(), new(fakeProxy)
		p.portInUse.Store(true)
		_, setLeading := start(t, c, p)
		says := func(resource, text string) bool {
			time.Sleep(time.Minute)
			return strings.Contains(fmt.Sprint(c.List(resource)), text)
		}
		expect(t, "a standby writes", says("httproutes", "Accepted"), false)

		setLeading(true)
		expect(t, "a port in use is reported", says("gateways", "PortUnavailable"), true)
		p.portInUse.Store(false)
		expect(t, "a port that is free again is reported", says("gateways", "PortUnavailable"), false)

		c.Refuse("PUT httproutes", http.StatusInternalServerError)
		c.Put(route)
		expect(t, "failed writes back off", says("httproutes", "Accepted") || c.Count("PUT httproutes") > 20, false)
		c.Refuse("PUT httproutes", 0)
		writes := c.Count("PUT httproutes")
		expect(t, "a cleared status is repaired", says("httproutes", "Accepted"), true)
		expect(t, "writes for that", c.Count("PUT httproutes")-writes, 1)

		setLeading(false)
		synctest.Wait()
		c.Put(route)
		expect(t, "a former leader writes", says("httproutes", "Accepted"), false)
	})
}
