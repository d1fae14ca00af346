package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestScaleLookups(t *testing.T) {
	var failing atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("/apis/example.com", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"versions": [{"version": "v1"}]}`) })
	mux.HandleFunc("/apis/example.com/v1", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"resources": [{"name": "widgets", "kind": "Widget"}, {"name": "widgets/scale", "kind": "Scale"}]}`)
	})
	mux.HandleFunc("/apis/example.com/v1/namespaces/ns/widgets/hung/scale", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("/apis/example.com/v1/namespaces/ns/widgets/quick/scale", func(w http.ResponseWriter, _ *http.Request) {
		if failing.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, `{"status": {"selector": "app=quick"}}`)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	client := kubetest.Must(NewClient(&rest.Config{Host: server.URL, QPS: -1}))

	answered := make(chan namespacedRef, 3)
	s := newScales(client, func(p namespacedRef) { answered <- p })
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() { s.run(ctx) })

	hung, quick := namespacedRef{"ns", Ref{"example.com", "Widget", "hung"}}, namespacedRef{"ns", Ref{"example.com", "Widget", "quick"}}
	for _, target := range []namespacedRef{hung, quick} {
		if _, err := s.selector(target); !errors.Is(err, ErrLookingUp) {
			t.Fatalf("%s: %v", target.Name, err)
		}
	}
	for range 2 {
		if first := <-answered; first != quick {
			t.Fatal("the hung lookup stood in front of the quick one")
		}
		if selector, err := s.selector(quick); err != nil || selector.String() != "app=quick" {
			t.Fatalf("with failing=%v: %v, %v", failing.Load(), selector, err)
		}
		failing.Store(true)
		s.lookups.Add(quick)
	}
}
