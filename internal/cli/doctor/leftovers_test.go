package doctor

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func worstOf(check func(scope)) Severity {
	c := &collector{tenants: map[findingKey][]string{}}
	check(c.host())
	return Worst(c.findings())
}

func TestAControllerManagerAtZero(t *testing.T) {
	for _, c := range []struct {
		program, annotations string
		atZero               bool
		want                 Severity
	}{
		{"kube-controller-manager", "", true, Error},
		{"kube-controller-manager", "", false, OK},
		{"kube-controller-manager", hold.ActiveAnnotation + `: ""`, true, OK},
		{"cluster-autoscaler", "", true, OK},
	} {
		u := kubetest.Parse[unstructured.Unstructured](`{kind: Deployment, metadata: {annotations: {` + c.annotations + `}},
			spec: {template: {spec: {containers: [{name: ` + c.program + `}]}}}}`)
		descriptions := []dependent.Description{{Objects: []dependent.ObjectState{{Unstructured: u, ScaledDown: c.atZero}}}}
		if got := worstOf(func(out scope) { checkRunning(out, descriptions) }); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestADependentDroppedFromTheConfig(t *testing.T) {
	kind := appsv1.SchemeGroupVersion.WithKind("Deployment")
	config := []dependent.Description{
		{Dependent: dependent.Dependent{Kind: kind, Name: "kcm"}},
		{
			Dependent: dependent.Dependent{Kind: kind, Selector: "a=b", Pause: &dependent.Pause{}},
			Objects:   []dependent.ObjectState{{Unstructured: kubetest.Parse[unstructured.Unstructured](`{kind: Deployment, metadata: {name: selected}}`)}},
		},
	}
	for _, c := range []struct {
		record dependent.Record
		want   Severity
	}{
		{dependent.Record{Kind: kind, Name: "kcm"}, OK},
		{dependent.Record{Kind: kind, Name: "mcm"}, Error},
		{dependent.Record{Kind: kind, Name: "selected", Pause: &dependent.Pause{}}, OK},
		{dependent.Record{Kind: kind, Name: "kcm", Pause: &dependent.Pause{}}, Error},
	} {
		if got := worstOf(func(out scope) { checkDropped(out, []dependent.Record{c.record}, config) }); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestCredentialsNearTheirExpiry(t *testing.T) {
	expires := time.Now()
	validity := tenant.Validity{Issued: expires.Add(-10 * time.Minute), Expires: expires}
	for left, want := range map[time.Duration]Severity{2 * time.Minute: OK, 36 * time.Second: Warning, 0: Error} {
		if got := worstOf(func(out scope) { checkExpiry(out, validity, expires.Add(-left)) }); got != want {
			t.Errorf("with %v left: got %s, want %s", left, got, want)
		}
	}
}
