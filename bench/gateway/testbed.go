package main

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
)

// A role is what a proxy stands for in the targets.
type role int

const (
	holdfast role = iota
	// manyRoutes is holdfast with many routes.
	manyRoutes
	traefik
	haproxy
	// splicing is HAProxy told to splice, which it does not by default.
	splicing
)

// A proxy under test serves HTTP on port 80 of its address, and passes TLS through on port 443.
type proxy struct {
	*lab.Process
	role    role
	name    string
	address netip.Addr
	objects *objects // nil for one that reads no cluster
}

// A testbed is the pods, and the proxies in front of them.
type testbed struct {
	options
	lab     *lab.Lab
	lastPod netip.Addr
	web     []netip.Addr
	bulk    netip.Addr
	proxies []*proxy
}

func startTestbed(ctx context.Context, l *lab.Lab, opts options) (*testbed, error) {
	ctx, cancel := context.WithTimeout(ctx, opts.patience)
	defer cancel()
	a := &testbed{options: opts, lab: l, lastPod: netns.Pods.Addr().Next()}
	for range 3 {
		pod, err := a.startWebPod()
		if err != nil {
			return nil, err
		}
		a.web = append(a.web, pod.address)
	}
	if err := a.startBulkPod(); err != nil {
		return nil, err
	}

	cluster, err := a.startCluster(ctx, "cluster")
	if err != nil {
		return nil, err
	}
	for _, entry := range []struct {
		role   role
		name   string
		wanted bool
		start  func(context.Context, *proxy, *lab.Cluster) error
	}{
		{holdfast, "holdfast", true, a.startHoldfast},
		{manyRoutes, fmt.Sprintf("holdfast, %d routes", opts.routes), opts.routes > 0, a.startManyRoutes},
		{traefik, "Traefik", opts.traefik != "", a.startTraefik},
		{haproxy, "HAProxy", opts.haproxy != "", a.startHAProxy},
		{splicing, "HAProxy, splicing", opts.haproxy != "", a.startHAProxy},
	} {
		if !entry.wanted {
			continue
		}
		log.Print("starting ", entry.name)
		address := netns.Pool.Addr().As4()
		address[3] = 10 + byte(entry.role)
		c := &proxy{role: entry.role, name: entry.name, address: netip.AddrFrom4(address)}
		if err := entry.start(ctx, c, cluster); err != nil {
			return nil, fmt.Errorf("start %s: %w", c.name, err)
		}
		if err := c.Await(ctx, c.name+" to serve", func(ctx context.Context) error { _, err := c.get(ctx, webHost); return err }); err != nil {
			return nil, err
		}
		a.proxies = append(a.proxies, c)
	}
	return a, nil
}

func (a *testbed) startCluster(ctx context.Context, name string) (*lab.Cluster, error) {
	cluster, err := a.lab.StartCluster(ctx, name, lab.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	// Traefik does not start without that of BackendTLSPolicy.
	return cluster, gatewayapi.InstallCRDs(ctx, cluster, gatewayapi.Resources...)
}

func (a *testbed) startHoldfast(ctx context.Context, c *proxy, cluster *lab.Cluster) (err error) {
	if c.objects, err = a.createObjects(ctx, cluster, "holdfast", "holdfast.dev/gateway"); err != nil {
		return err
	}
	return a.runHoldfast(ctx, c, cluster)
}

func (a *testbed) runHoldfast(ctx context.Context, c *proxy, cluster *lab.Cluster, args ...string) error {
	replica, err := gatewayapi.Start(ctx, cluster, a.holdfast, "holdfast-"+cluster.Name, append(args, "--bind-address="+c.address.String())...)
	if err != nil {
		return err
	}
	c.Process = replica.Process
	return nil
}

// startManyRoutes returns when every route has its status, so that no turn is charged for writing them.
func (a *testbed) startManyRoutes(ctx context.Context, c *proxy, _ *lab.Cluster) error {
	cluster, err := a.startCluster(ctx, "crowded")
	if err != nil {
		return err
	}
	if c.objects, err = a.createObjects(ctx, cluster, "holdfast", "holdfast.dev/gateway"); err != nil {
		return err
	}
	if err := c.objects.createRoutes(ctx, a.routes, a.web); err != nil {
		return err
	}
	log.Print("waiting for the routes' statuses")
	// At the default rate, that wait alone would be 100 s.
	if err := a.runHoldfast(ctx, c, cluster, "--kube-api-qps=1000"); err != nil {
		return err
	}
	return c.objects.awaitAccepted(ctx)
}

func (a *testbed) startTraefik(ctx context.Context, c *proxy, cluster *lab.Cluster) (err error) {
	if c.objects, err = a.createObjects(ctx, cluster, "traefik", "traefik.io/gateway-controller"); err != nil {
		return err
	}
	c.Process, err = a.lab.Start("traefik", "env", "-u", "KUBERNETES_SERVICE_HOST", "KUBECONFIG="+cluster.KubeconfigPath(), a.traefik,
		"--global.checknewversion=false",
		"--global.sendanonymoususage=false",
		"--entrypoints.web.address="+c.address.String()+":80",
		"--entrypoints.tls.address="+c.address.String()+":443",
		"--providers.kubernetesgateway.namespaces="+c.objects.namespace,
	)
	return err
}

const haproxyConfig = `
global
  maxconn 1000
defaults
  timeout connect 2s
  timeout client 1m
  timeout server 1m
listen web
  mode http
  bind %[1]s:80
  option forwardfor
  balance roundrobin
%[2]s
frontend tls
  mode tcp
  bind %[1]s:443
  tcp-request inspect-delay 5s
  tcp-request content accept if { req.ssl_hello_type 1 }
  use_backend bulk if { req.ssl_sni -i %[3]s }
backend bulk
  mode tcp
  %[4]s
  server bulk %[5]s:%[6]d
`

func (a *testbed) startHAProxy(_ context.Context, c *proxy, _ *lab.Cluster) error {
	var servers strings.Builder
	for i, address := range a.web {
		fmt.Fprintf(&servers, "  server web%d %s:%d\n", i, address, podPort)
	}
	name, option := "haproxy", ""
	if c.role == splicing {
		name, option = "haproxy-splicing", "option splice-response"
	}
	config, err := a.lab.WriteFile(name+".cfg", fmt.Appendf(nil, haproxyConfig, c.address, &servers, bulkHost, option, a.bulk, podPort))
	if err != nil {
		return err
	}
	c.Process, err = a.lab.Start(name, a.haproxy, "-db", "-f", config)
	return err
}

// withRole returns the running proxies that have one of the roles.
func (a *testbed) withRole(roles ...role) []*proxy {
	return slices.DeleteFunc(slices.Clone(a.proxies), func(c *proxy) bool { return !slices.Contains(roles, c.role) })
}

// inRounds gives each proxy a turn to warm up, which is not recorded, and then one in each round.
func inRounds[T any](rounds int, proxies []*proxy, turn func(*proxy) (T, error)) (map[role][]T, error) {
	results := map[role][]T{}
	order := slices.Clone(proxies)
	for round := range rounds + 1 {
		for _, c := range order {
			result, err := turn(c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			if round > 0 {
				results[c.role] = append(results[c.role], result)
			}
		}
		slices.Reverse(order)
	}
	return results, nil
}
