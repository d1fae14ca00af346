package weeder

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestDeletesOnlyInTheWindowAfterARecovery(t *testing.T) {
	// RBAC grants one kind of endpoints, and forbids the other.
	for forbidden, endpoints := range map[string]string{
		"endpoints": `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, endpoints: [%s],
			metadata: {namespace: ns, name: etcd-1, labels: {kubernetes.io/service-name: etcd}}}`,
		"endpointslices": `{apiVersion: v1, kind: Endpoints, subsets: [{addresses: [%s]}], metadata: {namespace: ns, name: etcd}}`,
	} {
		synctest.Test(t, func(t *testing.T) {
			var failing atomic.Bool
			writes := new(kubetest.Log)
			cluster := kubetest.NewStore(func(req *http.Request) (runtime.Object, error) {
				var event corev1.Event
				switch name := path.Base(req.URL.Path); {
				case name == forbidden, req.Method == http.MethodDelete && failing.Load():
					return nil, apierrors.NewForbidden(corev1.Resource(name), "", nil)
				case req.Method == http.MethodDelete:
					writes.Add("delete " + name)
				case name == "events" && json.NewDecoder(req.Body).Decode(&event) == nil:
					writes.Add(event.Reason)
				}
				return &event, nil
			}, corev1.SchemeGroupVersion.WithKind("Pod"), corev1.SchemeGroupVersion.WithKind("Endpoints"), discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"))
			pod := func(name, app, reason string) string {
				return fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {restartPolicy: Always},
					metadata: {namespace: ns, name: %s, uid: %[1]s, labels: {app: %s}, ownerReferences: [{controller: true}]},
					status: {containerStatuses: [{name: c, state: {waiting: {reason: %s}}}]}}`, name, app, reason)
			}

			elector, setLeading := election.Manual()
			cfg := Config{Window: 5 * time.Minute, Selectors: map[string][]labels.Selector{"etcd": {labels.Set{"app": "api"}.AsSelector()}}}
			w := kubetest.Must(New(cfg, daemon.Runtime{Cluster: cluster.Config(), Elector: elector}))
			go w.run(t.Context())
			setLeading(true)
			cluster.Put(pod("first", "api", crashLoopBackOff))
			cluster.Put(pod("pulling", "api", "ImagePullBackOff"))
			cluster.Put(pod("unrelated", "other", crashLoopBackOff))
			cluster.Put(fmt.Sprintf(endpoints, ""))
			writes.Expect(t, time.Minute) // The Service is down.

			setLeading(false)
			cluster.Put(fmt.Sprintf(endpoints, "{}"))
			writes.Expect(t, time.Minute)
			setLeading(true)
			writes.Expect(t, 0, "delete first", "Weeded")

			failing.Store(true)
			cluster.Put(pod("second", "api", crashLoopBackOff))
			writes.Expect(t, time.Minute, "WeedingFailed")
			failing.Store(false)
			writes.Expect(t, lastRetry, "delete second", "Weeded")

			writes.Expect(t, 3*time.Minute) // The window closes.
			cluster.Put(pod("third", "api", crashLoopBackOff))
			writes.Expect(t, time.Hour)
		})
	}
}
