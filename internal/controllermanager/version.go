package controllermanager

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	serveroptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager/compat"
)

// serverVersion waits for the API server's version. If the answer is not prompt,
// it serves /healthz meanwhile: where both share a pod, a failing probe here would
// keep the API server itself out of its Service.
func serverVersion(ctx context.Context, upstream *options.KubeControllerManagerOptions) (*version.Info, error) {
	config, err := clientcmd.BuildConfigFromFlags(upstream.Master, upstream.Generic.ClientConnection.Kubeconfig)
	if err != nil {
		return nil, err
	}
	if info, err := compat.ServerVersion(ctx, config, time.Second); err == nil {
		return info, nil
	}
	stop, err := serveHealth(upstream.SecureServing)
	if err != nil {
		return nil, fmt.Errorf("cannot serve /healthz: %w", err)
	}
	defer stop()
	return compat.AwaitServerVersion(ctx, config)
}

// serveHealth serves only /healthz on the secure port. The other pages need
// authentication, which depends on feature gates, and so on the version.
//
// The socket stays open in serving after stop. A probe that comes before the full
// server has started therefore waits for it, and is not refused.
func serveHealth(serving *serveroptions.SecureServingOptions) (stop func(), err error) {
	if err := serving.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)}); err != nil {
		return nil, err
	}
	var info *server.SecureServingInfo
	if err := serving.ApplyTo(&info); err != nil {
		return nil, err
	}
	if info == nil { // --secure-port=0
		return func() {}, nil
	}
	if info.Listener, err = duplicate(info.Listener); err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	healthz.InstallHandler(mux)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "waiting for the API server", http.StatusServiceUnavailable)
	})
	stopping := make(chan struct{})
	drained, closed, err := info.Serve(mux, time.Second, stopping)
	if err != nil {
		return nil, err
	}
	return func() {
		close(stopping)
		<-drained
		<-closed
	}, nil
}

// duplicate returns a second listener on a socket, which can be closed alone.
func duplicate(listener net.Listener) (net.Listener, error) {
	tcp, ok := listener.(*net.TCPListener)
	if !ok {
		return nil, fmt.Errorf("%s is not a TCP socket", listener.Addr())
	}
	file, err := tcp.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}
