// Command holdfast-controller-manager takes the place of kube-controller-manager,
// and does not melt down.
package main

import (
	"os"

	"k8s.io/component-base/cli"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager"
)

func main() { os.Exit(cli.Run(controllermanager.NewCommand(os.Args[1:]))) }
