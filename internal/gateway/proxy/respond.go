package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/buffer"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

func (x *exchange) ownHeader() http.Header {
	if x.header == nil {
		x.header = http.Header{}
	}
	return x.header
}

// answer sends a response of the proxy's own.
func (x *exchange) answer(status int, text string) {
	head := &message.Head{Status: status, Header: x.ownHeader(), Length: int64(len(text))}
	if !x.grpc {
		head.Header.Set("Content-Length", strconv.Itoa(len(text)))
	}
	x.begin(head)
	_ = x.w.End([]byte(text), nil) // The record is about why there was no other answer.
}

// answerFailure tells the client the kind of failure and no more, since an error's text can name an endpoint.
func (x *exchange) answerFailure() {
	header, status := x.ownHeader(), failures[x.failure].status
	switch {
	case x.failure == clientGone:
	case x.grpc:
		x.failure.setGRPCStatus(header).Set("Content-Type", "application/grpc")
		x.answer(http.StatusOK, "")
	default:
		header.Set("Content-Type", "text/plain; charset=utf-8")
		header.Set("X-Content-Type-Options", "nosniff")
		x.answer(status, x.failure.text()+"\n")
	}
	x.status = status
}

// Inform passes on an endpoint's informational response.
func (x *exchange) Inform(status int, header http.Header) {
	removeHopByHop(header)
	x.w.Inform(status, header)
}

func (x *exchange) begin(head *message.Head) {
	x.status = head.Status
	x.finishHeader(head.Header)
	if x.conn.socket.retired.Load() {
		x.w.CloseAfter()
	}
	x.w.Begin(head)
}

// finishHeader makes the changes that every response gets, whether an endpoint's or the proxy's own.
func (x *exchange) finishHeader(header http.Header) {
	for name, values := range x.header {
		if header[name] == nil {
			header[name] = values
		}
	}
	if !x.grpc && header["Date"] == nil { // RFC 9110, section 6.6.1
		header["Date"] = []string{time.Now().UTC().Format(http.TimeFormat)}
	}
	for _, editors := range [...][]table.ResponseEditor{x.filters[0].Response, x.filters[1].Response, x.filters[0].LastResponse} {
		for _, f := range editors {
			f.EditResponse(&x.filtered, header)
		}
	}
	if x.cookie != nil && x.failure == noFailure && !setsCookie(header, x.cookie.Name) {
		header.Add("Set-Cookie", x.cookie.String())
	}
}

// respond passes on each part of a body before it waits for the next. The head goes with the first part and the end
// with the last, so a short response takes one write.
func (x *exchange) respond(ctx context.Context, response *message.Response) {
	if x.body != nil {
		x.body.commit()
	}
	removeHopByHop(response.Header)
	x.begin(&response.Head)

	body := response.Body
	// The client of a watch needs the head before the first event.
	if response.Length < 0 && !body.Ready() && !x.sent(nil, x.w.Write(nil)) {
		return
	}
	var parts buffer.Reader
	defer parts.Release()
	for {
		switch part, err := parts.Next(body); {
		case errors.Is(err, io.EOF):
			trailer := body.Trailer()
			if x.grpc {
				x.judge(http.StatusOK, trailer)
			}
			x.sent(part, x.w.End(part, trailer))
			return
		case !x.sent(part, x.w.Write(part)):
			return
		case err != nil:
			x.breakOff(ctx, err, response.Length)
			return
		}
	}
}

// breakOff leaves the response unended, so that the client cannot take a part for the whole. gRPC can say why.
func (x *exchange) breakOff(ctx context.Context, err error, length int64) {
	if x.failRequest(ctx, err); x.failure == badResponse && x.grpc {
		x.endpoint.failed(x.failure.String())
	}
	if x.grpc && length < 0 {
		_ = x.w.End(nil, x.failure.setGRPCStatus(http.Header{})) // The request has failed either way.
	}
}

// sent takes the result of a write to the client, and reports whether it has succeeded.
func (x *exchange) sent(part []byte, err error) bool {
	switch {
	case err == nil:
		x.countSent(int64(len(part)))
		return true
	case x.proxy.ctx.Err() != nil:
		x.failure = shuttingDown
	case errors.Is(err, os.ErrDeadlineExceeded):
		x.failure = slowClient
	default:
		x.failure, x.cause = clientGone, err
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
