package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

const dialTimeout = 2 * time.Second

// serve has a readiness probe, which PUT /unready makes fail until DELETE /unready.
func serve() http.Handler {
	var unready atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, os.Getenv("HOSTNAME")) })
	mux.HandleFunc("/unready", func(_ http.ResponseWriter, r *http.Request) { unready.Store(r.Method == http.MethodPut) })
	mux.HandleFunc("/ready", func(w http.ResponseWriter, _ *http.Request) {
		if unready.Load() {
			http.Error(w, "told to fail", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("/dial/{address}", dial)
	return mux
}

// dial tells how a connection from this pod fares: answered, refused or silent.
func dial(w http.ResponseWriter, r *http.Request) {
	switch conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(r.Context(), "tcp", r.PathValue("address")); {
	case err == nil:
		conn.Close()
		fmt.Fprint(w, "answered")
	case errors.Is(err, syscall.ECONNREFUSED):
		fmt.Fprint(w, "refused")
	case os.IsTimeout(err):
		fmt.Fprint(w, "silent")
	default:
		fmt.Fprint(w, err)
	}
}
