package health

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// maxBody is how much of an answer a check reads.
const maxBody = 1024

// Any other failure may mean that the endpoint does not understand the check.
var (
	errNoConnection = errors.New("cannot connect")
	errUnhealthy    = errors.New("answered")
)

// A probe is one way to check an endpoint.
type probe struct {
	table.HealthCheck
	address netip.AddrPort
	// alsoOpen, if valid, must accept a connection too. It is the port of the traffic, when another answers for it.
	alsoOpen netip.AddrPort
	dial     func(ctx context.Context, network, address string) (net.Conn, error)
}

func (p probe) overTLS() bool {
	return slices.Contains([]table.HealthCheckProtocol{table.CheckHTTPS, table.CheckHTTP2, table.CheckGRPCS}, p.Protocol)
}

func (p probe) overHTTP2() bool {
	return slices.Contains([]table.HealthCheckProtocol{table.CheckHTTP2, table.CheckH2C, table.CheckGRPC, table.CheckGRPCS}, p.Protocol)
}

// run uses a connection of its own, because an endpoint that no longer accepts any is not healthy.
func (p probe) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	if p.alsoOpen.IsValid() {
		conn, err := p.connect(ctx, p.alsoOpen)
		if err != nil {
			return err
		}
		conn.Close()
	}
	conn, err := p.connect(ctx, p.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	switch p.Protocol {
	case table.CheckTCP:
		err = p.tcp(conn)
	case table.CheckGRPC, table.CheckGRPCS:
		err = p.grpc(ctx, conn)
	default:
		err = p.http(ctx, conn)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

func (p probe) connect(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	conn, err := p.dial(ctx, "tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoConnection, err)
	}
	if p.ProxyHeader {
		_, _ = io.WriteString(conn, proxyHeader(conn, address)) // If this fails, so does what follows.
	}
	return conn, nil
}

func proxyHeader(conn net.Conn, to netip.AddrPort) string {
	from, err := netip.ParseAddrPort(conn.LocalAddr().String())
	if err != nil || from.Addr().Is4() != to.Addr().Is4() {
		return "PROXY UNKNOWN\r\n"
	}
	family := "TCP6"
	if to.Addr().Is4() {
		family = "TCP4"
	}
	return fmt.Sprintf("PROXY %s %s %s %d %d\r\n", family, from.Addr(), to.Addr(), from.Port(), to.Port())
}

func (p probe) tcp(conn net.Conn) error {
	if p.Request != "" {
		if _, err := io.WriteString(conn, p.Request); err != nil {
			return err
		}
	}
	answer := make([]byte, len(p.Response))
	if _, err := io.ReadFull(conn, answer); err != nil {
		return err
	}
	if string(answer) != p.Response {
		return fmt.Errorf("answered %q", answer)
	}
	return nil
}

func (p probe) http(ctx context.Context, conn net.Conn) error {
	return p.exchange(ctx, conn, http.MethodGet, p.Path, nil, func(response *http.Response) error {
		switch {
		case response.StatusCode >= http.StatusInternalServerError:
			return fmt.Errorf("%w %d", errUnhealthy, response.StatusCode)
		case response.StatusCode != http.StatusOK:
			return fmt.Errorf("answered %d", response.StatusCode)
		case response.Header.Get("Grpc-Status") != "": // gRPC says 200 to a call that fails.
			return errors.New("answered in gRPC")
		case p.Response == "":
			return nil
		}
		body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
		if !bytes.Contains(body, []byte(p.Response)) {
			return cmp.Or(err, fmt.Errorf("%w without %q", errUnhealthy, p.Response))
		}
		return nil
	})
}

// exchange sends one request. One with a body is a gRPC call.
func (p probe) exchange(ctx context.Context, conn net.Conn, method, path string, body io.Reader, judge func(*http.Response) error) error {
	scheme, protocols := "http", new(http.Protocols)
	if p.overTLS() {
		scheme = "https"
	}
	protocols.SetHTTP1(!p.overHTTP2())
	protocols.SetHTTP2(p.overHTTP2() && p.overTLS())
	protocols.SetUnencryptedHTTP2(p.overHTTP2() && !p.overTLS())
	request, err := http.NewRequestWithContext(ctx, method, scheme+"://"+p.address.String()+"/"+strings.TrimPrefix(path, "/"), body)
	if err != nil {
		return err
	}
	request.Host = cmp.Or(p.Host, p.ServerName, request.Host)
	request.Header.Set("User-Agent", UserAgent)
	if body != nil {
		request.Header.Set("Content-Type", "application/grpc")
		request.Header.Set("Te", "trailers")
	}

	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		Protocols:   protocols,
		// A pod's certificate seldom names its address, and a check neither sends nor believes anything but a status.
		TLSClientConfig:        &tls.Config{InsecureSkipVerify: true, ServerName: cmp.Or(p.ServerName, p.Host)},
		MaxResponseHeaderBytes: 64 << 10,
	}
	client, err := transport.NewClientConn(ctx, scheme, p.address.String())
	if err != nil {
		return err
	}
	defer client.Close()
	response, err := client.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if p.overHTTP2() && response.ProtoMajor != 2 {
		return fmt.Errorf("answered in %s, not HTTP/2", response.Proto)
	}
	return judge(response)
}
