package tenant

import (
	"fmt"
	"net/http"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestCertificatePending(t *testing.T) {
	const client, serving = certificatesv1.KubeAPIServerClientKubeletSignerName, certificatesv1.KubeletServingSignerName
	for _, c := range []struct {
		signer, status string
		want           bool
	}{
		{client, "", true},
		{client, "conditions: [{type: Approved}]", true},
		{client, "conditions: [{type: Approved}], certificate: eA==", false},
		{client, "conditions: [{type: Approved}, {type: Failed}]", false},
		{client, "conditions: [{type: Denied}]", false},
		{serving, "", false},
		{serving, "conditions: [{type: Approved}]", true},
		{"example.org/mesh", "conditions: [{type: Approved}]", false},
	} {
		list := kubetest.Parse[certificatesv1.CertificateSigningRequestList](fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequestList,
			items: [{metadata: {name: other}}, {metadata: {name: a}, spec: {signerName: %s}, status: {%s}}]}`, c.signer, c.status))
		got, err := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(kubetest.Must(runtime.Encode(protobuf.NewSerializer(nil, nil), list)))
		}).CertificatePending(t.Context())
		if got != c.want || err != nil {
			t.Errorf("%s {%s}: got %t, %v", c.signer, c.status, got, err)
		}
	}
}
