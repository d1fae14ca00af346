package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

// A role is what a proxy stands for in the rows.
type role string

const (
	holdfast           role = "holdfast"
	holdfastManyRoutes role = "holdfast with many routes"
	traefik            role = "Traefik"
	haproxy            role = "HAProxy"
	haproxyManyRoutes  role = "HAProxy with many routes"
	// splicing is HAProxy told to splice, which it does not by default.
	splicing role = "HAProxy splicing"
)

// The ports of a proxy.
const (
	httpPort  = 80
	sniPort   = 443
	httpsPort = 8443
	tcpPort   = 9000
	pprofPort = 6060
)

// A proxy under test has an address of its own.
type proxy struct {
	*lab.Process
	role    role
	address netip.Addr
	// launch sets Process.
	launch  func(context.Context) error
	config  configurer
	objects *objects // nil for one that reads no cluster
	// newRoutes and moves count the calls of config.
	newRoutes, moves int
}

// start returns when the proxy serves.
func (c *proxy) start(ctx context.Context) error {
	if err := c.launch(ctx); err != nil {
		return err
	}
	return c.Await(ctx, string(c.role)+" to serve", func(ctx context.Context) error { _, err := c.probe(ctx, webHost); return err })
}

var probeClient = &http.Client{Transport: &http.Transport{}}

// probe returns the headers of a pod's reply, or an error for any other answer.
func (c *proxy) probe(ctx context.Context, host string) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.address.String()+smallPath, nil)
	if err != nil {
		return nil, err
	}
	request.Host = host
	response, err := probeClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return response.Header, smallGet.check(response, make([]byte, len(small)))
}

// A testbed is the pods, and the proxies in front of them.
type testbed struct {
	options
	lab         *lab.Lab
	certificate pki.Pair
	lastPod     netip.Addr
	web         []*webPod
	// services has the pods of each Service.
	services map[string][]netip.Addr
	clusters map[string]*lab.Cluster
	proxies  map[role]*proxy
	// capacity is the requests a second that holdfast can take, or zero until a row needs it.
	capacity float64
}

func startTestbed(l *lab.Lab, opts options) (*testbed, error) {
	a := &testbed{
		options: opts, lab: l, lastPod: netns.Pods.Addr().Next(),
		services: map[string][]netip.Addr{}, clusters: map[string]*lab.Cluster{}, proxies: map[role]*proxy{},
	}
	for range 3 {
		web, err := a.startWebPod()
		if err != nil {
			return nil, err
		}
		grpc, err := a.startGRPCPod()
		if err != nil {
			return nil, err
		}
		a.web = append(a.web, web)
		a.services["web"], a.services["grpc"] = append(a.services["web"], web.address), append(a.services["grpc"], grpc)
	}
	bulk, err := a.startPod(a.serveBulk, func() {})
	if err != nil {
		return nil, err
	}
	a.services["bulk"] = []netip.Addr{bulk}
	authority, err := pki.NewAuthority("bench")
	if err != nil {
		return nil, err
	}
	a.certificate, err = authority.Server()
	return a, err
}

// proxy starts a proxy when a row first needs it. It returns nil for a peer whose program is lacking.
func (a *testbed) proxy(ctx context.Context, r role) (*proxy, error) {
	program, setUp := a.haproxy, a.setUpHAProxy
	switch r {
	case holdfast, holdfastManyRoutes:
		program, setUp = a.holdfast, a.setUpHoldfast
	case traefik:
		program, setUp = a.traefik, a.setUpTraefik
	default:
	}
	if program == "" || a.proxies[r] != nil {
		return a.proxies[r], nil
	}

	log.Print("starting ", r)
	ctx, cancel := context.WithTimeout(ctx, a.patience)
	defer cancel()
	address := netns.Pool.Addr().As4()
	address[3] = 10 + byte(len(a.proxies))
	c := &proxy{role: r, address: netip.AddrFrom4(address)}
	a.proxies[r] = c
	if err := setUp(ctx, c); err != nil {
		return nil, fmt.Errorf("set up %s: %w", r, err)
	}
	if err := c.start(ctx); err != nil {
		return nil, err
	}
	if r == holdfastManyRoutes {
		// No turn is to be charged for writing them.
		log.Print("waiting for the routes' statuses")
		return c, c.objects.awaitAccepted(ctx, a.routes)
	}
	return c, nil
}

func (a *testbed) cluster(ctx context.Context, name string) (*lab.Cluster, error) {
	if cluster := a.clusters[name]; cluster != nil {
		return cluster, nil
	}
	cluster, err := a.lab.StartCluster(ctx, name, lab.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	a.clusters[name] = cluster
	// Traefik does not start without that of BackendTLSPolicy.
	return cluster, gatewayapi.InstallCRDs(ctx, cluster, gatewayapi.Resources...)
}

func (a *testbed) setUpHoldfast(ctx context.Context, c *proxy) error {
	name, args := "cluster", []string{"--bind-address=" + c.address.String()}
	if a.profiles != "" {
		args = append(args, "--pprof-bind-addr="+netip.AddrPortFrom(c.address, pprofPort).String())
	}
	if c.role == holdfastManyRoutes {
		// At the default rate, the statuses alone would take 100 s.
		name, args = "crowded", append(args, "--kube-api-qps=1000")
	}
	if err := a.createObjects(ctx, c, name, "holdfast", "holdfast.dev/gateway"); err != nil {
		return err
	}
	c.launch = func(ctx context.Context) error {
		replica, err := gatewayapi.Start(ctx, c.objects.cluster, a.holdfast, "holdfast-"+name, append(args, strings.Fields(a.holdfastArgs)...)...)
		if err == nil {
			c.Process = replica.Process
		}
		return err
	}
	if c.role == holdfastManyRoutes {
		return c.objects.createCrowd(ctx, a.crowd())
	}
	return c.objects.createOtherProtocols(ctx, a.certificate)
}

func (a *testbed) setUpTraefik(ctx context.Context, c *proxy) error {
	c.launch = func(context.Context) (err error) {
		c.Process, err = a.lab.Start("traefik", "env", "-u", "KUBERNETES_SERVICE_HOST", "KUBECONFIG="+c.objects.cluster.KubeconfigPath(), a.traefik,
			"--global.checknewversion=false",
			"--global.sendanonymoususage=false",
			"--entrypoints.web.address="+netip.AddrPortFrom(c.address, httpPort).String(),
			"--entrypoints.tls.address="+netip.AddrPortFrom(c.address, sniPort).String(),
			"--providers.kubernetesgateway.namespaces="+c.objects.namespace,
		)
		return err
	}
	return a.createObjects(ctx, c, "cluster", "traefik", "traefik.io/gateway-controller")
}
