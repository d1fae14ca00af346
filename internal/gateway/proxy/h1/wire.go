// Package h1 carries HTTP/1.1, from clients and to endpoints.
//
// It stands in for net/http's Server and Transport, which hand each request between several goroutines. Messages
// are parsed by http.ReadRequest and http.ReadResponse, except for those that leave nothing to interpretation.
package h1

import (
	"bufio"
	"net"
	"net/http"
	"strconv"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/buffer"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

// writer frames messages. What it is given in one go leaves in one write.
type writer struct {
	conn    net.Conn
	out     *buffer.Buffer // nil unless something waits to be sent
	chunked bool
}

func (w *writer) text(texts ...string) {
	if w.out == nil {
		w.out = buffer.New()
	}
	w.out.Append(texts...)
}

func (w *writer) number(before string, n int64, base int, after string) {
	w.text(before)
	w.out.Bytes = append(strconv.AppendInt(w.out.Bytes, n, base), after...)
}

func (w *writer) fields(header http.Header) {
	message.EachField(header, func(name, value string) { w.text(name, ": ", value, "\r\n") })
}

// framing declares a body, and chunks it if its length is negative.
func (w *writer) framing(length int64, trailers string) {
	if w.chunked = length < 0; !w.chunked {
		w.number("Content-Length: ", length, 10, "\r\n")
		return
	}
	w.text("Transfer-Encoding: chunked\r\n")
	if trailers != "" {
		w.text("Trailer: ", trailers, "\r\n")
	}
}

// write sends a part of the body, and all that precedes it.
func (w *writer) write(p []byte) error {
	if w.out == nil && !w.chunked && len(p) > 0 {
		_, err := w.conn.Write(p)
		return err
	}
	w.part(p)
	return w.flush()
}

// end is write for the last part.
func (w *writer) end(p []byte, trailer http.Header) error {
	if !w.chunked {
		return w.write(p)
	}
	w.part(p)
	w.text("0\r\n")
	w.fields(trailer)
	w.text("\r\n")
	w.chunked = false
	return w.flush()
}

func (w *writer) part(p []byte) {
	switch {
	case len(p) == 0:
	case w.chunked:
		w.number("", int64(len(p)), 16, "\r\n")
		w.out.Bytes = append(append(w.out.Bytes, p...), "\r\n"...)
	default:
		w.out.Bytes = append(w.out.Bytes, p...)
	}
}

func (w *writer) flush() error {
	if w.out == nil {
		return nil
	}
	_, err := w.conn.Write(w.out.Bytes)
	w.out.Release()
	w.out = nil
	return err
}

// peekBuffered returns what has arrived and is yet to be read. It is valid until the next read.
func peekBuffered(r *bufio.Reader) []byte {
	buffered, _ := r.Peek(r.Buffered()) // What is buffered can always be had.
	return buffered
}
