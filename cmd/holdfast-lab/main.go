// Command holdfast-lab runs real Kubernetes control planes with simulated or
// real nodes on one machine.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/holdfast-k8s/holdfast/internal/cli"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/command"
	"github.com/holdfast-k8s/holdfast/internal/lab/component"
)

func main() { os.Exit(run()) }

func run() int {
	// The lab starts this binary again as each of its components.
	if len(os.Args) > 1 {
		switch c := lab.Component(os.Args[1]); {
		case c == lab.Holdfast:
			go lab.ExitWithLab()
			os.Args = os.Args[1:]
			return cli.Main()
		case component.IsServer(c):
			go lab.ExitWithLab()
			return component.Run(c, os.Args[2:])
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if command.New().ExecuteContext(ctx) != nil {
		return 1
	}
	return 0
}
