package main

import (
	"errors"
	"flag"
	"fmt"
	"time"
)

// options are the command line.
type options struct {
	binaries map[program]string // empty means that it is to be built

	nodes, pods          int
	releases, releaseKiB int
	rounds               int
	qps                  int
	settle, window       time.Duration
	patience             time.Duration
}

func parseOptions(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("manager", flag.ContinueOnError)
	stockPath := flags.String("stock", "", "`path` of a kube-controller-manager (default: built from the module's Kubernetes)")
	holdfastPath := flags.String("holdfast", "", "`path` of a holdfast-controller-manager (default: built from the module); the stock one's shows the noise")
	flags.IntVar(&o.nodes, "nodes", 1000, "nodes")
	flags.IntVar(&o.pods, "pods", 5000, fmt.Sprintf("pods, in Deployments of %d", podsPerDeployment))
	flags.IntVar(&o.releases, "helm-releases", 0, fmt.Sprintf("Secrets of Helm releases; from %d, memory has a target of half the stock one's", manyReleases))
	flags.IntVar(&o.releaseKiB, "helm-release-kib", 64, "size of each")
	flags.IntVar(&o.rounds, "rounds", 2, "rounds; with an even number, each program has each cluster equally often")
	// At Kubernetes' default of 20, the ReplicaSet controller needs 500 s to create
	// and delete 5,000 pods, and any program would finish at the same moment.
	flags.IntVar(&o.qps, "kube-api-qps", 2000, "rate limit of each controller and of the scheduler; the default is out of reach, so that work sets the rollout's time")
	flags.DurationVar(&o.settle, "settle", 15*time.Second, "how long a program runs before its window at rest")
	flags.DurationVar(&o.window, "window", time.Minute, "how long a window at rest lasts; discovery recurs every 30s")
	flags.DurationVar(&o.patience, "patience", 30*time.Minute, "how long a start or a rollout may take")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.binaries = map[program]string{stock: *stockPath, holdfast: *holdfastPath}

	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0))
	case min(o.nodes, o.pods, o.rounds, o.qps) <= 0:
		return o, errors.New("--nodes, --pods, --rounds and --kube-api-qps must be positive")
	case min(o.releases, o.releaseKiB) < 0:
		return o, errors.New("--helm-releases and --helm-release-kib must not be negative")
	case min(o.settle, o.window, o.patience) <= 0:
		return o, errors.New("--settle, --window and --patience must be positive")
	}
	return o, nil
}

func (o options) rateLimitArgs() []string {
	return []string{fmt.Sprint("--kube-api-qps=", o.qps), fmt.Sprint("--kube-api-burst=", o.qps)}
}
