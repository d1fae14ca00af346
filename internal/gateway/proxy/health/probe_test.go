package health

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func listen(t *testing.T) (net.Listener, uint16) {
	listener := kubetest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener, portOf(listener)
}

func portOf(listener net.Listener) uint16 { return uint16(listener.Addr().(*net.TCPAddr).Port) }

func serveGRPC(t *testing.T, statuses map[string]grpc_health_v1.HealthCheckResponse_ServingStatus) uint16 {
	listener, port := listen(t)
	server := grpc.NewServer()
	if statuses != nil {
		service := grpchealth.NewServer()
		for name, status := range statuses {
			service.SetServingStatus(name, status)
		}
		grpc_health_v1.RegisterHealthServer(server, service)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return port
}

func serveHTTP(t *testing.T, status func() int) uint16 {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(status())
		fmt.Fprint(w, "hello ", r.Host)
	}))
	t.Cleanup(server.Close)
	return portOf(server.Listener)
}

// serveEcho answers the first line with that line.
func serveEcho(t *testing.T) uint16 {
	listener, port := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			line, _ := bufio.NewReader(conn).ReadString('\n')
			_, _ = io.WriteString(conn, line)
			conn.Close()
		}
	}()
	return port
}

func waysTo(port uint16, check table.HealthCheck) []probe {
	check.Timeout = time.Minute
	return Checker{Check: check, Endpoint: netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port), Dial: new(net.Dialer).DialContext}.ways()
}

func TestChecks(t *testing.T) {
	const serving, notServing = grpc_health_v1.HealthCheckResponse_SERVING, grpc_health_v1.HealthCheckResponse_NOT_SERVING
	type statuses = map[string]grpc_health_v1.HealthCheckResponse_ServingStatus
	answering := func(status int) uint16 { return serveHTTP(t, func() int { return status }) }
	ok, notFound, broken, echo := answering(200), answering(404), answering(503), serveEcho(t)
	bareGRPC, goodGRPC, badGRPC := serveGRPC(t, nil), serveGRPC(t, statuses{"": serving, "shop": notServing}), serveGRPC(t, statuses{"": notServing})

	named := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.TLS.ServerName, " ", r.Host) }))
	named.TLS = &tls.Config{}
	named.StartTLS()
	defer named.Close()
	unused, closed := listen(t)
	unused.Close()

	lenient := func(ports ...uint16) table.HealthCheck {
		check := table.HealthCheck{Protocol: table.CheckHTTP, OrGRPC: true}
		copy(check.OrPorts[:], ports)
		return check
	}
	for name, c := range map[string]struct {
		port    uint16
		check   table.HealthCheck
		failure string
	}{
		"a host and a response":     {ok, table.HealthCheck{Host: "a.test", Response: "hello a.test"}, ""},
		"another response":          {ok, table.HealthCheck{Response: "fine"}, `without "fine"`},
		"a server name":             {portOf(named.Listener), table.HealthCheck{Protocol: table.CheckHTTPS, ServerName: "a.test", Response: "a.test a.test"}, ""},
		"TCP":                       {echo, table.HealthCheck{Protocol: table.CheckTCP, Request: "PING\n", Response: "PING"}, ""},
		"TCP with another answer":   {echo, table.HealthCheck{Protocol: table.CheckTCP, Request: "PING\n", Response: "PONG"}, `answered "PING"`},
		"a PROXY header":            {echo, table.HealthCheck{Protocol: table.CheckTCP, ProxyHeader: true, Response: "PROXY TCP4 127.0.0.1 127.0.0.1 "}, ""},
		"gRPC":                      {goodGRPC, table.HealthCheck{Protocol: table.CheckGRPC}, ""},
		"gRPC for a service":        {goodGRPC, table.HealthCheck{Protocol: table.CheckGRPC, GRPCService: "shop"}, "not serving"},
		"gRPC without the protocol": {bareGRPC, table.HealthCheck{Protocol: table.CheckGRPC}, `status "12"`},
		"HTTP to gRPC":              {goodGRPC, lenient(), ""},
		"h2c to gRPC":               {goodGRPC, table.HealthCheck{Protocol: table.CheckH2C, OrGRPC: true}, ""},
		"HTTP to bare gRPC":         {bareGRPC, lenient(), ""},
		"HTTP to failing gRPC":      {badGRPC, lenient(ok), "not serving"},
		"a wrong path":              {notFound, lenient(), "answered 404"},
		"the other of two ports":    {echo, lenient(notFound, ok), ""},
		"which fails":               {echo, lenient(broken), "answered 503"},
		"a failing own port":        {broken, lenient(ok), "answered 503"},
		"a closed own port":         {closed, lenient(ok), "cannot connect"},
	} {
		_, err := try(t.Context(), waysTo(c.port, c.check))
		if (err == nil) != (c.failure == "") || !strings.Contains(fmt.Sprint(err), c.failure) {
			t.Errorf("%s: got %v, want %q", name, err, c.failure)
		}
	}
}

func TestAPortThatHasPassedIsNotExcusedByAnother(t *testing.T) {
	var status atomic.Int32
	own, other := serveHTTP(t, func() int { return int(status.Load()) }), serveHTTP(t, func() int { return 200 })
	ways := waysTo(own, table.HealthCheck{Protocol: table.CheckHTTP, OrPorts: [4]uint16{other}})
	for _, answer := range []int32{200, 404, 200} {
		status.Store(answer)
		var err error
		if ways, err = try(t.Context(), ways); (err == nil) != (answer == 200) {
			t.Errorf("at %d: got %v", answer, err)
		}
	}
}
