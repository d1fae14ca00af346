package proxy

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

func removeHopByHop(header http.Header) {
	for _, line := range header["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for name := range header {
		if table.IsHopByHop(name) {
			delete(header, name)
		}
	}
}

// isForwardingHeader reports whether a backend may believe a header about where a request came from. Servers that
// pass headers on as variables do not tell an underscore from a hyphen.
func isForwardingHeader(name string) bool {
	if strings.Contains(name, "_") {
		name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	}
	switch name {
	case "Forwarded", "X-Forwarded", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip":
		return true
	}
	return strings.HasPrefix(name, "X-Forwarded-")
}

// sanitizeRequest turns the client's headers into those to forward. The proxy's own are added last, so that a client
// cannot have them removed by naming them in Connection.
func (x *exchange) sanitizeRequest() {
	header := x.r.Header
	x.upgrade = requestedUpgrade(x.r)
	takesTrailers := httpguts.HeaderValuesContainsToken(header["Te"], "trailers")
	removeHopByHop(header)
	if takesTrailers {
		header["Te"] = []string{"trailers"} // gRPC servers insist on it.
	}
	if !x.r.ProtoAtLeast(1, 1) {
		delete(header, "Expect") // RFC 9110, section 10.1.1
	}

	chain := x.conn.peerIP
	if !x.proxy.trusted.contains(x.conn.peer.Addr()) {
		for name := range header {
			if isForwardingHeader(name) {
				delete(header, name)
			}
		}
	} else if earlier := header["X-Forwarded-For"]; len(earlier) > 0 {
		chain = strings.Join(earlier, ", ") + ", " + chain
	}
	x.added = [...]string{chain, x.scheme(), x.r.Host, via(x.r)}
	values := x.added[:]
	header["X-Forwarded-For"], header["X-Forwarded-Proto"] = values[0:1:1], values[1:2:2]
	if header["X-Forwarded-Host"] == nil {
		header["X-Forwarded-Host"] = values[2:3:3]
	}
	if earlier := header["Via"]; earlier != nil {
		header["Via"] = append(earlier, values[3])
	} else {
		header["Via"] = values[3:4:4]
	}
}

// via names the gateway, and the version in which it got a request (RFC 9110, section 7.6.3).
func via(r *http.Request) string {
	switch {
	case r.ProtoMajor == 2:
		return "2 holdfast"
	case r.ProtoMinor == 0:
		return "1.0 holdfast"
	default:
		return "1.1 holdfast"
	}
}

// scheme is the one that the client used.
func (x *exchange) scheme() string {
	if x.proxy.trusted.contains(x.conn.peer.Addr()) {
		if claimed := x.r.Header.Get("X-Forwarded-Proto"); claimed == "http" || claimed == "https" {
			return claimed
		}
	}
	if x.conn.termination != nil {
		return "https"
	}
	return "http"
}

type prefixes []netip.Prefix

func (t prefixes) contains(address netip.Addr) bool {
	return slices.ContainsFunc(t, func(p netip.Prefix) bool { return p.Contains(address) })
}

// client follows X-Forwarded-For back from the peer for as long as proxies in t wrote it. The port is zero for a
// client that is known only from there.
func (t prefixes) client(peer netip.AddrPort, header http.Header) netip.AddrPort {
	if !t.contains(peer.Addr()) {
		return peer
	}
	client := peer
	for _, hop := range slices.Backward(strings.Split(strings.Join(header["X-Forwarded-For"], ","), ",")) {
		address, err := netip.ParseAddr(strings.TrimSpace(hop))
		if err != nil {
			break
		}
		client = netip.AddrPortFrom(address.Unmap().WithZone(""), 0)
		if !t.contains(client.Addr()) {
			break
		}
	}
	return client
}
