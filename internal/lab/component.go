package lab

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// A Component is a program that the holdfast-lab binary turns into when given
// its name as the first argument.
type Component string

// The components.
const (
	Etcd              Component = "etcd"
	APIServer         Component = "kube-apiserver"
	ControllerManager Component = "kube-controller-manager"
	Scheduler         Component = "kube-scheduler"
	Holdfast          Component = "holdfast"

	HoldfastControllerManager Component = "holdfast-controller-manager"
)

// EtcdSocket is where [Etcd] serves, relative to its working directory: the
// absolute path could be longer than a socket's address may be.
const EtcdSocket = "etcd.sock"

// serverEnv inherits nothing, so that no server finds the user's kubeconfig or the
// cluster that the lab itself runs in. CPU is scarcer here than memory.
var serverEnv = []string{"GOGC=200"}

// StartComponent is like Start for a part of the lab's own binary, which on
// every system exits when this process dies.
func (l *Lab) StartComponent(name string, c Component, args ...string) (*Process, error) {
	return l.startComponent(name, l.dir, c, args)
}

func (l *Lab) startComponent(name, dir string, c Component, args []string) (*Process, error) {
	cmd := exec.CommandContext(l.ctx, l.binary, append([]string{string(c)}, args...)...)
	if l.Binaries != "" && (c == Holdfast || c == HoldfastControllerManager) {
		cmd = exec.CommandContext(l.ctx, filepath.Join(l.Binaries, string(c)), args...)
	}
	cmd.Dir = dir
	cmd.Env = serverEnv
	// The lifeline. Nothing is written to it, and cmd keeps it open until the
	// component has exited.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	return l.start(name, cmd)
}

// ExitWithLab is a component's side of the lifeline: it ends this process when
// the one that started it is gone. It does not return.
func ExitWithLab() {
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}
