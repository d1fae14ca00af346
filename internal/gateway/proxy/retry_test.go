package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	frames "golang.org/x/net/http2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

func TestFailedConnectIsTriedElsewhere(t *testing.T) {
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		silent := freeAddress(t)
		g := start(t, proxy.Options{
			Limits: proxy.Limits{ConnectTimeout: waitLimit},
			Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
				if address == silent.String() {
					return nil, context.DeadlineExceeded
				}
				return new(net.Dialer).DialContext(ctx, network, address)
			},
		})
		g.client = g.newClient(client, nil)
		g.serve(to(endpoint.spokenBy(named("backend", freeAddress(t), silent, server(t, echo("alive"))))))
		for range 6 {
			expect(t, "body", g.do(request(http.MethodPost, "/", unsized("body"))).seen().Body, "body")
		}
		expect(t, "both were tried", g.metric("connect_failures_total") >= 2, true)
	})
}

func TestConnectTimesOut(t *testing.T) {
	g := start(t, proxy.Options{
		Limits: proxy.Limits{ConnectTimeout: brief},
		Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		},
	})
	g.serve(to(named("backend", freeAddress(t))))
	expect(t, "status", g.get("/").status, http.StatusServiceUnavailable)
	g.awaitMetric(1, "failures_total", "unreachable")
}

// net/http's transport would repeat both of these requests.
func TestRequestThatBreaksAReusedConnectionIsNotRepeated(t *testing.T) {
	for _, r := range []*http.Request{
		request(http.MethodGet, "/crash", nil),
		request(http.MethodPost, "/crash", strings.NewReader("body"), "Idempotency-Key", "1"),
	} {
		var crashes atomic.Int32
		crashing := func(conn *net.TCPConn) {
			for reader := bufio.NewReader(conn); ; fmt.Fprint(conn, "HTTP/1.1 204 OK\r\n\r\n") {
				r, err := http.ReadRequest(reader)
				if err != nil {
					return
				}
				if r.URL.Path == "/crash" {
					crashes.Add(1)
					return
				}
			}
		}
		g := start(t, proxy.Options{})
		g.serve(to(named("backend", tcpServer(t, crashing), tcpServer(t, crashing))))
		g.spread(2)
		expect(t, "status", g.do(r).status, http.StatusBadGateway)
		expect(t, "deliveries", crashes.Load(), 1)
	}
}

func TestSpoiledIdleConnectionIsNotUsed(t *testing.T) {
	for name, spoil := range map[string]func(*net.TCPConn){
		"closed": func(conn *net.TCPConn) { conn.Close() },
		"stray bytes": func(conn *net.TCPConn) {
			fmt.Fprint(conn, "HTTP/1.1 418 For Someone Else\r\nContent-Length: 0\r\n\r\n")
		},
	} {
		idle := make(chan *net.TCPConn, 2)
		g := start(t, proxy.Options{})
		g.serve(to(named("backend", tcpServer(t, func(conn *net.TCPConn) {
			if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				fmt.Fprint(conn, "HTTP/1.1 204 OK\r\n\r\n")
				idle <- conn
				<-t.Context().Done()
			}
		}))))
		g.get("/")
		spoil(receive(t, idle))
		expect(t, name, g.do(request(http.MethodPost, "/", nil)).status, http.StatusNoContent)
	}
}

func TestHTTP2RequestIsRepeatedOnlyIfItWasIgnored(t *testing.T) {
	reset := func(code frames.ErrCode) func(*frames.Framer, uint32) error {
		return func(f *frames.Framer, stream uint32) error { return f.WriteRSTStream(stream, code) }
	}
	// In HPACK, 0x88 is status 200, and 0x08 begins any other.
	answer := func(fields string) func(*frames.Framer, uint32) error {
		return func(f *frames.Framer, stream uint32) error {
			return f.WriteHeaders(frames.HeadersFrameParam{StreamID: stream, BlockFragment: []byte(fields), EndHeaders: true, EndStream: true})
		}
	}
	for name, c := range map[string]struct {
		first      func(f *frames.Framer, stream uint32) error
		status     int
		deliveries int32
	}{
		"refused":        {reset(frames.ErrCodeRefusedStream), 200, 2},
		"going away":     {func(f *frames.Framer, _ uint32) error { return f.WriteGoAway(0, frames.ErrCodeNo, nil) }, 200, 2},
		"protocol error": {reset(frames.ErrCodeProtocol), 502, 1},
		"internal error": {reset(frames.ErrCodeInternal), 502, 1},
		"absurd status":  {answer("\x08\x041000"), 502, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var deliveries atomic.Int32
			b := named("backend", tcpServer(t, func(conn *net.TCPConn) {
				_, err := io.CopyN(io.Discard, conn, int64(len(frames.ClientPreface)))
				framer := frames.NewFramer(conn, conn)
				if err == nil {
					err = framer.WriteSettings()
				}
				for err == nil {
					var frame frames.Frame
					frame, err = framer.ReadFrame()
					if headers, ok := frame.(*frames.HeadersFrame); ok && deliveries.Add(1) == 1 {
						err = c.first(framer, headers.StreamID)
					} else if ok {
						err = answer("\x88")(framer, headers.StreamID)
					}
				}
			}))
			b.Protocol = table.HTTP2
			g := start(t, proxy.Options{})
			g.serve(to(b))
			expect(t, "status", g.do(request(http.MethodPost, "/", strings.NewReader("body"))).status, c.status)
			expect(t, "deliveries", deliveries.Load(), c.deliveries)
		})
	}
}
