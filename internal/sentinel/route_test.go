package sentinel

import (
	"context"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
)

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func TestRouteGoesThroughAnAgentWhileItMust(t *testing.T) {
	for name, fault := range map[string]witness.Dial{
		"refused": func(context.Context, string, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED },
		"accepted, and then silent": func(context.Context, string, string) (net.Conn, error) {
			conn, _ := net.Pipe()
			return conn, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			serverTime := time.Now().Add(-48 * time.Hour)
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Date", serverTime.UTC().Format(http.TimeFormat))
			}))
			server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
			server.StartTLS()
			defer server.Close()
			impostor := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a relay has read a request") }))
			impostor.TLS = kubetest.Must(New(testConfig(), Network{})).tls
			impostor.Config.ErrorLog = server.Config.ErrorLog
			impostor.StartTLS()
			defer impostor.Close()

			var healed atomic.Bool
			var asked atomic.Int32
			var r *route
			r = newRoute(func(ctx context.Context, network, address string) (net.Conn, error) {
				if healed.Load() {
					return witness.Direct(ctx, network, address)
				}
				return fault(ctx, network, address)
			}, time.Second, func() {
				// One offer always stalls. At first there is no other, and then one that leads elsewhere.
				stalling, _ := net.Pipe()
				r.offer(stalling)
				if n := asked.Add(1); n > 1 {
					to := map[bool]*httptest.Server{true: impostor, false: server}[n == 2]
					r.offer(kubetest.Must(witness.Direct(t.Context(), "tcp", to.Listener.Addr().String())))
				}
			})
			defer r.close()
			authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
			client := kubetest.Must(rest.HTTPClientFor(kubetest.Must(r.configure(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: authority}}))))
			get := func() error {
				resp, err := client.Do(kubetest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)))
				if err != nil {
					return err
				}
				return resp.Body.Close()
			}

			if err := get(); err != nil || r.relays.Load() != 1 {
				t.Fatalf("a read must wait for a relay: %d are in use, and it gave %v", r.relays.Load(), err)
			}
			if off := r.serverTime().Sub(serverTime).Abs(); off > time.Hour {
				t.Errorf("the server's time is off by %v", off)
			}
			healed.Store(true)
			eventually(t, "it goes directly again", func() bool { return get() == nil && r.relays.Load() == 0 })
		})
	}
}
