package dependent_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

func (f *fixture) find(h *dependent.Host, namespace string) dependent.Found {
	f.Helper()
	found, err := h.Find(f.Context(), namespace)
	labtest.Must(f, err)
	for _, miss := range found.Misses {
		if !miss.Denied {
			f.Error(miss.Err)
		}
	}
	return found
}

// release restores a tenant from its records alone.
func (f *fixture) release(tenant string) {
	f.Helper()
	s := f.host.Restorer(f.tenant(tenant), f.find(f.host, f.namespace).Of(f.tenant(tenant)), f)
	defer s.Close()
	s.Restore(f.Context())
}

func (f *fixture) expectRecords(records []dependent.Record, want ...string) {
	f.Helper()
	var got []string
	for _, r := range records {
		got = append(got, fmt.Sprintf("%s: %s, held %t, to %s at level %d after %v", r, r.HeldAs(), r.Held, r.RestoresTo(), r.Up.Level, r.Up.Delay))
	}
	if !slices.Equal(got, want) {
		f.Errorf("found %q, want %q", got, want)
	}
}

func find(f *fixture) {
	f.create("kcm", 2, nil)
	f.create("mcm", 1, nil)
	f.create("b-kcm", 1, nil)
	operator := f.widget("operator", `{"spec":{"pause":false}}`)
	mcm := deployment("mcm", 1, 1)
	mcm.Up.Delay = time.Second
	stop := f.scaleDown(f.set("a", paused("operator", "spec.pause", "true", 0, 2), mcm, deployment("kcm", 2, 0)), holdFor(forever))
	steps := []string{"operator paused", "mcm 1>0", "kcm 2>0"}
	f.awaitScaled(steps...)
	f.awaitReady("kcm", 0)
	stop()
	f.scaleDown(f.set("b", deployment("b-kcm", 0, 0)), holdFor(forever))
	steps = append(steps, "b-kcm 1>0")
	f.awaitScaled(steps...)
	// As a controller would copy them.
	f.widget("copy", `{"spec":{"size":0},"metadata":{"annotations":{"`+hold.ActiveAnnotation+`":"","`+
		dependent.RestoreAnnotation+`":`+strconv.Quote(f.get("kcm").Annotations[dependent.RestoreAnnotation])+`}}}`)

	want := []string{
		"Deployment/kcm: 0 replicas, held true, to 2 replicas at level 0 after 0s",
		"Deployment/mcm: 0 replicas, held true, to 1 replica at level 1 after 1s",
		"Widget/operator: spec.pause=true, held true, to spec.pause=false at level 2 after 0s",
	}
	f.expectRecords(f.find(f.host, "").Of(f.tenant("a")), want...)

	creds, err := f.cluster.User(f.Context(), "finder", lab.Grant{Namespace: f.namespace, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"apps", custom.Group}, Resources: []string{"deployments", "widgets"}, Verbs: []string{"get", "list"}},
	}})
	labtest.Must(f, err)
	confined, err := dependent.NewHost(creds.Config())
	labtest.Must(f, err)
	found := f.find(confined, f.namespace)
	f.expectRecords(found.Of(f.tenant("a")), want...)
	missed := func(kind string) bool {
		return slices.ContainsFunc(found.Misses, func(m dependent.Miss) bool { return m.Covers(appsv1.SchemeGroupVersion.WithKind(kind).GroupKind()) })
	}
	if !missed("StatefulSet") || missed("Deployment") {
		f.Errorf("missed: %v", found.Misses)
	}

	f.cluster.SetPace(f.namespace, "kcm", host.Pace{Start: host.Never})
	f.background(f.host.Restorer(f.tenant("a"), found.Of(f.tenant("a")), f).Restore)
	f.stallsAt(append(steps, "kcm 0>2")...)
	f.cluster.SetPace(f.namespace, "kcm", host.Pace{})
	f.awaitScaled(append(steps, "kcm 0>2", "mcm 0>1", "operator resumed")...)
	f.expectNoRecord("kcm", "mcm")
	operator.expect(`{"spec":{"pause":false}}`)
	f.expectNoFailure()
}

func findOldRecords(f *fixture) {
	theirs := map[string]string{hold.ActiveAnnotation: "", dependent.ReplicasAnnotation: "2"}
	ours := maps.Clone(theirs)
	ours["holdfast.dev/held-for"], ours["holdfast.dev/held-since"] = "a", "2030-01-02T03:04:05Z"
	f.create("kube-controller-manager", 0, ours)
	f.create("cluster-autoscaler", 0, theirs)
	f.create("machine-controller-manager", 3, ours)
	f.create("off", 0, map[string]string{dependent.ReplicasAnnotation: "2"})

	template := host.Deployment("old").Spec
	_, err := f.cluster.Client.AppsV1().ReplicaSets(f.namespace).Create(f.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: "old", Annotations: theirs, Labels: map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "x"}},
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Selector: template.Selector, Template: template.Template},
	}, metav1.CreateOptions{})
	labtest.Must(f, err)

	f.expectRecords(f.find(f.host, f.namespace).Of(f.tenant("a")),
		"Deployment/kube-controller-manager: 0 replicas, held true, to 2 replicas at level 0 after 0s",
		"Deployment/machine-controller-manager: 0 replicas, held false, to 2 replicas at level 1 after 30s",
		"Deployment/cluster-autoscaler: 0 replicas, held true, to 2 replicas at level 2 after 0s",
	)
	f.release("a")
	f.awaitScaled("kube-controller-manager 0>2", "cluster-autoscaler 0>2")
	f.expectNoRecord("kube-controller-manager", "machine-controller-manager", "cluster-autoscaler")
}

func findForged(f *fixture) {
	f.create("kcm", 0, map[string]string{hold.ActiveAnnotation: "", dependent.ReplicasAnnotation: "2"})
	labtest.Must(f, f.cluster.EnsureNamespace(f.Context(), "find-stranger"))
	f.customObject("Widget", "find-stranger", "w", `{"spec":{"pause":true},"metadata":{"labels":{"holdfast.dev/paused":"find-forged"},"annotations":{"holdfast.dev/pause":`+
		strconv.Quote(`{"version":1,"apiVersion":"example.org/v1","kind":"Widget","level":-1,"delay":"1h","timeout":"1h","tenant":"a","field":"spec.pause","value":true}`)+`}}}`)

	records := f.find(f.host, f.namespace).Of(f.tenant("a"))
	if len(records) != 2 {
		f.Errorf("found %v", records)
	}
	f.background(f.host.Restorer(f.tenant("a"), records, f).Restore)
	f.awaitScaled("kcm 0>2")
}

// findMany has enough records for a list to take the place of a request for each.
func findMany(f *fixture) {
	var want []string
	for i := range int32(24) {
		name, replicas := fmt.Sprintf("d-%02d", i), i%2
		f.create(name, replicas, map[string]string{hold.ActiveAnnotation: "", dependent.ReplicasAnnotation: "3"})
		want = append(want, fmt.Sprintf("Deployment/%s held %t", name, replicas == 0))
	}
	f.create("bystander", 0, nil)
	for _, namespace := range []string{f.namespace, metav1.NamespaceAll} {
		var got []string
		found, err := f.host.Find(f.Context(), namespace)
		labtest.Must(f, err)
		for _, r := range found.Of(f.tenant("a")) {
			got = append(got, fmt.Sprintf("%s held %t", r, r.Held))
		}
		if !slices.Equal(got, want) {
			f.Errorf("in %q, found %q", namespace, got)
		}
	}
}
