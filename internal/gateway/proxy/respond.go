package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// answer sends a response of the proxy's own, without a body.
func (x *exchange) answer(status int) {
	x.status = status
	x.finishHeader()
	x.w.WriteHeader(status)
}

// finishHeader makes the changes that every response gets, whether an endpoint's or the proxy's own.
func (x *exchange) finishHeader() {
	header := x.w.Header()
	for _, editors := range [...][]table.ResponseEditor{x.filters[0].Response, x.filters[1].Response, x.filters[0].LastResponse} {
		for _, f := range editors {
			f.EditResponse(&x.filtered, header)
		}
	}
	if x.cookie != nil && x.failure == noFailure && !setsCookie(header, x.cookie.Name) {
		header.Add("Set-Cookie", x.cookie.String())
	}
	// In HTTP/1.1 the unread rest of a body would precede the next request. In HTTP/2 net/http turns the header
	// into a GOAWAY.
	if x.socket.retired.Load() || x.r.ProtoMajor == 1 && x.body != nil && !x.body.ended.Load() {
		header.Set("Connection", "close")
	}
}

func (x *exchange) respond(ctx context.Context, response *http.Response) {
	removeHopByHop(response.Header)
	header := x.w.Header()
	// Present but empty keeps net/http from guessing one.
	header["Content-Type"] = nil
	maps.Copy(header, response.Header)
	for name := range response.Trailer {
		header.Add("Trailer", name)
		delete(header, "Content-Length") // In HTTP/1.1 only a chunked body has trailers.
	}
	x.answer(response.StatusCode)

	if x.copyBody(ctx, response); x.failure == noFailure {
		for name, values := range response.Trailer {
			header[http.TrailerPrefix+name] = values
		}
	}
}

// copyBody passes on each part of a body before it waits for the next. The last part is left to net/http, which can
// then send a short response in one write, and a gRPC error in the one frame that its clients expect.
func (x *exchange) copyBody(ctx context.Context, response *http.Response) {
	var buffer copyBuffer
	defer buffer.release()

	// The client of a watch needs the headers before the first event.
	if response.ContentLength < 0 && !x.send(nil, true) {
		return
	}
	for {
		part, err := buffer.read(response.Body)
		ended := errors.Is(err, io.EOF)
		if !x.send(part, !ended) || ended {
			return
		}
		if err != nil {
			x.failRequest(ctx, err)
			return
		}
	}
}

// send writes to the client, and reports whether it could.
func (x *exchange) send(p []byte, more bool) bool {
	control := http.NewResponseController(x.w)
	// An HTTP/2 client can stall one stream while its connection stays active. The deadline is left running after the
	// last part, for the flush that follows the handler. Setting it fails only for an unknown ResponseWriter.
	if x.r.ProtoMajor == 2 {
		_ = control.SetWriteDeadline(time.Now().Add(x.proxy.limits.StallTimeout))
		if more {
			defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
		}
	}

	var err error
	if len(p) > 0 {
		var n int
		n, err = x.w.Write(p)
		x.countSent(int64(n))
	}
	if err == nil && more {
		err = control.Flush()
	}
	switch {
	case err == nil:
		return true
	case x.proxy.ctx.Err() != nil:
		x.failure = shuttingDown
	case errors.Is(err, os.ErrDeadlineExceeded):
		x.failure = slowClient
	default:
		x.failure = clientGone
	}
	return false
}

func setsCookie(header http.Header, name string) bool {
	for _, line := range header["Set-Cookie"] {
		if cookie, err := http.ParseSetCookie(line); err == nil && cookie.Name == name {
			return true
		}
	}
	return false
}
