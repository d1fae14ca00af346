// Package diagnostics serves a part's metrics, health checks and profiles.
package diagnostics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/klog/v2"
)

// Addresses says where each endpoint listens. Empty or "0" turns one off.
type Addresses struct {
	Metrics, Health, Profiling string
}

// NewRegistry returns a registry that has the metrics of the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Serve returns once every endpoint listens. stop closes them, and waits.
func Serve(ctx context.Context, at Addresses, metrics prometheus.Gatherer, ready func() bool) (stop func(), err error) {
	var servers []*http.Server
	var wg sync.WaitGroup
	stop = func() {
		for _, server := range servers {
			_ = server.Close()
		}
		wg.Wait()
	}

	for _, endpoint := range []struct {
		name, address string
		handler       http.Handler
	}{
		{"metrics", at.Metrics, metricsHandler(metrics)},
		{"health checks", at.Health, healthHandler(ready)},
		{"profiles", at.Profiling, profilingHandler()},
	} {
		if endpoint.address == "" || endpoint.address == "0" {
			continue
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", endpoint.address)
		if err != nil {
			stop()
			return nil, fmt.Errorf("cannot serve %s: %w", endpoint.name, err)
		}
		log := klog.FromContext(ctx).WithValues("endpoint", endpoint.name, "address", listener.Addr().String())
		log.Info("Serving")
		server := &http.Server{Handler: endpoint.handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
		servers = append(servers, server)
		wg.Go(func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				log.Error(err, "Stopped serving")
			}
		})
	}
	return stop, nil
}

func metricsHandler(metrics prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	// The manifests of the stock VPA recommender probe this, on its only port.
	mux.HandleFunc("GET /health-check", alive)
	return mux
}

func alive(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func healthHandler(ready func() bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", alive)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

func profilingHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/cmdline", pprof.Cmdline)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}
