package realnodes

import (
	"context"
	_ "embed" // for the config
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
)

// ControlPlaneNode is the name of the node that kubeadm sets up.
const ControlPlaneNode = "control-plane"

const (
	kubeadmConfigFile = "/etc/kubernetes/kubeadm.yaml"
	apiServerManifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	// stoppedManifest is where no kubelet looks.
	stoppedManifest   = "/etc/kubernetes/kube-apiserver.yaml"
	apiServerStopTime = time.Minute
)

//go:embed kubeadm.yaml
var kubeadmConfig string

// A Kubeadm is a cluster whose API server, controller manager and scheduler are Kubernetes'
// stock ones, as static pods on a node. Only its etcd is a process of the lab.
type Kubeadm struct {
	*lab.Cluster
	// Nodes are the workers. The control-plane node has no faults.
	Nodes *Nodes

	controlPlane *machine.Machine
	server       *lab.ExternalAPIServer
	managerFlags []string
	initialized  bool
}

// StartKubeadm returns when the cluster's nodes are Ready, and Services and cluster DNS
// work. Every node has the image of [BuildRelease].
//
// Of the manager's options, the flags count, and a Component that is holdfast's has
// PatchControllerManager called.
func StartKubeadm(ctx context.Context, l *lab.Lab, name string, manager lab.ControllerManagerOptions, nodes lab.NodeOptions) (*Kubeadm, error) {
	disk, err := releaseDisk(ctx, l)
	if err != nil {
		return nil, err
	}
	k := &Kubeadm{managerFlags: manager.Flags()}
	if k.controlPlane, err = machine.New(ctx, l, ControlPlaneNode, name+"-"+ControlPlaneNode, disk); err != nil {
		return nil, err
	}
	k.server = &lab.ExternalAPIServer{
		Addr: netip.AddrPortFrom(k.controlPlane.Addr, 6443),
		Lab:  k.controlPlane.Gateway,
		Stop: k.stopAPIServer,
	}
	k.server.Start = func(ctx context.Context, cluster *lab.Cluster) error {
		if k.initialized {
			return k.controlPlane.Rename(stoppedManifest, apiServerManifest)
		}
		k.initialized = true
		return k.initControlPlane(ctx, cluster, nodes)
	}
	if k.Cluster, err = l.StartCluster(ctx, name, lab.ClusterOptions{External: k.server}); err != nil {
		return nil, err
	}
	if err := k.runPhases(ctx, kubeadmConfigFile, "upload-config kubeadm", "mark-control-plane"); err != nil {
		return nil, err
	}

	if k.Nodes, err = newNodes(ctx, k.server.Addr); err != nil {
		return nil, err
	}
	k.Nodes.controlPlane = k.controlPlane
	if err := k.Nodes.start(ctx, k.Cluster, disk, nodes); err != nil {
		return nil, err
	}
	if manager.Component == lab.HoldfastControllerManager {
		err = k.PatchControllerManager(ctx)
	}
	return k, err
}

func (k *Kubeadm) initControlPlane(ctx context.Context, cluster *lab.Cluster, nodes lab.NodeOptions) error {
	// kubeadm keeps an authority that it finds.
	if err := errors.Join(k.writeConfig(ctx), k.controlPlane.WriteFile("/etc/kubernetes/pki/ca.key", cluster.Authority().Key)); err != nil {
		return err
	}
	if err := boot(k.controlPlane, cluster, k.server.Addr, "", nodes.LeaseDurationSeconds); err != nil {
		return err
	}
	return k.runPhases(ctx, kubeadmConfigFile, "certs all", "kubeconfig all", "control-plane all")
}

func (k *Kubeadm) writeConfig(ctx context.Context) error {
	type flag struct{ Name, Value string }
	var flags []flag
	for _, text := range k.managerFlags {
		name, value, ok := strings.Cut(strings.TrimLeft(text, "-"), "=")
		if !ok {
			value = "true"
		}
		flags = append(flags, flag{name, value})
	}
	version, err := kubernetesVersion(ctx)
	if err != nil {
		return err
	}
	return k.controlPlane.WriteFile(kubeadmConfigFile, render(kubeadmConfig, struct {
		Version, Repository, Etcd string
		Server                    netip.AddrPort
		Services                  netip.Prefix
		ManagerFlags              []flag
	}{version, repository, k.server.EtcdURL(), k.server.Addr, lab.ServiceRange(), flags}))
}

// runPhases runs phases of `kubeadm init`.
func (k *Kubeadm) runPhases(ctx context.Context, configFile string, phases ...string) error {
	for _, phase := range phases {
		if _, err := k.controlPlane.Run(ctx, nil, "kubeadm", strings.Fields("init phase "+phase+" --config "+configFile)...); err != nil {
			return err
		}
	}
	return nil
}

// stopAPIServer kills the container too, which would otherwise drain for half a minute.
func (k *Kubeadm) stopAPIServer() {
	ctx, cancel := context.WithTimeout(context.Background(), apiServerStopTime)
	defer cancel()
	// A test that relies on the stop notices if it has failed.
	_ = k.controlPlane.Rename(apiServerManifest, stoppedManifest)
	_ = lab.Await(ctx, "the API server to stop", func(ctx context.Context) error {
		_ = killContainer(ctx, k.controlPlane, metav1.NamespaceSystem, "kube-apiserver-"+ControlPlaneNode, "kube-apiserver")
		if conn, err := machine.DialContext(ctx, "tcp", k.Addr()); err == nil {
			conn.Close()
			return fmt.Errorf("%s still listens", k.Addr())
		}
		return nil
	})
}
