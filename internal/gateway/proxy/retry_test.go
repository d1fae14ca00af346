package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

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

// crashingServer answers each connection's requests, until it hangs up on one for /crash.
func crashingServer(crashes *atomic.Int32) func(*net.TCPConn) {
	return func(conn *net.TCPConn) {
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
}

func TestOnlyAnIdempotentRequestIsRepeatedAndOnlyOnce(t *testing.T) {
	for r, deliveries := range map[*http.Request]int32{
		request(http.MethodGet, "/crash", nil):                                                  2,
		request(http.MethodDelete, "/crash", nil):                                               2,
		request(http.MethodPost, "/crash", strings.NewReader("body"), "Idempotency-Key", "1"):   1,
		request(http.MethodPatch, "/crash", nil):                                                1,
		request(http.MethodGet, "/crash", nil, "Connection", "upgrade", "Upgrade", "websocket"): 1,
	} {
		var crashes atomic.Int32
		g := start(t, proxy.Options{})
		g.serve(to(named("backend", tcpServer(t, crashingServer(&crashes)), tcpServer(t, crashingServer(&crashes)))))
		g.spread(2)
		expect(t, "status", g.do(r).status, http.StatusBadGateway)
		expect(t, "deliveries of a "+r.Method, crashes.Load(), deliveries)
	}
}

// The endpoint hangs up whenever a second request arrives, as one whose keep-alive ends at that moment does.
func TestRequestThatCrossesTheEndOfAKeepAliveSucceeds(t *testing.T) {
	g := start(t, proxy.Options{})
	g.serve(to(named("backend", tcpServer(t, func(conn *net.TCPConn) {
		reader := bufio.NewReader(conn)
		if r, err := http.ReadRequest(reader); err == nil {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
			_, _ = reader.ReadByte()
		}
	}))))
	for i := range 60 {
		text := strings.Repeat("0123456789", []int{0, 1, 4000}[i%3])
		body := []io.Reader{strings.NewReader(text), unsized(text)}[i%2]
		answer := g.do(request(http.MethodPut, "/", body))
		expect(t, "status", answer.status, http.StatusOK)
		expect(t, "the body arrived whole", answer.body == text, true)
	}
	expect(t, "some were sent again", g.metric("retries_total") > 0, true)
}

func TestBodyThatIsNoLongerKeptIsNotSentAgain(t *testing.T) {
	var deliveries atomic.Int32
	g := start(t, proxy.Options{})
	g.serve(to(named("backend", server(t, func(_ http.ResponseWriter, r *http.Request) {
		deliveries.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		panic(http.ErrAbortHandler)
	}))))
	expect(t, "status", g.do(request(http.MethodPut, "/", strings.NewReader(strings.Repeat("x", 1<<20)))).status, http.StatusBadGateway)
	expect(t, "deliveries", deliveries.Load(), 1)
}

func TestRetriesHaveABudget(t *testing.T) {
	const requests, saved = 1000, 250
	var crashes atomic.Int32
	g := start(t, proxy.Options{})
	g.serve(to(named("backend", tcpServer(t, crashingServer(&crashes)))))
	for range requests {
		g.get("/crash")
	}
	if retries := crashes.Load() - requests; retries < saved || retries > saved+requests/5 {
		t.Errorf("%d requests were sent again", retries)
	}
}

func TestRuleRetries(t *testing.T) {
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		var deliveries atomic.Int32
		g := start(t, proxy.Options{})
		g.client = g.newClient(client, nil)
		rule := to(endpoint.spokenBy(named("backend", server(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if failures, _ := strconv.Atoi(r.FormValue("failures")); int(deliveries.Add(1)) <= failures {
				status, _ := strconv.Atoi(r.FormValue("status"))
				w.WriteHeader(status)
			}
			_, _ = w.Write(body)
		}))))
		rule.Retry = table.Retry{Attempts: 2, Codes: []int{503}, Backoff: brief / 10}
		g.serve(rule)

		for _, c := range []struct {
			method, query      string
			status, deliveries int
		}{
			{http.MethodPut, "failures=2&status=503", 200, 3},
			{http.MethodPut, "failures=3&status=503", 503, 3},
			{http.MethodPut, "failures=1&status=500", 500, 1},
			{http.MethodPost, "failures=1&status=503", 503, 1},
		} {
			deliveries.Store(0)
			began := time.Now()
			answer := g.do(request(c.method, "/?"+c.query, unsized("body")))
			expect(t, c.method+" "+c.query, fmt.Sprint(answer.status, deliveries.Load(), answer.body), fmt.Sprint(c.status, c.deliveries, "body"))
			expect(t, "it backed off", time.Since(began) >= time.Duration(c.deliveries-1)*rule.Retry.Backoff, true)
		}
	})
}

func TestRuleRetriesAfterABackendRequestTimeout(t *testing.T) {
	t.Parallel()
	g := start(t, proxy.Options{})
	rule := to(named("backend", server(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), server(t, echo("quick"))))
	rule.Retry, rule.Timeouts.BackendRequest = table.Retry{Attempts: 100}, 5*brief
	g.serve(rule)
	expect(t, "answers", fmt.Sprint(g.spread(2)), "map[quick:2]")
	expect(t, "one was sent again", g.metric("retries_total") > 0, true)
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
			for _, body := range []io.Reader{strings.NewReader("body"), unsized("body")} {
				deliveries.Store(0)
				expect(t, "status", g.do(request(http.MethodPost, "/", body)).status, c.status)
				expect(t, "deliveries", deliveries.Load(), c.deliveries)
			}
		})
	}
}
