package h1

import (
	"errors"
	"net/http"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

var errLength = errors.New("the body does not have its declared length")

// reply is the message.Responder of a connection's current request.
type reply struct {
	conn    *serverConn
	request *http.Request
	writer  writer

	hasBody bool
	// remaining is negative for a body of unknown length. HTTP/1.0 has no chunks, so there it lasts untilClose.
	remaining  int64
	untilClose bool

	closeAfter, ended bool
}

func (w *reply) reset(r *http.Request) {
	*w = reply{conn: w.conn, request: r, writer: writer{conn: w.conn.input.conn}, closeAfter: r.Close}
}

func (w *reply) CloseAfter() { w.closeAfter = true }

// AllowPauses has no effect, since a paused body holds a whole connection.
func (*reply) AllowPauses() {}

func (w *reply) head(status int, header http.Header) {
	w.writer.number("HTTP/1.1 ", int64(status), 10, " ")
	w.writer.text(http.StatusText(status), "\r\n")
	w.writer.fields(header)
}

func (w *reply) interim(status int, header http.Header) error {
	w.head(status, header)
	w.writer.text("\r\n")
	return w.writer.flush()
}

func (w *reply) Inform(status int, header http.Header) {
	// An HTTP/1.0 client would take it for the final response.
	if w.request.ProtoAtLeast(1, 1) && w.interim(status, header) != nil {
		w.conn.input.gone()
	}
}

func (w *reply) Begin(head *message.Head) {
	modern := w.request.ProtoAtLeast(1, 1)
	w.hasBody, w.remaining = message.HasBody(w.request.Method, head.Status), head.Length
	if modern && w.hasBody && head.Trailers != "" {
		w.remaining = -1 // Only a chunked body has trailers.
	}
	w.head(head.Status, head.Header)
	switch {
	case !message.HasBody(http.MethodGet, head.Status):
	case w.remaining >= 0, w.hasBody && modern:
		w.writer.framing(w.remaining, head.Trailers)
	default:
		w.untilClose = w.hasBody
	}

	// The unread rest of a body would precede the next request.
	w.closeAfter = w.closeAfter || w.untilClose || !w.conn.input.bodyEnded.Load() || w.conn.config.Closing.Err() != nil
	switch {
	case w.closeAfter:
		w.writer.text("Connection: close\r\n")
	case !modern:
		w.writer.text("Connection: keep-alive\r\n")
	}
	w.writer.text("\r\n")
}

// fit returns what to send of a part. Any more or less than was declared would run into the next response.
func (w *reply) fit(p []byte, last bool) ([]byte, error) {
	switch length := int64(len(p)); {
	case !w.hasBody:
		return nil, nil
	case w.remaining < 0:
	case length > w.remaining, last && length < w.remaining:
		return nil, errLength
	default:
		w.remaining -= length
	}
	return p, nil
}

func (w *reply) Write(p []byte) error {
	p, err := w.fit(p, false)
	if err != nil {
		return err
	}
	return w.writer.write(p)
}

func (w *reply) End(p []byte, trailer http.Header) error {
	p, err := w.fit(p, true)
	if err == nil {
		err = w.writer.end(p, trailer)
	}
	w.ended = err == nil
	return err
}

func (w *reply) Upgrade(header http.Header) ([]byte, error) {
	w.conn.input.endRequest()
	w.ended, w.closeAfter = true, true
	return w.conn.input.takeBuffered(), w.interim(http.StatusSwitchingProtocols, header)
}
