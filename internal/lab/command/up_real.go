package command

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/control"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
	"github.com/holdfast-k8s/holdfast/internal/lab/relay"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const (
	defaultRealNodes = 4
	maxRealNodes     = 100
	// realStartTime is for a start that would otherwise wait for ever.
	realStartTime = 10 * time.Minute
)

// runReal opens a loopback port before it leaves this network namespace. A socket stays in
// the namespace that it was made in, so that port is how kubectl reaches the cluster.
func (o *upOptions) runReal(cmd *cobra.Command) error {
	var socket *os.File
	if netns.Inside() {
		socket = os.NewFile(3, "the API server's port")
	} else {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return err
		}
		defer listener.Close()
		if socket, err = listener.File(); err != nil {
			return err
		}
	}
	return inNamespace(cmd, true, []*os.File{socket}, func() error {
		listener, err := net.FileListener(socket)
		socket.Close() // Every node would inherit it.
		if err != nil {
			return err
		}
		return o.run(cmd.Context(), cmd.OutOrStdout(), func(ctx context.Context, l *lab.Lab, out io.Writer) (control.Clusters, error) {
			return o.startReal(ctx, l, listener.(*net.TCPListener), out)
		})
	})
}

func (o *upOptions) startReal(ctx context.Context, l *lab.Lab, outside *net.TCPListener, out io.Writer) (control.Clusters, error) {
	fmt.Fprint(out, "Building a release and the nodes' images. The first time takes several minutes.\n\n")
	chart, err := realnodes.BuildRelease(ctx, l)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, realStartTime)
	defer cancel()
	cluster, err := realnodes.StartKubeadm(ctx, l, "lab", o.controllerManager(), o.nodeOptions())
	if err != nil {
		return nil, err
	}
	if _, err := web.Deploy(ctx, cluster.Cluster, cluster.Nodes, o.nodes); err != nil {
		return nil, err
	}
	// The chart's gateway needs them.
	if err := gatewayapi.InstallCRDs(ctx, cluster.Cluster, gatewayapi.Resources...); err != nil {
		return nil, err
	}
	helm, err := programs.Find("helm")
	if err != nil {
		return nil, err
	}
	if err := l.Go(func(ctx context.Context) { relay.Serve(ctx, outside, cluster.Addr()) }); err != nil {
		return nil, err
	}
	kubeconfig, err := l.WriteFile("kubeconfig", cluster.Admin.Via(outside.Addr().String()).Kubeconfig())
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(out, "Use the cluster, which has a Service named %s:\n\n  export KUBECONFIG=%s\n  export PATH=\"$PATH\":%s\n  kubectl get nodes,pods --output wide\n\n"+
		"Install a part of holdfast. Its image is on every node:\n\n"+
		"  helm install holdfast %s \\\n    --set image.repository=%s --set gateway.enabled=true\n\n",
		web.Name, shellQuote(kubeconfig), shellQuote(filepath.Dir(helm)), shellQuote(chart), realnodes.ReleaseRepository)
	return control.Clusters{cluster.Name: {Client: cluster.Client, Nodes: cluster.Nodes}}, nil
}
