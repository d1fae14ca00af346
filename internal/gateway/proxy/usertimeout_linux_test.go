package proxy_test

import (
	"net"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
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
