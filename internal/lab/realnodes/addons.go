package realnodes

import (
	"context"
	_ "embed" // for the manifest
	"errors"
	"fmt"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
)

//go:embed addons.yaml
var addons string

// startAddons returns when kube-proxy serves on each node, and CoreDNS is ready.
func (n *Nodes) startAddons(ctx context.Context) error {
	proxyImage, proxyErr := StockImage(ctx, "kube-proxy")
	dnsImage, dnsErr := StockImage(ctx, "coredns")
	if err := errors.Join(proxyErr, dnsErr); err != nil {
		return err
	}
	// Until then CoreDNS's replicas would both go to the first node.
	if err := n.cluster.AwaitSchedulable(ctx, n.names...); err != nil {
		return err
	}
	err := n.cluster.Apply(ctx, render(addons, struct {
		ProxyImage, DNSImage string
		ProxyServer          netip.AddrPort
		PodRange             netip.Prefix
		DNS                  netip.Addr
	}{proxyImage, dnsImage, n.servers[KubeProxies], machine.PodRange, dnsAddr}))
	if err != nil {
		return err
	}
	apps := n.cluster.Client.AppsV1()
	return lab.Await(ctx, "kube-proxy and CoreDNS", func(ctx context.Context) error {
		proxy, proxyErr := apps.DaemonSets(metav1.NamespaceSystem).Get(ctx, "kube-proxy", metav1.GetOptions{})
		dns, dnsErr := apps.Deployments(metav1.NamespaceSystem).Get(ctx, "coredns", metav1.GetOptions{})
		switch {
		case proxyErr != nil || dnsErr != nil:
			return errors.Join(proxyErr, dnsErr)
		case proxy.Status.NumberReady < max(int32(len(n.names)), proxy.Status.DesiredNumberScheduled):
			return fmt.Errorf("only %d of kube-proxy's pods are ready", proxy.Status.NumberReady)
		case dns.Status.ReadyReplicas < *dns.Spec.Replicas:
			return fmt.Errorf("only %d of CoreDNS's pods are ready", dns.Status.ReadyReplicas)
		}
		return nil
	})
}
