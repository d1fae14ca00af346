package proxy

import (
	"bytes"
	"maps"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/relay"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/upstream"
)

// requestedUpgrade returns the protocol that a client asks to switch to, such as WebSocket or kubectl's SPDY.
//
// A switch to another version of HTTP, or to TLS, is ignored: the requests that followed would reach the endpoint
// without passing any rule.
func requestedUpgrade(r *http.Request) string {
	if r.ProtoMajor != 1 || r.ProtoMinor == 0 || r.ContentLength != 0 ||
		!httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return ""
	}
	upgrade := r.Header.Get("Upgrade")
	for offer := range strings.SplitSeq(strings.ToLower(upgrade), ",") {
		switch name, _, _ := strings.Cut(strings.TrimSpace(offer), "/"); name {
		case "h2c", "h2", "http", "tls":
			return ""
		}
	}
	return upgrade
}

// switchProtocols passes on a 101, and then relays.
func (x *exchange) switchProtocols(response *http.Response, tunnel *upstream.Tunnel, requested string) {
	granted := response.Header.Get("Upgrade")
	if granted == "" || !httpguts.HeaderValuesContainsToken([]string{requested}, granted) {
		x.failure = badResponse
		return
	}
	removeHopByHop(response.Header)
	header := x.w.Header()
	maps.Copy(header, response.Header)
	x.finishHeader()
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", granted)

	x.status = http.StatusSwitchingProtocols
	conn, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		x.failure = clientGone
		return
	}
	defer conn.Close()
	// From here on it is a stream, on which only a policy sets a timeout.
	x.conn.stallTimeout = 0
	if err := conn.SetDeadline(time.Time{}); err != nil {
		x.failure = clientGone
		return
	}

	// Neither a write to memory nor a peek at what is buffered can fail.
	head := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = header.Write(head)
	head.WriteString("\r\n")
	head.Write(tunnel.Pending)
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	x.join(relay.End{Conn: conn, Pending: early}, relay.End{Conn: tunnel.Conn, Pending: head.Bytes()})
}
