package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestManagerIsHealthyBeforeTheAPIServer(t *testing.T) {
	t.Parallel()
	cluster, err := labtest.New(t).StartCluster(t.Context(), "cluster", lab.ClusterOptions{})
	labtest.Must(t, err)
	cluster.StopAPIServer()
	addr, err := cluster.Lab().FreeAddr()
	labtest.Must(t, err)
	opts := lab.ControllerManagerOptions{Binary: labtest.HoldfastControllerManager(t), Addr: addr, AsKubeadm: true}
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	_, err = cluster.StartControllerManager(ctx, opts) // it waits for /healthz
	labtest.Must(t, err)

	pages := discovery.NewDiscoveryClientForConfigOrDie(cluster.Admin.Via(addr.String()).Config()).RESTClient()
	metrics := func(ctx context.Context) error { return pages.Get().AbsPath("/metrics").MaxRetries(0).Do(ctx).Error() }
	if metrics(t.Context()) == nil {
		t.Error("it serves its metrics before it can check who asks")
	}

	labtest.Must(t, cluster.StartAPIServer(t.Context()))
	labtest.Eventually(t, "the other pages, on the same port", metrics)
	labtest.Eventually(t, "it to lead", func(ctx context.Context) error {
		_, err := cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-controller-manager", metav1.GetOptions{})
		return err
	})
}

// No newer API server can be had, so this one has only a version.
func TestManagerRunsOneVersionBehind(t *testing.T) {
	t.Parallel()
	campaigns := make(chan struct{}, 1)
	newer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/version" {
			fmt.Fprint(w, `{"gitVersion":"v1.38.0"}`)
			return
		}
		if strings.HasSuffix(r.URL.Path, "/leases/kube-controller-manager") {
			select {
			case campaigns <- struct{}{}:
			default:
			}
		}
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(newer.Close)
	p, err := labtest.New(t).Start("manager", labtest.HoldfastControllerManager(t), "--master="+newer.URL, "--secure-port=0")
	labtest.Must(t, err)

	select {
	case <-campaigns:
	case <-p.Done():
		t.Fatal("it has exited")
	}
	log, err := os.ReadFile(p.LogPath())
	labtest.Must(t, err)
	for _, want := range []string{"one minor version newer", `emulatedVersion="1.37"`} {
		if !strings.Contains(string(log), want) {
			t.Errorf("its log lacks %q", want)
		}
	}
}
