package tuning

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestTheLogLevelFollowsTheAnnotation(t *testing.T) {
	level := Verbosity(9)
	tuner := kubetest.Must(New("part", kubetest.Server(nil).Config(), Log{Default: level, Set: func(v Verbosity) error {
		level = v
		return nil
	}}))
	at := func(text string) *v1alpha1.ControllerReconciler {
		return &v1alpha1.ControllerReconciler{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{LogLevelAnnotation: text}}}
	}
	for i, step := range []struct {
		object  *v1alpha1.ControllerReconciler
		want    Verbosity
		invalid string
	}{
		{at("Debug"), 4, ""},
		{at("loud"), 4, `the annotation holdfast.dev/log-level must be error, info, debug, or from 0 to 7, not "loud"`},
		{at("8"), 4, `the annotation holdfast.dev/log-level must be error, info, debug, or from 0 to 7, not "8"`},
		{&v1alpha1.ControllerReconciler{}, 9, ""},
		{at("error"), -2, ""},
		{at("0"), 0, ""},
		{nil, 9, ""},
	} {
		if got := strings.Join(tuner.apply(t.Context(), step.object).invalid, "; "); got != step.invalid || level != step.want {
			t.Errorf("step %d: got level %d and %q, want %d and %q", i, level, got, step.want, step.invalid)
		}
	}
}
