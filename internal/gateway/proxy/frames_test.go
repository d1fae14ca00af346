package proxy_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	frames "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

// frameClient sends the frames that no client library would.
type frameClient struct {
	*frames.Framer
	conn net.Conn
}

func newFrameClient(conn net.Conn) frameClient {
	c := frameClient{frames.NewFramer(conn, conn), conn}
	c.ReadMetaHeaders, c.AllowIllegalWrites = hpack.NewDecoder(4096, nil), true
	_, _ = io.WriteString(conn, frames.ClientPreface)
	_ = c.WriteSettings()
	return c
}

// block is that of a request, with more fields as pairs of name and value.
func block(fields ...string) []byte {
	var encoded bytes.Buffer
	encoder := hpack.NewEncoder(&encoded)
	fields = append([]string{":method", "POST", ":scheme", "http", ":authority", "a", ":path", "/"}, fields...)
	for i := 0; i < len(fields); i += 2 {
		_ = encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1], Sensitive: true})
	}
	return encoded.Bytes()
}

func (c frameClient) headers(id uint32, end bool, fields ...string) error {
	return c.WriteHeaders(frames.HeadersFrameParam{StreamID: id, BlockFragment: block(fields...), EndHeaders: true, EndStream: end})
}

// outcome returns the first status, or the code of the first RST_STREAM or GOAWAY.
func (c frameClient) outcome() string {
	for {
		frame, err := c.ReadFrame()
		switch f := frame.(type) {
		case *frames.MetaHeadersFrame:
			return f.PseudoValue("status")
		case *frames.RSTStreamFrame:
			return "reset " + f.ErrCode.String()
		case *frames.GoAwayFrame:
			return "go away " + f.ErrCode.String()
		case nil:
			return err.Error()
		}
	}
}

func TestViolationsOfHTTP2(t *testing.T) {
	g := between(t, http2, http1, proxy.Options{Limits: proxy.Limits{MaxHeaderBytes: 1000}}, echo("a"))
	with := func(fields ...string) func(frameClient) {
		return func(c frameClient) { _ = c.headers(1, true, fields...) }
	}
	body := func(declared, text string) func(frameClient) {
		return func(c frameClient) {
			_ = c.headers(1, false, "content-length", declared)
			_ = c.WriteData(1, true, []byte(text))
		}
	}
	for name, c := range map[string]struct {
		send func(frameClient)
		want string
	}{
		"none":                 {body("2", "ab"), "200"},
		"a longer body":        {body("1", "ab"), "reset PROTOCOL_ERROR"},
		"a shorter body":       {body("3", "ab"), "reset PROTOCOL_ERROR"},
		"a missing body":       {with("content-length", "1"), "reset PROTOCOL_ERROR"},
		"two lengths":          {with("content-length", "0", "content-length", "1"), "reset PROTOCOL_ERROR"},
		"a transfer encoding":  {with("transfer-encoding", "chunked"), "reset PROTOCOL_ERROR"},
		"a line break":         {with("a", "b\r\nc: d"), "reset PROTOCOL_ERROR"},
		"a second path":        {with(":path", "/other"), "reset PROTOCOL_ERROR"},
		"large headers":        {with("a", strings.Repeat("x", 500), "b", strings.Repeat("x", 500)), "431"},
		"an even stream":       {func(c frameClient) { _ = c.headers(2, true) }, "go away PROTOCOL_ERROR"},
		"data without headers": {func(c frameClient) { _ = c.WriteData(1, true, nil) }, "go away PROTOCOL_ERROR"},
		"a large frame":        {func(c frameClient) { _ = c.WriteData(1, true, make([]byte, 16<<10+1)) }, "go away FRAME_SIZE_ERROR"},
		"an endless block": {func(c frameClient) {
			_ = c.WriteHeaders(frames.HeadersFrameParam{StreamID: 1, BlockFragment: block()})
			for range 100 {
				_ = c.WriteContinuation(1, false, []byte("\x00\x01a\x01b"))
			}
		}, "go away PROTOCOL_ERROR"},
		"too many streams": {func(c frameClient) {
			for id := uint32(1); id <= 501; id += 2 {
				_ = c.headers(id, false, "content-length", "1")
			}
		}, "reset REFUSED_STREAM"},
	} {
		client := newFrameClient(g.dial())
		c.send(client)
		expect(t, name, client.outcome(), c.want)
		client.conn.Close()
	}
}

func TestClientThatKeepsResettingIsSentAway(t *testing.T) {
	g := between(t, http2, http1, proxy.Options{}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	c := newFrameClient(g.dial())
	for id := uint32(1); id < 2*1100; id += 2 {
		_ = c.headers(id, true)
		_ = c.WriteRSTStream(id, frames.ErrCodeCancel)
	}
	expect(t, "it is sent away", strings.HasPrefix(c.outcome(), "go away"), true)
	awaitHangUp(t, c.conn)
}

func TestClientThatAsksAndNeverReadsIsCut(t *testing.T) {
	g := between(t, http2, http1, proxy.Options{Limits: proxy.Limits{StallTimeout: brief}}, echo("a"))
	var (
		pings bytes.Buffer
		err   error
	)
	for framer := frames.NewFramer(&pings, nil); pings.Len() < 1<<20; {
		_ = framer.WritePing(false, [8]byte{})
	}
	conn := g.dial()
	newFrameClient(conn)
	for err = conn.SetReadBuffer(64 << 10); err == nil; {
		_ = conn.SetDeadline(time.Now().Add(waitLimit))
		_, err = conn.Write(pings.Bytes())
	}
	expect(t, "the client gave up first", errors.Is(err, os.ErrDeadlineExceeded), false)
}

func TestSilentHTTP2ClientIsCut(t *testing.T) {
	t.Parallel()
	g := between(t, http2, http1, proxy.Options{Limits: proxy.Limits{HeaderTimeout: brief, IdleTimeout: brief}}, echo("a"))
	unsettled := g.dial()
	kubetest.Must(io.WriteString(unsettled, frames.ClientPreface))
	unfinished := newFrameClient(g.dial())
	_ = unfinished.WriteHeaders(frames.HeadersFrameParam{StreamID: 1, BlockFragment: block()})
	for _, conn := range []net.Conn{unsettled, unfinished.conn, newFrameClient(g.dial()).conn} {
		awaitHangUp(t, conn)
	}
}

// Whatever frames a client or an endpoint sends, nothing panics or stays open.
func FuzzFrames(f *testing.F) {
	var request, response bytes.Buffer
	c := frameClient{Framer: frames.NewFramer(&request, nil)}
	_ = errors.Join(c.headers(1, false, "trailer", "a"), c.WriteDataPadded(1, false, []byte("a"), []byte{0}), c.WriteWindowUpdate(1, 1),
		c.WriteHeaders(frames.HeadersFrameParam{StreamID: 1, BlockFragment: []byte("\x00\x01a\x01b"), EndHeaders: true, EndStream: true}),
		c.headers(3, true), c.WriteSettings(frames.Setting{ID: frames.SettingInitialWindowSize}), c.WriteRSTStream(3, 0))
	c.Framer = frames.NewFramer(&response, nil)
	_ = errors.Join(c.WriteHeaders(frames.HeadersFrameParam{StreamID: 1, BlockFragment: []byte("\x08\x03103"), EndHeaders: true}),
		c.WriteHeaders(frames.HeadersFrameParam{StreamID: 1, BlockFragment: []byte("\x88"), EndHeaders: true}),
		c.WriteGoAway(1, 0, nil), c.WriteData(1, true, []byte("a")))
	f.Add(request.Bytes(), response.Bytes())

	var (
		w      firstFailure
		answer atomic.Pointer[[]byte]
	)
	g := start(f, w.options())
	g.serve(to(http2.spokenBy(named("backend", tcpServer(f, func(conn *net.TCPConn) {
		_, err := io.CopyN(io.Discard, conn, int64(len(frames.ClientPreface)))
		framer := frames.NewFramer(conn, conn)
		for err = errors.Join(err, framer.WriteSettings()); err == nil; {
			var frame frames.Frame
			if frame, err = framer.ReadFrame(); err == nil && frame.Header().Type == frames.FrameHeaders {
				_, _ = conn.Write(*answer.Load())
				return
			}
		}
	})))))
	f.Fuzz(func(t *testing.T, request, response []byte) {
		answer.Store(&response)
		conn := g.dialUnowned()
		defer conn.Close()
		c := newFrameClient(conn)
		_, _ = conn.Write(request)
		_ = conn.SetReadDeadline(time.Now().Add(brief / 10))
		c.outcome()
		_ = conn.SetReadDeadline(time.Now().Add(waitLimit))
		_ = conn.CloseWrite()
		awaitHangUp(t, conn)
		w.check(t)
	})
}
