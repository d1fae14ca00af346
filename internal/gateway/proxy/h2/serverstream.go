package h2

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

var errAnswered = errors.New("the response has ended")

// serverStream is a client's request, and the message.Responder to it.
type serverStream struct {
	stream
	server  *serverConn
	request http.Request
	gone    context.CancelFunc // nil until the handler starts
	// head has been set by Begin, but not yet sent.
	head    *message.Head
	hasBody bool
}

func (s *serverStream) parse(f *http2.MetaHeadersFrame) (err error) {
	header := headerOf(f)
	r := &s.request
	*r = http.Request{
		Proto: "HTTP/2.0", ProtoMajor: 2, Header: header, Trailer: announcedTrailers(header),
		Method: f.PseudoValue("method"), RequestURI: f.PseudoValue("path"), Host: cmp.Or(f.PseudoValue("authority"), header.Get("Host")),
	}
	delete(header, "Host")
	if cookies := header["Cookie"]; len(cookies) > 1 {
		header["Cookie"] = []string{strings.Join(cookies, "; ")} // section 8.2.3
	}

	scheme, te := f.PseudoValue("scheme"), header["Te"]
	switch {
	case slices.ContainsFunc(connectionFields, func(name string) bool { return header[name] != nil }),
		te != nil && (len(te) > 1 || !strings.EqualFold(te[0], "trailers")):
		return malformed(f.StreamID, "the request has a header that is specific to a connection")
	case f.PseudoValue("protocol") != "":
		return malformed(f.StreamID, "extended CONNECT was not offered")
	case r.Method == http.MethodConnect:
		r.URL = &url.URL{Host: r.Host}
	case r.Method == "" || scheme != "http" && scheme != "https" || r.RequestURI != "*" && !strings.HasPrefix(r.RequestURI, "/"):
		return malformed(f.StreamID, "the request lacks a method, a scheme or a path")
	default:
		if r.URL, err = url.ParseRequestURI(r.RequestURI); err != nil {
			return malformed(f.StreamID, "the path cannot be parsed")
		}
	}
	r.ContentLength, err = declaredLength(f.StreamID, header)
	return err
}

func (s *serverStream) open(id uint32) {
	s.server.open(&s.stream, id)
	s.owner, s.headed, s.expected = s, true, s.request.ContentLength
	s.readStall, s.writeStall = s.server.config.StallTimeout, s.server.config.StallTimeout
}

func (s *serverStream) streamClosed() {
	if s.err != nil && s.gone != nil {
		s.gone()
	}
	s.server.streamClosed(s)
}

func (s *serverStream) start() {
	r := &s.request
	if s.received && s.trailer == nil {
		r.ContentLength = int64(s.queue.Len())
	}
	if r.Body = (*requestBody)(s); r.ContentLength == 0 {
		r.Body = http.NoBody
	}
	var ctx context.Context
	ctx, s.gone = context.WithCancel(context.Background())
	s.server.spawn(func() {
		defer s.handled()
		s.server.handler.Serve(ctx, s, r)
	})
}

// handled takes the lock.
func (s *serverStream) handled() {
	c := s.server
	defer c.handlers.Done()
	s.gone()
	c.mu.Lock()
	defer c.mu.Unlock()
	s.finish()
	if c.running--; c.running == maxStreams-1 {
		c.startHandlers()
	}
}

func (s *serverStream) finish() {
	if s.sent {
		s.reset(http2.ErrCodeNo, errAnswered) // The rest of the request is not needed (section 8.1).
	} else {
		s.reset(http2.ErrCodeInternal, errAnswered)
	}
	s.stopReading(errAnswered)
}

func (s *serverStream) sendHead(head *message.Head, end bool) {
	length := head.Length
	if !message.HasBody(http.MethodGet, head.Status) {
		length = -1
	}
	s.conn.field(":status", statusText(head.Status))
	s.conn.head(head.Header, length, head.Trailers)
	s.sendBlock(end)
}

func statusText(status int) string {
	if status == http.StatusOK {
		return "200"
	}
	return strconv.Itoa(status)
}

func (s *serverStream) Inform(status int, header http.Header) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.awaitOutput() == nil {
		s.sendHead(&message.Head{Status: status, Header: header, Length: -1}, false)
	}
}

// awaitOutput keeps heads, which have no window, from piling up for a client that does not read.
func (s *serverStream) awaitOutput() error {
	for s.sendErr() == nil && s.conn.pending() >= maxPendingData {
		s.conn.writable.Wait()
	}
	return s.sendErr()
}

func (s *serverStream) Begin(head *message.Head) {
	s.head, s.hasBody = head, message.HasBody(s.request.Method, head.Status)
}

func (s *serverStream) Write(p []byte) error { return s.write(p, false, nil) }

func (s *serverStream) End(p []byte, trailer http.Header) error { return s.write(p, true, trailer) }

func (s *serverStream) write(p []byte, last bool, trailer http.Header) error {
	if !s.hasBody {
		p = nil
	}
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if head := s.head; head != nil {
		if err := s.awaitOutput(); err != nil {
			return err
		}
		// gRPC's clients expect an error without messages in one frame.
		s.head = nil
		if s.sendHead(head, last && len(p) == 0 && len(trailer) == 0); s.sent {
			return nil
		}
	}
	if last {
		return s.sendLast(p, trailer)
	}
	return s.send(p, false)
}

func (*serverStream) Upgrade(http.Header) ([]byte, error) { return nil, errors.ErrUnsupported }

func (s *serverStream) CloseAfter() { s.server.shutDown() }

func (s *serverStream) AllowPauses() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.readStall = 0
}

type requestBody serverStream

// Read fills in the request's trailers at the end, as net/http does.
func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.stream.Read(p)
	if errors.Is(err, io.EOF) && b.request.Trailer != nil {
		maps.Copy(b.request.Trailer, b.trailer)
	}
	return n, err
}

func (b *requestBody) Close() error {
	b.conn.mu.Lock()
	defer b.conn.mu.Unlock()
	b.stopReading(http.ErrBodyReadAfterClose)
	return nil
}
