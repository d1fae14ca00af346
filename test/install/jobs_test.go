package install

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/weeds"
)

const tuningPath = "/apis/customize.core.cnrm.cloud.google.com/v1alpha1/controllerreconcilers/"

func (in *installation) tune(t *testing.T) {
	for part := range parts {
		in.apply(t, `{apiVersion: customize.core.cnrm.cloud.google.com/v1alpha1, kind: ControllerReconciler,
			metadata: {name: holdfast-%s}, spec: {rateLimit: {qps: 100}}}`, part)
		in.await(t, tuningPath+"holdfast-"+part, `"phase":"Applied"`)
	}
}

func (in *installation) route(t *testing.T) {
	const backendAddr = "10.128.201.1:8080"
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", backendAddr)
	labtest.Must(t, err)
	backend := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") })}}
	backend.Start()
	defer backend.Close()
	labtest.Must(t, in.Apply(t.Context(), read(t, "testdata/route.yaml")))

	url := "http://" + in.pods["gateway"].ip
	labtest.Eventually(t, "the route to answer", func(ctx context.Context) error {
		page, err := lab.Get(ctx, url)
		if err == nil && page != "served" {
			return fmt.Errorf("got %q", page)
		}
		return err
	})
	in.await(t, "/apis/gateway.networking.k8s.io/v1/gatewayclasses/holdfast", `"reason":"Accepted"`)
	in.await(t, "/apis/gateway.networking.k8s.io/v1/namespaces/default/gateways/main", `"attachedRoutes":1`)
	in.await(t, "/apis/gateway.networking.k8s.io/v1/namespaces/default/httproutes/web", `"reason":"ResolvedRefs"`)
	in.await(t, "/apis/networking.gke.io/v1alpha1/namespaces/default/lbpolicies/web", `"reason":"Attached"`)
	in.await(t, "/api/v1/namespaces/default/services/web", `"holdfast.dev/Programmed"`)

	// Failures are exported only once there has been one.
	backend.Close()
	if _, err := lab.Get(t.Context(), url); err == nil {
		t.Error("a closed backend answered")
	}
}

func (in *installation) weed(t *testing.T) {
	bed := weeds.Bed{Client: in.Client, Namespace: tenant}
	labtest.Must(t, bed.Plant(t.Context(), "api", map[string]string{"role": "apiserver"}, weeds.CrashLooping))
	labtest.Must(t, bed.SetReady(t.Context(), "etcd", true))
	in.await(t, "/api/v1/namespaces/blue/events", `"reason":"Weeded"`)
	if pods, err := bed.Pods(t.Context()); err != nil || len(pods) > 0 {
		t.Errorf("the pods are %q, with %v", pods, err)
	}
}

func (in *installation) recommend(t *testing.T) {
	labtest.Must(t, in.Apply(t.Context(), read(t, "testdata/autoscaled.yaml")))
	in.await(t, "/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalers/app", `"containerRecommendations":[{`)
	in.await(t, "/apis/holdfast.dev/v1alpha1/recommendercheckpoints", `"container":"main"`)
}

func (in *installation) evict(t *testing.T) {
	const path = "/api/v1/namespaces/default/pods/doomed"
	node := in.nodes.Names()[1]
	in.apply(t, `{apiVersion: v1, kind: Pod, metadata: {name: doomed}, spec: {nodeName: %s, containers: [{name: main, image: none}],
		tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}]}}`, node)
	in.await(t, path, `"phase":"Running"`)
	labtest.Must(t, in.nodes.Kill(node))
	in.await(t, path, `"deletionTimestamp"`)
	labtest.Must(t, in.nodes.Remove(t.Context(), node))
}
