package enrol

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

var blue = types.NamespacedName{Namespace: "east", Name: "blue"}

func TestAnotherClustersAuthorityIsRefused(t *testing.T) {
	enrolment := func(adminCA, server string, earlier *corev1.Secret) *Enrolment {
		e := &Enrolment{Options: Options{
			Tenant: blue, Server: server, Notes: io.Discard,
			Admin: &rest.Config{Host: "https://admin.invalid", TLSClientConfig: rest.TLSClientConfig{CAData: []byte(adminCA)}},
		}}
		e.chooseServer(earlier)
		return e
	}
	first := kubetest.Must(enrolment("outer", "https://blue.invalid", &corev1.Secret{}).secret("token", []byte("root")))
	for _, c := range []struct {
		adminCA, rootCA, server string
		refused                 bool
	}{
		{"outer", "root", "", false},
		{"", "root", "", false},
		{"green", "green", "", true},
		{"", "green", "", true},
		{"outer", "green", "", true},
		{"green", "green", "https://green.invalid", false},
	} {
		e := enrolment(c.adminCA, c.server, &corev1.Secret{Data: first.Data})
		if err := cmp.Or(e.checkAuthority([]byte(c.adminCA)), e.checkAuthority([]byte(c.rootCA))); (err != nil) != c.refused {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

// plan has one cluster as host and tenant, which has only the account, with that manager.
func plan(t *testing.T, manager string) (*Enrolment, error) {
	t.Helper()
	config := kubetest.Server(func(r *http.Request) (runtime.Object, error) {
		switch {
		case path.Base(r.URL.Path) == "secrets":
			return &corev1.SecretList{}, nil
		case strings.HasSuffix(r.URL.Path, "serviceaccounts/holdfast-prober"):
			return &corev1.ServiceAccount{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"},
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app.kubernetes.io/managed-by": manager}},
			}, nil
		default:
			return nil, apierrors.NewNotFound(corev1.Resource(r.URL.Path), "")
		}
	}).Config()
	host := kubetest.Must(admin.NewHost(config, admin.Options{Notes: io.Discard}))
	return Plan(t.Context(), config, host, Options{Tenant: blue, Admin: config, Grace: time.Minute, Notes: io.Discard})
}

func TestAChartsAccountIsRefused(t *testing.T) {
	if _, err := plan(t, "Helm"); !strings.Contains(fmt.Sprint(err), "Helm manages it") {
		t.Errorf("got %v", err)
	}
}

func TestADryRunHasNoObjectForTheHost(t *testing.T) {
	var out strings.Builder
	if err := kubetest.Must(plan(t, "")).Print(&out); err != nil || !strings.Contains(out.String(), "token: TOKEN") {
		t.Fatalf("got %v: %s", err, &out)
	}
	for manifest := range strings.SplitSeq(out.String(), "\n---\n") {
		var object metav1.PartialObjectMetadata
		if err := yaml.Unmarshal([]byte(manifest), &object); err != nil || object.Namespace == blue.Namespace {
			t.Errorf("got %v: %s", err, manifest)
		}
	}
}
