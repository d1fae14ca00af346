// Command holdfast-lab runs real Kubernetes control planes with simulated
// kubelets on one machine.
package main

import (
	"os"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/component"
)

func main() {
	if len(os.Args) > 1 && component.IsServer(lab.Component(os.Args[1])) {
		go lab.ExitWithLab()
		os.Exit(component.Run(lab.Component(os.Args[1]), os.Args[2:]))
	}
}
