package proxy

import (
	"errors"
	"io"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/accesslog"
)

// refusal is why a connection was closed before it was routed. The limits on connections are counted by their slots.
type refusal int

const (
	badHandshake refusal = iota
	badProxyHeader
	notInSourceRanges
	refusalKinds
)

func (r refusal) String() string {
	return [refusalKinds]string{"tls_handshake", "proxy_protocol", "source_ranges"}[r]
}

func (c *clientConn) refuse(reason refusal, cause error) {
	defer c.Close()
	p := c.socket.proxy
	p.metrics.refusals[reason].Add(1)
	// A load balancer that only checks the port would fill the log.
	if p.logAll && !errors.Is(cause, io.EOF) {
		p.accessLog.Add(&accesslog.Entry{
			Time: time.Now().UTC(), Client: c.peerIP, Protocol: "TCP", Host: c.serverName, Failure: reason.String(), Cause: cause.Error(),
		})
	}
}
