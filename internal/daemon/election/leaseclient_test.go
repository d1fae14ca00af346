package election

import (
	"net/http"
	"net/http/httptest"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestTheLeaseHasAConnectionOfItsOwn(t *testing.T) {
	peers := make(chan string, 3)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peers <- r.RemoteAddr
		http.NotFound(w, r)
	}))
	defer server.Close()
	config := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	for _, client := range []coordinationv1client.LeasesGetter{
		coordinationv1client.NewForConfigOrDie(config), coordinationv1client.NewForConfigOrDie(config), kubetest.Must(newLeaseClient(config, Config{})),
	} {
		_, _ = client.Leases("ns").Get(t.Context(), "a", metav1.GetOptions{})
	}
	if first, second, lease := <-peers, <-peers, <-peers; first != second || lease == first {
		t.Errorf("two other clients came from %s and %s, and the Lease's from %s", first, second, lease)
	}
}
