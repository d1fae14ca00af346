// Command holdfast-sentinel-agent is the sentinel's agent. It runs on every node, and is a
// binary of its own because the holdfast binary would take twice the memory there.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/agent"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	cfg := agent.Config{Dial: witness.Direct, DialAPI: witness.Direct}
	flags := flag.NewFlagSet("holdfast-sentinel-agent", flag.ExitOnError)
	flags.StringVar(&cfg.Namespace, "namespace", "", "the sentinel's namespace (required)")
	flags.StringVar(&cfg.Node, "node-name", "", "the node that it runs on (required)")
	address := flags.String("listen-addr", fmt.Sprint(":", wire.AgentPort), "address on which other agents and the writers probe it")
	tokenFile := flags.String("token-file", "/var/run/secrets/holdfast/token", "the pod's token for the audience "+wire.Audience)
	flags.Usage = func() {
		fmt.Println("The sentinel's agent, which the chart runs on every node. Its flags:")
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
	}
	_ = flags.Parse(os.Args[1:]) // It exits on an error.
	if cfg.Namespace == "" || cfg.Node == "" || flags.NArg() > 0 {
		return errors.New("it needs --namespace and --node-name, and takes no arguments")
	}

	cfg.Token = func() (string, error) {
		token, err := os.ReadFile(*tokenFile)
		return strings.TrimSpace(string(token)), err
	}
	if _, err := cfg.Token(); err != nil {
		return fmt.Errorf("--token-file: %w", err)
	}
	if cfg.Cluster, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig(); err != nil {
		return fmt.Errorf("no cluster to connect to: run in a pod, or set $KUBECONFIG: %w", err)
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	if cfg.Listener, err = (&net.ListenConfig{KeepAlive: -1}).Listen(ctx, "tcp", *address); err != nil {
		return fmt.Errorf("--listen-addr: %w", err)
	}
	// It has next to no work, and each further thread would be woken to look for some.
	runtime.GOMAXPROCS(1)
	klog.InfoS("Starting the sentinel's agent", "node", cfg.Node, "apiServer", cfg.Cluster.Host)
	return agent.Run(ctx, cfg)
}
