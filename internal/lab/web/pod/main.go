// Command pod is the program of the lab's own pods on real nodes.
//
//	pod serve       answers HTTP with its name
//	pod call URL    sends requests, and counts those that fail
//	pod pause       holds a pod's namespaces open
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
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
