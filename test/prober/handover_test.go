package prober

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

// pauseAtWrites returns a way to the host that pauses at each write to a dependent: once
// it has been stored, the test gets to kill the writer before it hears back.
func (r *rig) pauseAtWrites() (lab.Credentials, <-chan chan<- struct{}) {
	written := make(chan chan<- struct{})
	return r.Proxy(r.Host.Admin, func(proxy *httputil.ReverseProxy) http.Handler {
		proxy.ModifyResponse = func(resp *http.Response) error {
			if resp.Request.Method != http.MethodPatch || resp.StatusCode != http.StatusOK {
				return nil
			}
			killed := make(chan struct{})
			select {
			case written <- killed:
				<-killed
			case <-r.Context().Done():
			}
			return errors.New("the writer is dead")
		}
		return proxy
	}), written
}

func TestProberKilledAfterEachWrite(t *testing.T) {
	r := newRig(t)
	const tenant = "crash"
	r.enrol(tenant)
	r.scale(tenant, kcm, 2)
	r.Apply(labtest.WidgetCRD) // It takes two writes to scale.
	r.Apply(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: crash}, spec: {size: 5}, status: {size: 1}}`)
	config := proberConfig("") +
		"  - {ref: {apiVersion: example.com/v1, kind: Widget, name: w}, scaleDown: {level: 2}, scaleUp: {level: 3}}\n"

	client := dynamic.NewForConfigOrDie(r.Host.Config()).
		Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}).Namespace(tenant)
	widget := func(size int64, recorded string) labtest.Check {
		return func(ctx context.Context) error {
			w, err := client.Get(ctx, "w", metav1.GetOptions{})
			if err != nil {
				return err
			}
			_, annotated := w.GetAnnotations()[activeAnnotation]
			if got, _, _ := unstructured.NestedInt64(w.Object, "spec", "size"); got != size || w.GetAnnotations()[replicasAnnotation] != recorded || annotated != (recorded != "") {
				return fmt.Errorf("the Widget is %v", w.Object)
			}
			return nil
		}
	}

	proxied, written := r.pauseAtWrites()
	// killAfterWrite gives a prober one write, and checks what that has left.
	killAfterWrite := func(p *prober, want ...labtest.Check) {
		t.Helper()
		r.Eventually("a write", func(context.Context) error {
			select {
			case killed := <-written:
				p.Kill()
				close(killed)
				return nil
			default:
				return errors.New("none yet")
			}
		})
		r.Now(want...)
	}
	afterWrite := func(want ...labtest.Check) {
		t.Helper()
		killAfterWrite(r.startProber(proxied, config), want...)
	}

	// One dependent to a level, so that no two writes are ever under way.
	config = strings.Replace(config, "scaleDown: {level: 0}", "scaleDown: {level: -1}", 1)
	config = strings.Replace(config, "Duration: "+labtest.Grace.String(), "Duration: 10m", 1)

	first := r.startProber(proxied, config)
	r.Eventually("a healthy tenant", first.is(tenant, "healthy"))
	r.Eventually("renewals", first.seesRenewals(tenant))
	r.CutAll()
	killAfterWrite(first, r.are(0, true, tenant, mcm), r.are(1, false, tenant, ca))
	afterWrite(r.are(0, true, tenant, mcm, ca), r.are(2, false, tenant, kcm))
	afterWrite(r.held(tenant), widget(5, ""))
	afterWrite(r.held(tenant), widget(5, "5"))
	afterWrite(r.held(tenant), widget(0, "5"))

	r.HealAll()
	afterWrite(r.are(2, false, tenant, kcm), r.are(0, true, tenant, mcm, ca))
	afterWrite(r.are(1, false, tenant, mcm), r.are(0, true, tenant, ca))
	afterWrite(r.are(1, false, tenant, ca), widget(0, "5"))
	afterWrite(widget(5, "5"))
	afterWrite(widget(5, ""), r.are(2, false, tenant, kcm), r.are(1, false, tenant, mcm, ca))
}

func (r *rig) electionLease(ctx context.Context) (*coordinationv1.Lease, error) {
	return r.Host.Client.CoordinationV1().Leases(seed.Namespace).Get(ctx, seed.ElectionLease, metav1.GetOptions{})
}

func TestProberLeaderChangesDuringAHold(t *testing.T) {
	r := newRig(t)
	const shoot = "shoot--a"
	s := r.gardener()
	r.addShoot(s, shoot)
	r.scale(shoot, kcm, 2)
	start := func(leaseDuration string) *prober {
		p := r.startProber(s.Prober, proberConfig(""), "--enable-leader-election", "--leader-elect-lease-duration", leaseDuration,
			"--leader-elect-renew-deadline=6s", "--leader-elect-retry-period=500ms")
		r.Eventually("a prober that has probed", p.Shows(6, "tenant_counted_nodes"))
		return p
	}
	// The first one's Lease outlasts the test, so only a handover can free it.
	first := start("1h")
	r.Eventually("a leader", first.acting())
	second := start("8s")
	history := r.history(shoot)

	r.CutAll()
	r.Eventually("a hold that the standby knows of", r.held(shoot), second.is(shoot, "holding"), second.Shows(0, "acting"))
	if strings.Contains(labtest.ReadFile(t, second.LogPath()), "Scaled") {
		t.Error("the standby has scaled a dependent")
	}

	r.Stop(first.Process)
	r.Eventually("the second to take over", second.acting())
	r.Throughout(labtest.Renewal, "the hold to stand", changes(history, 3))

	third := start("8s")
	second.Kill()
	r.Eventually("the third to take over", third.acting())
	r.Throughout(labtest.Renewal, "the hold to stand", changes(history, 3))

	r.HealAll()
	r.Eventually("the first one's record to be restored", r.are(2, false, shoot, kcm), r.are(1, false, shoot, mcm, ca), changes(history, 6))
}

func TestProberFinishesAHoldOfDependencyWatchdog(t *testing.T) {
	r := newRig(t)
	const shoot = "shoot--a"
	s := r.gardener()
	r.addShoot(s, shoot)
	r.scale(shoot, ca, 0) // not by a hold
	for _, name := range []string{kcm, mcm} {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"",%q:"2"}},"spec":{"replicas":0}}`, activeAnnotation, replicasAnnotation)
		_, err := r.Host.Client.AppsV1().Deployments(shoot).Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
		r.Must(err)
	}

	p := r.startProber(s.Prober, proberConfig(""), gardenerFlags...)
	r.Eventually("a release on evidence", r.are(2, false, shoot, kcm, mcm), p.is(shoot, "healthy"), r.hasEvent(seed.Namespace, "Lease", "Recovering", shoot))
	r.Must(r.are(0, false, shoot, ca)(t.Context()))
}

func TestProberObserveOnly(t *testing.T) {
	r := newRig(t)
	const shoot = "shoot--a"
	s := r.gardener()
	r.addShoot(s, shoot)
	// Even a leftover, which an acting prober would remove, must stay.
	leftover := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:""}}}`, activeAnnotation)
	_, err := r.Host.Client.AppsV1().Deployments(shoot).Patch(t.Context(), host.ClusterAutoscaler, types.MergePatchType, leftover, metav1.PatchOptions{})
	r.Must(err)
	untouched := labtest.All(r.are(1, false, shoot, kcm, mcm), r.are(1, true, shoot, ca))

	pprofAddr := r.FreeAddr()
	p := r.startProber(s.Prober, proberConfig(""), "--observe-only", "--enable-leader-election", "--pprof-bind-addr", pprofAddr.String())
	r.Eventually("a healthy tenant", p.is(shoot, "healthy"), p.Shows(0, "acting"))
	_, err = lab.Get(t.Context(), "http://"+pprofAddr.String()+"/debug/pprof/goroutine")
	r.Must(err)

	r.CutAll()
	r.Eventually("a report", p.Shows(1, "tenant_holds_total"), r.hasEvent(seed.Namespace, "Lease", "ObservedHolding", "observing only"))
	r.Throughout(labtest.Renewal, "no write", untouched)
	r.HealAll()
	r.Eventually("a healthy tenant", p.is(shoot, "healthy"), untouched)
	if _, err := r.electionLease(t.Context()); !apierrors.IsNotFound(err) {
		t.Errorf("the election Lease: %v, want NotFound", err)
	}
}
