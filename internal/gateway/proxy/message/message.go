// Package message has the requests and responses that pass between the proxy and the packages for each version of
// HTTP. Those only carry bytes, so routing, filters, balancing and logging are written once.
package message

import (
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// MaxResponseHeaderBytes bounds the headers that an endpoint may send.
const MaxResponseHeaderBytes = 1 << 20

// ErrIgnored marks the failure of a request that the endpoint has said it did not act on (RFC 9113, section 8.7).
var ErrIgnored = errors.New("the endpoint ignored the request")

// ErrHeadersTooLarge marks a request that was not sent, because the endpoint has said that it takes none so large.
var ErrHeadersTooLarge = errors.New("the headers exceed the endpoint's limit")

// Request is a request in the form in which it is sent to an endpoint.
type Request struct {
	Method string
	Host   string
	// Target is the escaped path, with the query if there is one.
	Target string
	// Header's framing fields have no effect on the framing.
	Header http.Header

	// Body is the whole body, unless Stream is set.
	Body []byte
	// Stream is a body of StreamLength bytes, or of unknown length if that is negative. Another goroutine reads it, and
	// may still do so when the response has been closed.
	Stream       Stream
	StreamLength int64
	// Trailers are the names of the Stream's trailers, as in a Trailer header.
	Trailers string

	// Informer, unless it is nil, is given the informational responses that precede the final one.
	Informer Informer
}

// Stream is a body that is still arriving.
type Stream interface {
	io.Reader
	// Trailer may be called once Read has returned io.EOF.
	Trailer() http.Header
}

// An Informer takes informational (1xx) responses.
type Informer interface {
	Inform(status int, header http.Header)
}

// Head is all of a response that precedes the body.
type Head struct {
	Status int
	// Header's framing fields have no effect on the framing.
	Header http.Header
	// Length is negative if it is unknown. The response to a HEAD has that of the body which it leaves out.
	Length int64
	// Trailers are the names of the trailers that have been announced, as in a Trailer header.
	Trailers string
}

// Response is an endpoint's final response. It has either a Body or a Tunnel, which the receiver must close.
type Response struct {
	Head
	Body Body
	// Tunnel is the connection after a 101. Pending arrived with the response, and precedes what is read from it.
	Tunnel  net.Conn
	Pending []byte
}

// Body is the body of a Response.
type Body interface {
	Stream
	// Ready reports whether some of the body, or its end, has arrived and is yet to be read.
	Ready() bool
	// Close must be called once. Nothing of the Response may be used afterwards.
	Close()
}

// HasBody reports whether a response goes on after its head (RFC 9110, section 6.4.1).
func HasBody(method string, status int) bool {
	return method != http.MethodHead && status != http.StatusNoContent && status != http.StatusNotModified
}

// ValidLine reports whether a method, a target and a host can be sent without changing the meaning of a request's
// first lines. HTTP/2 can carry some that cannot.
func ValidLine(method, target, host string) bool {
	return httpguts.ValidHeaderFieldName(method) && httpguts.ValidHostHeader(host) && target != "" &&
		!strings.ContainsFunc(target, func(r rune) bool { return r <= ' ' || r == 0x7f })
}

// EachField calls write with those of a header's fields that can be sent as they are. It leaves out the framing, which
// must be derived from the body that is really sent.
func EachField(header http.Header, write func(name, value string)) {
	for name, values := range header {
		switch name {
		case "Host", "Content-Length", "Transfer-Encoding", "Trailer":
			continue
		}
		if !httpguts.ValidHeaderFieldName(name) {
			continue
		}
		for _, value := range values {
			if httpguts.ValidHeaderFieldValue(value) {
				write(name, value)
			}
		}
	}
}

// Names lists the names of trailers, as in a Trailer header.
func Names(trailer http.Header) string {
	var names []string
	for name := range trailer {
		if httpguts.ValidHeaderFieldName(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
