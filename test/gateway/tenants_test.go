package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// testGKEPolicies applies the example of the manual.
func testGKEPolicies(r *rig) {
	backends := newBackends(r.T)
	url := r.serve(backends...)
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(labtest.ReadFile(r, "../../docs/gke-policies.md"))[1]
	r.Apply("%s", regexp.MustCompile(`namespace: \w+`).ReplaceAllString(example, "namespace: "+r.Namespace))
	says := func(reason string) labtest.Check {
		return func(ctx context.Context) error {
			var backend networkingv1.GCPBackendPolicy
			var check networkingv1.HealthCheckPolicy
			if err := errors.Join(r.get(ctx, "web", &backend), r.get(ctx, "web", &check)); err != nil {
				return err
			}
			return errors.Join(checkCondition(&backend, backend.Status.Conditions, "Attached", reason), checkCondition(&check, check.Status.Conditions, "Attached", "Attached"))
		}
	}
	r.Eventually("both to be attached", says("Attached"))
	backends[0].sick.Store(true)
	awaitAnswers(r.T, url, backends[1:]...)

	r.apply("GCPBackendPolicy", "web", `spec: {targetRef: {group: "", kind: Service, name: web}, default: {iap: {enabled: true, clientID: id, oauth2ClientSecret: {name: secret}}}}`)
	r.Eventually("the guard to be reported", says("NotEnforceable"))
	awaitStatus(r.T, url, http.StatusInternalServerError)
}

// testSilentNode writes what the controller manager would. The second pod has failed its probe.
func testSilentNode(r *rig) {
	backends, core := newBackends(r.T)[:2], r.Cluster.Client.CoreV1()
	url := r.serve(backends...)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace}, Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.Now()}},
	}}
	r.Must(r.client.Create(r.Context(), node))
	r.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: default}}", r.Namespace)

	var endpoints string
	for i, containersReady := range []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: fmt.Sprint("web-", i)},
			Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "web", Image: "web"}}},
		}
		r.Must(r.client.Create(r.Context(), pod))
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}, {Type: corev1.ContainersReady, Status: containersReady}}
		_, err := core.Pods(r.Namespace).UpdateStatus(r.Context(), pod, metav1.UpdateOptions{})
		r.Must(err)
		endpoints += fmt.Sprintf("\n- {addresses: [%s], nodeName: %s, targetRef: {kind: Pod, name: %s, uid: %q}, conditions: {ready: false, serving: false}}",
			backends[i].name, node.Name, pod.Name, pod.UID)
	}
	r.Must(r.try("EndpointSlice", "web", "labels: {kubernetes.io/service-name: web}",
		fmt.Sprintf("addressType: IPv4\nports: [{name: '', port: %d}]\nendpoints:%s", backendPort, endpoints)))
	awaitAnswers(r.T, url, backends[0])
}

// testHostnameStays has an older tenant add a newer one's name to its route.
func testHostnameStays(r *rig) {
	address := r.gateway(`protocol: HTTP, port: 80, hostname: "*.test", allowedRoutes: {namespaces: {from: All}}`)
	tenant := func(name string) (*rig, *backend) {
		t, b := &rig{r.For(r.T), r.client}, newBackend(r.T)
		t.Namespace = r.Namespace + "-" + name
		r.Must(r.Cluster.EnsureNamespace(r.Context(), t.Namespace))
		t.apply("Service", "web", `spec: {ports: [{port: 80}]}`)
		t.endpoints(b)
		return t, b
	}
	claim := func(t *rig, hostnames, conditionType, reason string) {
		t.apply("HTTPRoute", "web", fmt.Sprintf(`spec: {parentRefs: [{namespace: %s, name: main}], hostnames: [%s], rules: [{backendRefs: [{name: web, port: 80}]}]}`, r.Namespace, hostnames))
		r.Eventually("the route's status", func(ctx context.Context) error {
			var route gatewayv1.HTTPRoute
			if err := t.get(ctx, "web", &route); err != nil || len(route.Status.Parents) == 0 {
				return labtest.Expect(err, false, "it has none")
			}
			return checkCondition(&route, route.Status.Parents[0].Conditions, conditionType, reason)
		})
	}
	older, oldersBackend := tenant("a")
	newer, newersBackend := tenant("b")
	claim(older, "a.test", "Accepted", "Accepted")
	claim(newer, "b.test", "Accepted", "Accepted")
	claim(older, "a.test, b.test", "holdfast.dev/Conflicted", "HostnameConflict")
	for host, want := range map[string]*backend{"a.test": oldersBackend, "b.test": newersBackend} {
		r.Eventually("the owner of "+host+" to answer", func(ctx context.Context) error {
			got, err := caller{host: host}.ask(ctx, "http://"+address)
			return labtest.Expect(err, got == want.name, "%s answers", got)
		})
	}
}
