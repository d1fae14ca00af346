package install

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/weeds"
)

const tuningPath = "/apis/customize.core.cnrm.cloud.google.com/v1alpha1/controllerreconcilers/"

func (in *installation) tune() {
	for part := range parts {
		in.Apply(`{apiVersion: customize.core.cnrm.cloud.google.com/v1alpha1, kind: ControllerReconciler,
			metadata: {name: holdfast-%s}, spec: {rateLimit: {qps: 100}}}`, part)
		in.await(tuningPath+"holdfast-"+part, `"phase":"Applied"`)
	}
}

func (in *installation) route() {
	const backendAddr = "10.128.201.1:8080"
	listener, err := new(net.ListenConfig).Listen(in.Context(), "tcp", backendAddr)
	in.Must(err)
	backend := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") })}}
	backend.Start()
	defer backend.Close()
	in.ApplyFile("testdata/route.yaml")

	url := "http://" + in.pods["gateway"].ip
	in.Eventually("the route to answer", func(ctx context.Context) error {
		page, err := lab.Get(ctx, url)
		return labtest.Expect(err, page == "served", "got %q", page)
	})
	in.await("/apis/gateway.networking.k8s.io/v1/gatewayclasses/holdfast", `"reason":"Accepted"`)
	in.await("/apis/gateway.networking.k8s.io/v1/namespaces/default/gateways/main", `"attachedRoutes":1`)
	service, err := in.Cluster.Client.CoreV1().Services(namespace).Get(in.Context(), "holdfast-gateway", metav1.GetOptions{})
	in.Must(err)
	in.await("/apis/gateway.networking.k8s.io/v1/namespaces/default/gateways/main", `"value":"`+service.Spec.ClusterIP+`"`)
	in.await("/apis/gateway.networking.k8s.io/v1/namespaces/default/httproutes/web", `"reason":"ResolvedRefs"`)
	in.await("/apis/networking.gke.io/v1alpha1/namespaces/default/lbpolicies/web", `"reason":"Attached"`)
	in.await("/api/v1/namespaces/default/services/web", `"holdfast.dev/Programmed"`)

	// Failures are exported only once there has been one.
	backend.Close()
	if _, err := lab.Get(in.Context(), url); err == nil {
		in.Error("a closed backend answered")
	}
}

func (in *installation) weed() {
	workload := weeds.Workload{Client: in.Cluster.Client, Namespace: tenant}
	in.Must(workload.CreatePod(in.Context(), "api", map[string]string{"role": "apiserver"}, weeds.CrashLooping))
	in.Must(workload.SetReady(in.Context(), "etcd", true))
	in.await("/api/v1/namespaces/blue/events", `"reason":"Weeded"`)
	if pods, err := workload.Pods(in.Context()); err != nil || len(pods) > 0 {
		in.Errorf("the pods are %q, with %v", pods, err)
	}
}

func (in *installation) recommend() {
	in.ApplyFile("testdata/autoscaled.yaml")
	in.await("/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalers/app", `"containerRecommendations":[{`)
	in.await("/apis/holdfast.dev/v1alpha1/recommendercheckpoints", `"container":"main"`)
}

func (in *installation) standDown() {
	in.Eventually("the writer's metrics to say so", func(ctx context.Context) error {
		text, err := in.pods["sentinel"].get(ctx, "http", "metrics", "/metrics")
		for _, series := range []string{`agents{state="connected"}`, `role{role="leader"}`, `standing_down{reason="controller_manager"}`} {
			err = labtest.Expect(err, strings.Contains(text, "holdfast_sentinel_"+series+" 1\n"), "%s is not 1", series)
		}
		return err
	})
}

func (in *installation) evict() {
	const path = "/api/v1/namespaces/default/pods/doomed"
	node := in.Nodes.Names()[1]
	in.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: doomed}, spec: {nodeName: %s, containers: [{name: main, image: none}],
		tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}]}}`, node)
	in.await(path, `"phase":"Running"`)
	in.Must(in.Nodes.Kill(node))
	in.await(path, `"deletionTimestamp"`)
	in.Must(in.Fleet.Remove(in.Context(), node))
}
