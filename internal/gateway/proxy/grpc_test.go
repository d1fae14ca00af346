package proxy_test

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func grpcServer(t *testing.T, service healthpb.HealthServer, options ...grpc.ServerOption) netip.AddrPort {
	listener := kubetest.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	endpoint := grpc.NewServer(options...)
	healthpb.RegisterHealthServer(endpoint, service)
	go func() { _ = endpoint.Serve(listener) }()
	t.Cleanup(endpoint.Stop)
	return addressOf(listener)
}

// checker answers each call with an error, or nil.
type checker struct {
	healthpb.UnimplementedHealthServer
	answer func(context.Context) error
}

func (c checker) Check(ctx context.Context, _ *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	return new(healthpb.HealthCheckResponse), c.answer(ctx)
}

func (g *gateway) grpcClient() healthpb.HealthClient {
	conn := kubetest.Must(grpc.NewClient("passthrough:///"+g.address.String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableRetry()))
	g.t.Cleanup(func() { conn.Close() })
	return healthpb.NewHealthClient(conn)
}

func check(client healthpb.HealthClient, service string) codes.Code {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	_, err := client.Check(ctx, &healthpb.HealthCheckRequest{Service: service})
	return status.Code(err)
}

func TestGRPC(t *testing.T) {
	g, service := start(t, proxy.Options{}), grpchealth.NewServer()
	method := func(name string, b *table.Backend) table.Rule {
		rule := to(b)
		rule.Matches = []table.Match{{GRPCService: &table.ValueMatch{Value: "grpc.health.v1.Health"}, GRPCMethod: &table.ValueMatch{Value: name}}}
		return rule
	}
	serve := func(rules ...table.Rule) {
		g.apply(table.Listener{Protocol: table.HTTP, Routes: []*table.Route{{Name: "route", GRPC: true, Rules: rules}}})
	}
	b := named("backend", grpcServer(t, service))
	serve(method("Check", b), method("Watch", b))
	client := g.grpcClient()
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()

	expect(t, "a call", check(client, ""), codes.OK)
	expect(t, "the endpoint's error", check(client, "unknown"), codes.NotFound)
	watch := kubetest.Must(client.Watch(ctx, &healthpb.HealthCheckRequest{}))
	expect(t, "first event", kubetest.Must(watch.Recv()).GetStatus(), healthpb.HealthCheckResponse_SERVING)

	serve(method("Check", nil))
	expect(t, "an invalid backend", check(client, ""), codes.Unavailable)
	serve()
	expect(t, "no route", check(client, ""), codes.Unimplemented)
	service.Shutdown()
	expect(t, "an event after the route has gone", kubetest.Must(watch.Recv()).GetStatus(), healthpb.HealthCheckResponse_NOT_SERVING)
}

func TestNoCallFailsWhileTheServerKeepsGoingAway(t *testing.T) {
	var dials, calls, served atomic.Int32
	g := start(t, proxy.Options{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	service := checker{answer: func(context.Context) error { served.Add(1); return nil }}
	g.serve(to(http2.spokenBy(named("backend", grpcServer(t, service, grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 3 * brief}))))))
	client := g.grpcClient()
	var load sync.WaitGroup
	for range 16 {
		load.Go(func() {
			for dials.Load() < 6 && !t.Failed() {
				calls.Add(1)
				expect(t, "a call", check(client, ""), codes.OK)
			}
		})
	}
	load.Wait()
	expect(t, "calls that the server saw", served.Load(), calls.Load())
}

// The client here has no timer of its own, which could hide what the gateway says.
func TestPassedDeadlineIsDeadlineExceeded(t *testing.T) {
	g := start(t, proxy.Options{})
	g.client = g.newClient(http2, nil)
	service := grpchealth.NewServer()
	stuck := checker{answer: func(context.Context) error { <-t.Context().Done(); return nil }}
	g.serve(
		under("/grpc.health.v1.Health/Watch", to(http2.spokenBy(named("watched", grpcServer(t, service))))),
		to(http2.spokenBy(named("stuck", grpcServer(t, stuck), grpcServer(t, stuck)))),
	)
	call := func(method, timeout string) string {
		const emptyMessage = "\x00\x00\x00\x00\x00"
		answer := g.do(request(http.MethodPost, "/grpc.health.v1.Health/"+method, strings.NewReader(emptyMessage),
			"Content-Type", "application/grpc", "Te", "trailers", "Grpc-Timeout", timeout))
		return answer.header.Get("Grpc-Status") + answer.trailer.Get("Grpc-Status")
	}
	for range 12 {
		expect(t, "status of a call", call("Check", "10m"), "4")
	}
	expect(t, "status of a stream", call("Watch", "100000u"), "4")
	expect(t, "ejections", g.metric("ejections_total"), 0)
}

func TestEndpointThatFailsEveryCallIsEjected(t *testing.T) {
	answering := func(code codes.Code) netip.AddrPort {
		return grpcServer(t, checker{answer: func(context.Context) error { return status.Error(code, "") }})
	}
	g := start(t, proxy.Options{})
	g.serve(to(http2.spokenBy(named("backend", answering(codes.OK), answering(codes.NotFound), answering(codes.Internal)))))
	client, failed := g.grpcClient(), 0
	eventually(t, "an ejection", func() bool {
		if check(client, "") == codes.Internal {
			failed++
		}
		return g.metric("ejected_endpoints") == 1
	})
	expect(t, "failed calls", failed, 5)
}

// endless is an upload that counts what has been taken of it.
type endless struct{ taken atomic.Int64 }

func (e *endless) Read(p []byte) (int, error) {
	e.taken.Add(int64(len(p)))
	return len(p), nil
}

func TestUploadThatIsNotReadHoldsUpNoOtherCall(t *testing.T) {
	g := start(t, proxy.Options{})
	g.client = g.newClient(http2, nil)
	unread := grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		_ = stream.SendHeader(nil)
		<-stream.Context().Done()
		return nil
	})
	g.serve(to(http2.spokenBy(named("backend", grpcServer(t, grpchealth.NewServer(), unread, grpc.StaticStreamWindowSize(64<<10))))))
	// Together they fill more than the windows of any one connection.
	for range 40 {
		upload := new(endless)
		g.open(request(http.MethodPost, "/other/Upload", upload, "Content-Type", "application/grpc"))
		eventually(t, "the windows to fill", func() bool { return upload.taken.Load() >= 128<<10 })
	}
	answer := g.do(request(http.MethodPost, "/grpc.health.v1.Health/Check", unsized("\x00\x00\x00\x00\x00"), "Content-Type", "application/grpc"))
	expect(t, "status", answer.trailer.Get("Grpc-Status"), "0")
	expect(t, "connections", g.metric("open_connections"), 1)
}

func TestHeadersThatTheEndpointWouldRefuseAreNotSent(t *testing.T) {
	g := start(t, proxy.Options{})
	g.serve(to(http2.spokenBy(named("backend", grpcServer(t, grpchealth.NewServer(), grpc.MaxHeaderListSize(1000))))))
	expect(t, "status", g.get("/", "X-Large", strings.Repeat("x", 1000)).status, http.StatusRequestHeaderFieldsTooLarge)
	g.awaitMetric(1, "failures_total", "headers_too_large")
	expect(t, "a call", check(g.grpcClient(), ""), codes.OK)
}
