// Command pod is the program of the lab's own pods on real nodes.
//
//	pod serve       answers HTTP with its name
//	pod call URL    sends requests, and counts those that fail
//	pod pause       holds a pod's namespaces open
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "serve":
		go listen(serve())
	case len(args) == 2 && args[0] == "call":
		go listen(call(args[1]))
	case len(args) == 1 && args[0] == "pause":
	default:
		log.Fatal("usage: pod serve | pod call URL | pod pause")
	}
	<-ctx.Done()
	stop()
}

func listen(handler http.Handler) { log.Fatal(http.ListenAndServe(":8080", handler)) }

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
	return mux
}
