package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	grpctesting "google.golang.org/grpc/interop/grpc_testing"
)

var errWrongBytes = errors.New("the bytes differ from those that were sent")

// expect reads len(want) bytes into the buffer, and compares them.
func expect(r io.Reader, buffer, want []byte) error {
	if _, err := io.ReadFull(r, buffer[:len(want)]); err != nil {
		return err
	}
	if !bytes.Equal(buffer[:len(want)], want) {
		return errWrongBytes
	}
	return nil
}

// expectAll is expect for all that r has.
func expectAll(r io.Reader, buffer, want []byte) error {
	if err := expect(r, buffer, want); err != nil {
		return err
	}
	if n, err := r.Read(buffer); n > 0 || !errors.Is(err, io.EOF) {
		return errors.Join(errors.New("the body does not end where it should"), err)
	}
	return nil
}

func connect(ctx context.Context, proxy netip.Addr, port uint16) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(proxy, port).String())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() {
		_ = conn.(*net.TCPConn).SetLinger(0) // Ports in TIME_WAIT would run out.
		conn.Close()
	})
	return conn, nil
}

// An exchange is an HTTP/1.1 request as it is sent, and the reply that is right. Writing the same bytes again and
// again leaves the cores to the proxy.
type exchange struct {
	request, reply []byte
	// header is one that the reply must have, if any.
	header string
}

var (
	smallGet    = get(webHost, smallPath, "", small)
	closingGet  = get(webHost, smallPath, "Connection: close\r\n", small)
	largeGet    = get(webHost, largePath, "", large)
	filteredGet = exchange{get(filtersHost, unfilteredPath, "Removed: yes\r\n", nil).request, small, "Filtered"}
	largePost   = exchange{
		request: fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", uploadPath, webHost, len(large), large),
		reply:   small,
	}
)

func get(host, path, headers string, reply []byte) exchange {
	return exchange{request: fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", path, host, headers), reply: reply}
}

func (e exchange) dial(ctx context.Context, proxy netip.Addr) (call, error) {
	conn, err := connect(ctx, proxy, httpPort)
	if err != nil {
		return nil, err
	}
	return e.over(conn), nil
}

func (e exchange) over(conn net.Conn) call {
	reader, buffer := bufio.NewReader(conn), make([]byte, len(e.reply))
	return func() error {
		if _, err := conn.Write(e.request); err != nil {
			return err
		}
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return e.check(response, buffer)
	}
}

func (e exchange) check(response *http.Response, buffer []byte) error {
	switch {
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("the reply is %s", response.Status)
	case e.header != "" && response.Header.Get(e.header) == "":
		return fmt.Errorf("the reply lacks the header %s", e.header)
	}
	return expectAll(response.Body, buffer, e.reply)
}

// clientTLS holds every proxy to one key exchange and one cipher, and resumes no session. It does not check the
// certificate's issuer, which would cost only the client.
func clientTLS() *tls.Config {
	return &tls.Config{
		ServerName:         webHost,
		InsecureSkipVerify: true,
		MinVersion:         tls.VersionTLS13,
		CurvePreferences:   []tls.CurveID{tls.X25519},
		VerifyConnection: func(state tls.ConnectionState) error {
			if state.CipherSuite != tls.TLS_AES_128_GCM_SHA256 {
				return fmt.Errorf("the proxy chose %s", tls.CipherSuiteName(state.CipherSuite))
			}
			return nil
		},
	}
}

func dialEachTime(ctx context.Context, proxy netip.Addr) (call, error) {
	return func() error {
		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		conn, err := connect(ctx, proxy, httpsPort)
		if err != nil {
			return err
		}
		return closingGet.over(tls.Client(conn, clientTLS()))()
	}, nil
}

func dialHTTP2(ctx context.Context, proxy netip.Addr) (call, error) {
	transport := &http.Transport{TLSClientConfig: clientTLS(), Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP2(true)
	conn, err := transport.NewClientConn(ctx, "https", netip.AddrPortFrom(proxy, httpsPort).String())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+webHost+smallPath, nil)
	return func() error {
		response, err := conn.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.ProtoMajor != 2 {
			return fmt.Errorf("the reply is in %s", response.Proto)
		}
		return smallGet.check(response, make([]byte, len(small)))
	}, err
}

func dialGRPC(ctx context.Context, proxy netip.Addr) (call, error) {
	conn, err := grpc.NewClient("passthrough:///"+netip.AddrPortFrom(proxy, httpPort).String(), grpc.WithAuthority(grpcHost),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableRetry())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	client := grpctesting.NewBenchmarkServiceClient(conn)
	return func() error {
		response, err := client.UnaryCall(ctx, grpcRequest)
		if err == nil && !bytes.Equal(response.GetPayload().GetBody(), small) {
			return errWrongBytes
		}
		return err
	}, nil
}

func dialWebSocket(ctx context.Context, proxy netip.Addr) (call, error) {
	config, err := websocket.NewConfig("ws://"+webHost+echoPath, "http://"+webHost)
	if err != nil {
		return nil, err
	}
	conn, err := connect(ctx, proxy, httpPort)
	if err != nil {
		return nil, err
	}
	socket, err := websocket.NewClient(config, conn)
	if err != nil {
		return nil, err
	}
	socket.PayloadType = websocket.BinaryFrame
	buffer := make([]byte, len(small))
	return func() error {
		if _, err := socket.Write(small); err != nil {
			return err
		}
		return expect(socket, buffer, small)
	}, nil
}

func dialTCPRelay(ctx context.Context, proxy netip.Addr) (call, error) {
	conn, err := connect(ctx, proxy, tcpPort)
	if err != nil {
		return nil, err
	}
	return receiveLarge(conn), nil
}

// dialSNIRelay sends a real TLS hello, and then takes bytes in the clear. A proxy that passes TLS through cannot tell,
// and encryption at the two ends would use the cores that the proxies are compared on.
func dialSNIRelay(ctx context.Context, proxy netip.Addr) (call, error) {
	conn, err := connect(ctx, proxy, sniPort)
	if err != nil {
		return nil, err
	}
	if err := tls.Client(writeOnlyConn{conn}, &tls.Config{ServerName: bulkHost}).HandshakeContext(ctx); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("send a hello: %w", err)
	}
	return receiveLarge(conn), nil
}

func receiveLarge(conn net.Conn) call {
	buffer := make([]byte, len(large))
	return func() error { return expect(conn, buffer, large) }
}

// writeOnlyConn ends a handshake after its hello.
type writeOnlyConn struct{ net.Conn }

func (writeOnlyConn) Read([]byte) (int, error) { return 0, io.EOF }
