package proxy_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"syscall"
	"testing"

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
			var ends sync.Map // the endpoint's, of each connection
			lost := httptest.NewUnstartedServer(echo("lost"))
			lost.Config.Protocols = new(http.Protocols)
			lost.Config.Protocols.SetHTTP1(true)
			lost.Config.Protocols.SetUnencryptedHTTP2(true)
			lost.Config.ConnState = func(conn net.Conn, _ http.ConnState) { ends.Store(conn, true) }
			lost.Start()
			defer lost.Close()
			defer lost.CloseClientConnections()

			g := start(t, proxy.Options{})
			g.serve(to(v.spokenBy(named("backend", append(echoes(t, 2), addressOf(lost.Listener))...))))
			eventually(t, "a connection", func() bool { return g.spread(1)["lost"] > 0 })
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
