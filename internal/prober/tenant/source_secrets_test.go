package tenant

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func labelledSecret(name, tenant string, annotations map[string]string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: map[string]string{Label: tenant}, Annotations: annotations},
		Data:       map[string][]byte{"kubeconfig": []byte("default"), "value": []byte("other")},
	}
}

func TestSecretAnnotations(t *testing.T) {
	got := fromSecret(labelledSecret("s", "a", map[string]string{
		KeyAnnotation: "value", ServerAnnotation: "https://api", GraceAnnotation: "50s", PartialTimeoutAnnotation: "never",
	}))
	if got.String() != "ns/a" || got.Access != (Access{Kubeconfig: "other", Server: "https://api"}) ||
		got.Grace != 50*time.Second || got.PartialTimeout == nil || *got.PartialTimeout != 0 || got.Ignored != nil {
		t.Errorf("got %+v", got)
	}
}

func TestBadAnnotationLeavesTheDefault(t *testing.T) {
	got := fromSecret(labelledSecret("s", "a", map[string]string{GraceAnnotation: "50", PartialTimeoutAnnotation: "-1m"}))
	if got.Grace != 0 || got.PartialTimeout != nil || got.Access.Kubeconfig != "default" || len(got.Ignored) != 2 {
		t.Fatalf("got %+v", got)
	}
	if text := errors.Join(got.Ignored...).Error(); !strings.Contains(text, GraceAnnotation) || !strings.Contains(text, PartialTimeoutAnnotation) {
		t.Errorf("the complaint does not name the annotations: %s", text)
	}
}

func TestOldestSecretOfATenantWins(t *testing.T) {
	newer, older := labelledSecret("a-new", "a", nil), labelledSecret("z-old", "a", nil)
	newer.CreationTimestamp, older.CreationTimestamp = metav1.Unix(2, 0), metav1.Unix(1, 0)
	got := resolveConflicts([]Tenant{fromSecret(newer), fromSecret(older), fromSecret(labelledSecret("b", "", nil))})
	if len(got) != 2 || got[0].Name != "b" || got[1].Secret.Name != "z-old" || len(got[1].Ignored) != 1 {
		t.Errorf("got %+v", got)
	}
}
