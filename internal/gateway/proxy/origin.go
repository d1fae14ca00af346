package proxy

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/pires/go-proxyproto"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// origin is what the PROXY protocol says of a connection, besides its client. It is zero if no header came.
type origin struct {
	destination netip.AddrPort
	tlvs        []proxyproto.TLV
	// prefaces are the headers for backends, by version, once they have been needed.
	prefaces [2]atomic.Pointer[string]
}

// readProxyHeader makes the client that a trusted sender names the connection's peer.
func (c *clientConn) readProxyHeader() error {
	reader := bufio.NewReaderSize(c.tcp, 256)
	if _, err := reader.Peek(1); err != nil {
		return err // The library would not tell that nothing was sent.
	}
	header, err := proxyproto.Read(reader)
	if err != nil {
		return err
	}
	rest, _ := reader.Peek(reader.Buffered()) // What is buffered can always be had.
	c.unread(rest)

	source, destination, ok := header.TCPAddrs()
	if !ok || header.Command.IsLocal() {
		return nil // The sender speaks for itself, as in a health check.
	}
	if c.origin.tlvs, err = header.TLVs(); err != nil {
		return err
	}
	// A checksum would not fit the header that is passed on, and padding has no meaning.
	c.origin.tlvs = slices.DeleteFunc(c.origin.tlvs, func(tlv proxyproto.TLV) bool {
		return tlv.Type == proxyproto.PP2_TYPE_CRC32C || tlv.Type == proxyproto.PP2_TYPE_NOOP
	})

	p, peer := c.socket.proxy, addrPort(source)
	if !p.connections.move(clientOf(c.peer.Addr()), clientOf(peer.Addr()), p.limitOf(peer.Addr())) {
		return errTooManyConnections
	}
	c.peer, c.peerIP, c.origin.destination = peer, peer.Addr().String(), addrPort(destination)
	return nil
}

var errTooManyConnections = errors.New("the client has too many connections")

// find returns the targets of the route that claims this origin, if any. A TLV is more specific than an address.
func (o *origin) find(claims map[table.ProxyTarget]*targets) *targets {
	if len(claims) == 0 || !o.destination.IsValid() {
		return nil
	}
	for _, tlv := range o.tlvs {
		if t := claims[table.ProxyTarget{TLVType: byte(tlv.Type), TLVValue: string(tlv.Value)}]; t != nil {
			return t
		}
	}
	return claims[table.ProxyTarget{Destination: o.destination.Addr()}]
}

// preface returns the header that tells a backend of this client. It is empty for version zero.
func (c *clientConn) preface(version byte) string {
	if version == 0 {
		return ""
	}
	known := &c.origin.prefaces[version-1]
	if known.Load() == nil {
		destination := c.origin.destination
		if !destination.IsValid() {
			destination = addrPort(c.tcp.LocalAddr())
		}
		header := proxyproto.HeaderProxyFromAddrs(version, net.TCPAddrFromAddrPort(c.peer), net.TCPAddrFromAddrPort(destination))
		known.Store(new(format(header, c.origin.tlvs)))
	}
	return *known.Load()
}

// ownPreface returns the header of a connection that has no client, such as a health check's.
func ownPreface(version byte) string {
	if version == 0 {
		return ""
	}
	return format(proxyproto.HeaderProxyFromAddrs(version, nil, nil), nil)
}

func format(header *proxyproto.Header, tlvs []proxyproto.TLV) string {
	tlvErr := header.SetTLVs(tlvs)
	formatted, err := header.Format()
	if err := errors.Join(tlvErr, err); err != nil {
		// The addresses are a socket's, and the TLVs have fitted a header before.
		panic(fmt.Sprint("formatting a PROXY protocol header: ", err))
	}
	return string(formatted)
}
