package demo

import (
	"context"
	_ "embed" // for the manifest
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/gateway"
	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// standInHost takes the place of loopback in EndpointSlices, which refuse that.
const standInHost = "192.0.2.1"

//go:embed balancer.yaml
var balancerManifest string

// A balancer is a Service of type LoadBalancer in front of API servers.
//
// Its gateway runs in this process, because only there can it be given a dialer
// that leads to loopback. That spares the demo a network namespace.
type balancer struct {
	cluster *lab.Cluster
	addr    netip.AddrPort
	// dialled has each API server that the gateway has connected to.
	dialled sync.Map
}

// startBalancer starts a gateway that reads from an API server, and balances to it.
func startBalancer(ctx context.Context, cluster *lab.Cluster, apiServer string) (*balancer, error) {
	l := cluster.Lab()
	addr, err := l.FreeAddr()
	if err != nil {
		return nil, err
	}
	log, err := l.Logger("gateway")
	if err != nil {
		return nil, err
	}
	b := &balancer{cluster: cluster, addr: addr}
	g, err := gateway.New(gateway.Options{
		Runtime:    daemon.Runtime{Cluster: cluster.Admin.Via(apiServer).Config(), Elector: election.Unopposed(types.NamespacedName{})},
		Addressing: graph.Addressing{Bind: addr.Addr(), Advertise: []netip.Addr{addr.Addr()}},
		Proxy:      proxy.Options{Dial: b.dial, Logger: log, Limits: proxy.Limits{DrainTimeout: readInterval}},
	})
	if err != nil {
		return nil, err
	}
	err = l.Go(func(ctx context.Context) {
		if err := g.Run(klog.NewContext(ctx, log)); err != nil {
			log.Error(err, "The gateway has stopped")
		}
	})
	if err != nil {
		return nil, err
	}
	if err := cluster.EnsureNamespace(ctx, metav1.NamespaceDefault); err != nil {
		return nil, err
	}
	return b, b.add(ctx, apiServer)
}

// add lists an API server as an endpoint, and returns once the gateway uses it.
func (b *balancer) add(ctx context.Context, apiServer string) error {
	_, port, err := net.SplitHostPort(apiServer)
	if err != nil {
		return err
	}
	if err := b.cluster.Apply(ctx, fmt.Appendf(nil, balancerManifest, b.addr.Port(), port, standInHost)); err != nil {
		return err
	}
	return lab.Await(ctx, "the gateway to use "+apiServer, func(ctx context.Context) error {
		if _, used := b.dialled.Load(apiServer); used {
			return nil
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", b.addr.String())
		if err != nil {
			return err
		}
		conn.Close()
		return errors.New("no connection has gone there")
	})
}

func (b *balancer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	apiServer := net.JoinHostPort(b.addr.Addr().String(), port)
	b.dialled.Store(apiServer, true)
	return new(net.Dialer).DialContext(ctx, network, apiServer)
}

func (b *balancer) credentials() lab.Credentials { return b.cluster.Admin.Via(b.addr.String()) }
