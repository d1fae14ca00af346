package controllermanager

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestManagerIsHealthyBeforeTheAPIServer(t *testing.T) {
	t.Parallel()
	r := labtest.Start(t, lab.ClusterOptions{})
	r.Cluster.StopAPIServer()
	m := r.StartManager(lab.ControllerManagerOptions{Binary: labtest.HoldfastControllerManager(t)}) // it waits for /healthz
	metrics := func(ctx context.Context) error {
		_, err := m.Admin.Get(ctx, "/metrics")
		return err
	}
	if metrics(t.Context()) == nil {
		t.Error("it serves its metrics before it can check who asks")
	}

	labtest.Must(t, r.Cluster.StartAPIServer(t.Context()))
	labtest.Eventually(t, "the other pages, on the same port", metrics)
	labtest.Eventually(t, "it to lead", func(ctx context.Context) error {
		_, err := r.Cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-controller-manager", metav1.GetOptions{})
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
	labtest.Must(t, labtest.All(labtest.Logged(p, "one minor version newer"), labtest.Logged(p, `emulatedVersion="1.37"`))(t.Context()))
}
