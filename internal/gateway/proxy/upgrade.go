package proxy

import (
	"errors"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/relay"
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
func (x *exchange) switchProtocols(response *message.Response) {
	defer response.Tunnel.Close()
	header, granted := response.Header, response.Header.Get("Upgrade")
	if granted == "" || !httpguts.HeaderValuesContainsToken([]string{x.upgrade}, granted) {
		x.failure, x.cause = badResponse, errors.New("the endpoint switched to a protocol that was not asked for")
		return
	}
	removeHopByHop(header)
	x.finishHeader(header)
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", granted)

	x.status = http.StatusSwitchingProtocols
	if early, err := x.w.Upgrade(header); x.sent(nil, err) {
		x.join(x.conn.relayEnd(early), relay.End{Conn: response.Tunnel, Pending: response.Pending})
	}
}
