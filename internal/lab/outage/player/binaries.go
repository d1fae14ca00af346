package player

import (
	"errors"

	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
)

// Binaries are stock programs to run in place of the lab's own. An empty path means the lab's.
type Binaries struct {
	APIServer, ControllerManager string
}

// InstalledBinaries returns those of .ci/install-programs, which are of an older Kubernetes.
func InstalledBinaries() (Binaries, error) {
	server, serverErr := programs.Find("kube-apiserver")
	manager, managerErr := programs.Find("kube-controller-manager")
	return Binaries{APIServer: server, ControllerManager: manager}, errors.Join(serverErr, managerErr)
}

// Version returns the API server's, such as 1.34.
func (c *Cluster) Version() string { return c.version }
