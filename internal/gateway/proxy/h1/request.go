package h1

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// refusal is the answer to what cannot be served as a request.
type refusal struct {
	status int
	cause  error
}

func (r *refusal) Error() string { return r.cause.Error() }

var errHeadTooLarge = &refusal{http.StatusRequestHeaderFieldsTooLarge, errors.New("the request's headers are too large")}

func badRequest(cause string) error { return &refusal{http.StatusBadRequest, errors.New(cause)} }

// readRequest fails with a *refusal, or with the connection's error.
func (in *input) readRequest() (*http.Request, error) {
	in.phase, in.readErr, in.head = readingHead, nil, append(in.head[:0], peekBuffered(in.reader)...)
	if in.afterPost {
		// Some clients end a body with a line break that they do not count. net/http forgives as much.
		start, _ := in.reader.Peek(4) // ReadRequest meets the error again.
		_, _ = in.reader.Discard(len(start) - len(bytes.TrimLeft(start, "\r\n")))
	}

	r, err := in.parse()
	if in.timed = false; err != nil {
		return nil, err
	}
	in.afterPost = r.Method == http.MethodPost
	in.beginBody(r)
	return r, nil
}

func (in *input) parse() (*http.Request, error) {
	if _, err := in.reader.Peek(1); err != nil {
		return nil, err
	}
	if r := in.plain.readRequest(in.reader); r != nil {
		return r, nil
	}
	r, err := http.ReadRequest(in.reader)
	switch {
	case in.readErr != nil:
		return nil, in.readErr
	case err != nil:
		return nil, unparsable(err)
	}
	return r, check(r, in.head[:len(in.head)-in.reader.Buffered()])
}

// unparsable keeps of net/http's error what precedes the client's words, which may hold credentials.
func unparsable(err error) error {
	cause, _, _ := strings.Cut(err.Error(), `"`)
	cause, _, _ = strings.Cut(cause, ":")
	if strings.Contains(cause, "transfer encoding") {
		return &refusal{http.StatusNotImplemented, errors.New(strings.TrimSpace(cause))}
	}
	return &refusal{http.StatusBadRequest, fmt.Errorf("the request cannot be parsed: %s", strings.TrimSpace(cause))}
}

// check adds to http.ReadRequest what net/http's server does, and what RFC 9112 asks for beyond that. It needs the head
// as it was sent, since the parser removes the fields in question.
func check(r *http.Request, head []byte) error {
	if r.ProtoMajor != 1 {
		return &refusal{http.StatusHTTPVersionNotSupported, errors.New("the request's version of HTTP is not supported")}
	}
	for name := range r.Header {
		// The parser lets a space before the colon pass, which others would trim.
		if !httpguts.ValidHeaderFieldName(name) {
			return badRequest("a header's name is invalid")
		}
	}
	switch modern := r.ProtoAtLeast(1, 1); {
	case !httpguts.ValidHostHeader(r.Host):
		return badRequest("the host is invalid")
	case modern && (r.Host == "" || r.URL.Host != "") && !hasField(head, "Host:"):
		return badRequest("the request has no Host header")
	case !modern && hasField(head, "Transfer-Encoding:"):
		// The parser ignores the field, and would read the body as the next request (section 6.1).
		return badRequest("an HTTP/1.0 request has a Transfer-Encoding")
	case len(r.TransferEncoding) > 0 && hasField(head, "Content-Length:"):
		// The chunks count, but a proxy in front may have gone by the length (section 6.1).
		r.Close = true
	}
	return nil
}

func hasField(head []byte, prefix string) bool {
	for line := range bytes.Lines(head) {
		if len(line) >= len(prefix) && strings.EqualFold(string(line[:len(prefix)]), prefix) {
			return true
		}
	}
	return false
}
