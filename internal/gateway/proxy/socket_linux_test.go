package proxy_test

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	frames "golang.org/x/net/http2"
	"golang.org/x/sys/unix"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestRelayedClientThatStopsReadingIsCut(t *testing.T) {
	t.Parallel()
	g := start(t, proxy.Options{Limits: proxy.Limits{StallTimeout: brief}})
	broken := make(chan error, 1)
	g.serveTCP(backend(table.Policy{}, tcpServer(t, func(conn *net.TCPConn) {
		var err error
		for chunk := make([]byte, 64<<10); err == nil; {
			_, err = conn.Write(chunk)
		}
		broken <- err
	})))
	g.dial()
	_ = receive(t, broken) // any error
	g.awaitMetric(0, "open_connections")
}

func TestEndpointThatDropsPacketsIsNoticed(t *testing.T) {
	t.Parallel()
	for _, v := range []version{http1, http2} {
		t.Run(string(v[5:]), func(t *testing.T) {
			t.Parallel()
			var (
				ends     sync.Map // the endpoint's, of each connection
				dropping atomic.Bool
			)
			lost := httptest.NewUnstartedServer(echo("lost"))
			lost.Config.Protocols = new(http.Protocols)
			lost.Config.Protocols.SetHTTP1(true)
			lost.Config.Protocols.SetUnencryptedHTTP2(true)
			lost.Config.ConnState = func(conn net.Conn, _ http.ConnState) {
				if ends.Store(conn, true); dropping.Load() {
					dropPackets(t, conn.(*net.TCPConn))
				}
			}
			lost.Start()
			defer lost.Close()
			defer lost.CloseClientConnections()

			g := start(t, proxy.Options{})
			g.serve(to(v.spokenBy(named("backend", append(echoes(t, 2), addressOf(lost.Listener))...))))
			eventually(t, "a connection", func() bool { return g.spread(1)["lost"] > 0 })
			dropping.Store(true)
			for conn := range ends.Range {
				dropPackets(t, conn.(*net.TCPConn))
			}
			g.expectNoticed()
		})
	}
}

func dropPackets(t *testing.T, socket syscall.Conn) {
	none := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	_ = kubetest.Must(socket.SyscallConn()).Control(func(fd uintptr) { // A closed socket gets no packets anyway.
		expect(t, "attaching a filter", unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, none), nil)
	})
}

// The response fits the gateway's socket buffer, and the client takes it only after the gateway is done with it.
func TestLastHTTP2ResponseIsDeliveredDuringShutdown(t *testing.T) {
	t.Parallel()
	const size = 600 << 10
	g := between(t, http2, http1, proxy.Options{}, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) })
	conn := g.dial()
	c := newFrameClient(conn)
	expect(t, "sending", errors.Join(conn.SetReadBuffer(64<<10), c.headers(1, true), c.WriteWindowUpdate(0, size), c.WriteWindowUpdate(1, size)), nil)
	expect(t, "status", c.outcome(), "200")
	g.stop()
	time.Sleep(3500 * time.Millisecond) // A slow client: this outlasts the grace, the GOAWAYs and the linger.
	for received := 0; received < size; {
		frame, err := c.ReadFrame()
		if err != nil {
			t.Fatalf("after %d bytes: %v", received, err)
		}
		if data, ok := frame.(*frames.DataFrame); ok {
			received += len(data.Data())
			_ = c.WriteWindowUpdate(0, 1)
		}
	}
	conn.Close()
}
