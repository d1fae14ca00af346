package h1

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

const next = "GET /next HTTP/1.1\r\nHost: a\r\n\r\n"

var requests = []string{
	"GET /a-b_c.d/9 HTTP/1.1\r\nhost: a\r\naccept:  b \t\r\nAccept: c\r\nConnection: keep-alive\r\nX-eMPTY:\r\n\r\n",
	"GET //a%2fb?c=%zz#d HTTP/1.1\r\nHost: a:80\r\nPragma: no-cache\r\n\r\n",
	"POST /? HTTP/1.1\r\nHost: a\r\nContent-Length: 04\r\n\r\nbody\r\n",
	"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
	"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: +1\r\n\r\na",
	"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length : 1\r\n\r\na",
	"PUT / HTTP/1.1\r\nHost: a\r\nA: b\r\n Content-Length: 1\r\n\r\na",
	"PUT / HTTP/1.1\r\nHost: a\r\nA: b\nContent-Length: 1\n\r\na",
	"PUT / HTTP/1.1\r\nHost: a\r\nA: b\rContent-Length: 1\r\n\r\na",
	"PUT / HTTP/1.1\r\nHost: a\r\nTrailer: A\r\nTransfer-Encoding: chunked\r\n\r\n1;x\r\na\r\n0\r\nA: b\r\n\r\n",
	"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	"PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
	"PUT / HTTP/1.0\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n",
	"GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n",
	"GET http://a/ HTTP/1.1\r\n\r\n",
	"GET / HTTP/2.0\r\nHost: a\r\n\r\n",
}

func filled(sent string) *bufio.Reader {
	r := bufio.NewReader(strings.NewReader(sent))
	_, _ = r.Peek(1)
	return r
}

// remainder is a body, whether it was whole, and what follows it.
func remainder(body io.Reader, from *bufio.Reader) string {
	text, err := io.ReadAll(body)
	rest, _ := io.ReadAll(from)
	return fmt.Sprintf("%q %t %q", text, err == nil, rest)
}

// A plain request is the one that net/http reads from the same bytes. Any other is left unread.
func FuzzPlainRequest(f *testing.F) {
	for _, seed := range requests {
		f.Add(seed + next)
	}
	var plain plainReader
	f.Fuzz(func(t *testing.T, sent string) {
		ours, theirs := filled(sent), filled(sent)
		got := plain.readRequest(ours)
		if got == nil {
			if remainder(http.NoBody, ours) != remainder(http.NoBody, theirs) {
				t.Fatal("bytes were taken")
			}
			return
		}
		want, err := http.ReadRequest(theirs)
		if err == nil {
			err = check(want, []byte(sent[:len(sent)-theirs.Buffered()]))
		}
		if err != nil {
			t.Fatalf("net/http refuses it: %v", err)
		}
		if got, want := remainder(got.Body, ours), remainder(want.Body, theirs); got != want {
			t.Errorf("body and rest are %s, want %s", got, want)
		}
		if got.Body, want.Body = nil, nil; !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func FuzzPlainResponse(f *testing.F) {
	for _, seed := range []string{
		"HTTP/1.1 200 OK\r\ncontent-length: 2\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nConnection: Keep-Alive\r\n\r\nabHTTP",
		"HTTP/1.1 404\r\nContent-Length: 5\r\n\r\nab",
		"HTTP/1.1 304 \r\nContent-Length: 2\r\n\r\nab",
		"HTTP/1.1 +20 OK\r\nContent-Length: 0\r\nHost: a\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	} {
		f.Add(seed)
	}
	var plain plainReader
	f.Fuzz(func(t *testing.T, sent string) {
		ours, theirs := filled(sent), filled(sent)
		got, ok := plain.readResponse(ours)
		if !ok {
			return
		}
		want, err := http.ReadResponse(theirs, nil)
		if err != nil {
			t.Fatalf("net/http refuses it: %v", err)
		}
		defer want.Body.Close()
		if got, want := remainder(&sizedBody{ours, got.Length}, ours), remainder(want.Body, theirs); got != want {
			t.Errorf("body and rest are %s, want %s", got, want)
		}
		if want.Close || !reflect.DeepEqual(got, message.Head{Status: want.StatusCode, Header: want.Header, Length: want.ContentLength}) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestUsualHeadsArePlain(t *testing.T) {
	var plain plainReader
	if plain.readRequest(filled(requests[0])) == nil {
		t.Error("the request is not")
	}
	if _, ok := plain.readResponse(filled("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")); !ok {
		t.Error("the response is not")
	}
}

// script is a client that sends some bytes, a few at a time, and hangs up. It is also a listener for itself, and a
// handler that notes the requests.
type script struct {
	net.Conn
	in       io.Reader
	step     int
	accepted bool
	closed   chan struct{}

	out      bytes.Buffer
	requests []string
}

func newScript(sent string, step uint8) *script {
	return &script{in: strings.NewReader(sent), step: 1 + int(step), closed: make(chan struct{})}
}

func (s *script) Read(p []byte) (int, error)     { return s.in.Read(p[:min(len(p), s.step)]) }
func (s *script) Write(p []byte) (int, error)    { return s.out.Write(p) }
func (s *script) LocalAddr() net.Addr            { return new(net.TCPAddr) }
func (s *script) RemoteAddr() net.Addr           { return new(net.TCPAddr) }
func (*script) SetDeadline(time.Time) error      { return nil }
func (*script) SetReadDeadline(time.Time) error  { return nil }
func (*script) SetWriteDeadline(time.Time) error { return nil }

func (s *script) Close() error {
	select {
	case <-s.closed:
	default:
		close(s.closed)
	}
	return nil
}

type scriptListener struct{ *script }

func (l scriptListener) Addr() net.Addr { return l.LocalAddr() }

func (l scriptListener) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.closed
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.script, nil
}

func (s *script) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	s.requests = append(s.requests, fmt.Sprintf("%s %q %q %q %t", r.Method, r.Host, r.RequestURI, body, err == nil))
}

func (s *script) Serve(_ context.Context, w message.Responder, r *http.Request) {
	s.ServeHTTP(nil, r)
	w.Begin(&message.Head{Status: http.StatusOK})
	_ = w.End(nil, nil)
}

func (*script) Malformed(int, error) {}

// However the bytes arrive, the requests are those that net/http's server finds, and none that it refuses.
func FuzzFraming(f *testing.F) {
	for _, seed := range requests {
		f.Add(next+seed+next, uint8(0))
		f.Add(next+seed+next, uint8(255))
	}
	config := &message.ServerConfig{MaxHeaderBytes: 1 << 20, Closing: context.Background(), Go: func(f func()) { go f() }}
	f.Fuzz(func(t *testing.T, sent string, step uint8) {
		ours, theirs := newScript(sent, step), newScript(sent, step)
		Serve(t.Context(), ours, config, ours)
		<-ours.closed
		server := &http.Server{Handler: theirs, DisableGeneralOptionsHandler: true, ErrorLog: log.New(io.Discard, "", 0)}
		_ = server.Serve(scriptListener{theirs})

		// Either may close the connection after a request where the other does not.
		common := min(len(ours.requests), len(theirs.requests))
		refused := slices.ContainsFunc([]string{"400", "501", "505"}, func(status string) bool {
			return strings.Contains(theirs.out.String(), "HTTP/1.1 "+status)
		})
		if !slices.Equal(ours.requests[:common], theirs.requests[:common]) || refused && len(ours.requests) > common {
			t.Errorf("the requests are %q, and for net/http %q", ours.requests, theirs.requests)
		}
		if strings.HasPrefix(sent, next) && common == 0 {
			t.Error("a valid request was not served")
		}
	})
}
