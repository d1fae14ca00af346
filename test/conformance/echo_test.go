package conformance

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
)

// The ports of the suite's echo image.
const (
	plainPort = 3000
	h2cPort   = 3001
	tlsPort   = 8443
)

// echoPrograms stand in for the suite's backends. Their own program listens on all
// addresses and keeps its identity in globals, so one process cannot be many of them.
func echoPrograms(client kubernetes.Interface, logs *podLogs) map[string]fleet.Program {
	programs := map[string]fleet.Program{}
	for _, tag := range []string{"v1.5.1", "v1.6.0-dev.2", "v1.6.0-dev.3"} {
		programs["registry.k8s.io/gateway-api/echo-basic:"+tag] = func(ctx context.Context, c fleet.Container) error {
			return echo{c.Pod, logs}.run(ctx, c, client)
		}
	}
	return programs
}

// A server serves a listener until ctx ends.
type server func(context.Context, net.Listener) error

// An echo is one pod. It tells each client who it is, and what it received.
type echo struct {
	pod  *corev1.Pod
	logs *podLogs
}

func (e echo) run(ctx context.Context, c fleet.Container, client kubernetes.Interface) error {
	tlsConfig, err := e.tlsConfig(ctx, client)
	if err != nil {
		return err
	}
	servers := map[uint16]server{plainPort: e.serveHTTP, h2cPort: e.serveH2C}
	switch {
	case e.hasEnv("GRPC_ECHO_SERVER"):
		servers = map[uint16]server{plainPort: e.serveGRPC}
	case e.hasEnv("TCP_ECHO_SERVER"):
		servers = map[uint16]server{plainPort: e.serveTCP}
	}
	if plain := servers[plainPort]; tlsConfig != nil {
		servers[tlsPort] = func(ctx context.Context, l net.Listener) error { return plain(ctx, tls.NewListener(l, tlsConfig)) }
	}

	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	for port, serve := range servers {
		listener, err := c.Listen(port)
		if err != nil {
			stop()
			return errors.Join(err, group.Wait())
		}
		group.Go(func() error { return serve(ctx, listener) })
	}
	c.Ready()
	select {
	case <-c.Stop:
	case <-ctx.Done():
	}
	stop()
	return group.Wait()
}

func (e echo) hasEnv(name string) bool {
	return slices.ContainsFunc(e.pod.Spec.Containers[0].Env, func(v corev1.EnvVar) bool { return v.Name == name })
}

// tlsConfig returns nil for a pod that mounts no Secret.
func (e echo) tlsConfig(ctx context.Context, client kubernetes.Interface) (*tls.Config, error) {
	i := slices.IndexFunc(e.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Secret != nil })
	if i < 0 {
		return nil, nil
	}
	secret, err := client.CoreV1().Secrets(e.pod.Namespace).Get(ctx, e.pod.Spec.Volumes[i].Secret.SecretName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, err
}
