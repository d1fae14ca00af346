package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// haproxyConfig does the work that holdfast does for the objects, with as many threads as Go runs.
const haproxyConfig = `
global
  nbthread {threads}
  maxconn {maxconn}
  maxpipes 100
  stats socket {socket} level admin
  ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256
defaults
  mode http
  balance roundrobin
  http-reuse always
  timeout connect 2s
  timeout client 2m
  timeout server 2m
  {splice}
frontend http
  bind {http}
  bind {https} ssl crt {certificate} alpn h2,http/1.1
  option forwardfor
  use_backend %[base,map_beg({routes})]
frontend sni
  mode tcp
  bind {sni}
  tcp-request inspect-delay 5s
  tcp-request content accept if { req.ssl_hello_type 1 }
  use_backend bulk if { req.ssl_sni -i {bulkHost} }
frontend tcp
  mode tcp
  bind {tcp}
  default_backend bulk
`

// haproxyBackendLines are what some backends have besides their servers.
var haproxyBackendLines = map[string]string{
	"bulk": "  mode tcp\n",
	"grpc": "  default-server proto h2\n",
	// HAProxy 2.6 would go on using its connections to a server's old address.
	movingService: "  option http-server-close\n  http-reuse never\n",
	"filters": `  http-request set-header Set yes
  http-request add-header Added yes
  http-request del-header Removed
  http-request set-path /new%[path,bytes(4)]
  http-response set-header Filtered yes
`,
}

func (a *testbed) setUpHAProxy(_ context.Context, c *proxy) error {
	backends := maps.Clone(a.services)
	backends["filters"] = backends["web"]
	routes := fmt.Appendf(nil, "%s/ web\n%s/ grpc\n%s/old filters\n", webHost, grpcHost, filtersHost)
	if c.role == haproxyManyRoutes {
		for _, r := range a.crowd() {
			routes = fmt.Appendf(routes, "%s%s %s\n", r.host, r.prefix, r.service)
			backends[r.service] = r.pods
		}
	}
	name := "haproxy-" + c.address.String()
	routesPath, err := a.lab.WriteFile(name+".map", routes)
	if err != nil {
		return err
	}
	certificate, err := a.lab.WriteFile(name+".pem", slices.Concat(a.certificate.Cert, a.certificate.Key))
	if err != nil {
		return err
	}
	api := runtimeAPI{socket: filepath.Join(a.lab.Dir(), name+".sock"), routes: routesPath}

	splice := ""
	if c.role == splicing {
		splice = "option splice-request\n  option splice-response"
	}
	bind := func(port uint16) string { return netip.AddrPortFrom(c.address, port).String() }
	config := []byte(strings.NewReplacer(
		"{threads}", fmt.Sprint(runtime.GOMAXPROCS(0)), "{maxconn}", fmt.Sprint(idleConnections+200), "{splice}", splice,
		"{socket}", api.socket, "{routes}", routesPath, "{certificate}", certificate, "{bulkHost}", bulkHost,
		"{http}", bind(httpPort), "{https}", bind(httpsPort), "{sni}", bind(sniPort), "{tcp}", bind(tcpPort),
	).Replace(haproxyConfig))
	for backend, pods := range backends {
		config = fmt.Appendf(config, "backend %s\n%s", backend, haproxyBackendLines[backend])
		for i, pod := range pods {
			config = fmt.Appendf(config, "  server pod%d %s:%d\n", i, pod, podPort)
		}
	}
	configPath, err := a.lab.WriteFile(name+".cfg", config)
	c.config = api
	c.launch = func(context.Context) (err error) {
		c.Process, err = a.lab.Start(name, a.haproxy, "-db", "-f", configPath)
		return err
	}
	return err
}

// runtimeAPI changes a running HAProxy as its ingress controllers do. The figures lack such a controller's part, and
// the API server's.
type runtimeAPI struct{ socket, routes string }

func (r runtimeAPI) addRoute(ctx context.Context, _, host string) error {
	return r.send(ctx, fmt.Sprintf("add map %s %s/ web", r.routes, host), "")
}

func (r runtimeAPI) moveEndpoint(ctx context.Context, to netip.Addr) error {
	return r.send(ctx, fmt.Sprintf("set server %s/pod0 addr %s", movingService, to), "IP changed")
}

// send expects a reply whose first words are want.
func (r runtimeAPI) send(ctx context.Context, command, want string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", r.socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := fmt.Fprintln(conn, command); err != nil {
		return err
	}
	reply, err := io.ReadAll(conn)
	if words, _, _ := bytes.Cut(bytes.TrimSpace(reply), []byte(" from ")); err == nil && string(words) != want {
		return fmt.Errorf("%s: %s", command, reply)
	}
	return err
}
