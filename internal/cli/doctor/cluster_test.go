package doctor

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func TestTheNameCluster(t *testing.T) {
	for _, c := range []struct{ holder, tenant, want, wantNot string }{
		{"a-holdfast", "blue", "no replica leads", "prober"},
		{"a-holdfast", "cluster", "east/cluster", "no replica leads"},
		{"a", "blue", "neither holdfast's controller manager nor the sentinel", "tenant"},
	} {
		config := kubetest.Server(func(r *http.Request) (runtime.Object, error) {
			switch name := path.Base(r.URL.Path); {
			case name == "secrets":
				return &corev1.SecretList{Items: []corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Namespace: "east", Labels: map[string]string{tenant.Label: c.tenant}}}}}, nil
			case name == "leases" && strings.Contains(r.URL.RawQuery, "metadata.name%3D"):
				return &coordinationv1.LeaseList{}, nil
			case name == "leases":
				return &coordinationv1.LeaseList{Items: []coordinationv1.Lease{{
					ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: stockManager}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &c.holder},
				}}}, nil
			default:
				return nil, apierrors.NewNotFound(corev1.Resource(name), "")
			}
		}).Config()
		host := kubetest.Must(admin.NewHost(config, admin.Options{Notes: io.Discard}))
		got := fmt.Sprint(Run(t.Context(), config, host, Options{Selection: admin.Selection{Names: []string{"cluster"}}}))
		if !strings.Contains(got, c.want) || strings.Contains(got, c.wantNot) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
