package message

import (
	"context"
	"net/http"
	"time"
)

// Linger is how long a connection that has said all it had to is still read from. Closing one with bytes unread resets
// it, which can cost the peer the last response.
const Linger = 500 * time.Millisecond

// ServerConfig is how clients' connections are served.
type ServerConfig struct {
	// MaxHeaderBytes bounds a request's line and headers, and HeaderTimeout the time for them.
	MaxHeaderBytes int
	HeaderTimeout  time.Duration
	// StallTimeout is how long a client may send none of its body, or take none of an HTTP/2 response.
	StallTimeout time.Duration
	IdleTimeout  time.Duration
	// Closing ends when the connections should close, each as soon as it has no request.
	Closing context.Context
	// Go runs a function in another goroutine.
	Go func(func())
}

// Handler serves one client's connection.
type Handler interface {
	// Serve answers a request. A response that it has not ended when it returns is broken off, so that the client cannot
	// take a part for the whole. ctx ends when the client has gone.
	//
	// Another goroutine may read the body, but nothing may use r after Serve has returned. Closing the body interrupts a Read. One that
	// the client has stalled fails with os.ErrDeadlineExceeded.
	Serve(ctx context.Context, w Responder, r *http.Request)
	// Malformed is told of what was refused with a status before it became a request.
	Malformed(status int, cause error)
}

// Responder sends one response. Its errors are os.ErrDeadlineExceeded if the client has stalled.
type Responder interface {
	Informer
	// Begin sets the head, which goes out with the next Write or End and must not change until then.
	Begin(*Head)
	// Write sends a part of the body, which may be empty, without waiting for more.
	Write(p []byte) error
	// End sends the last part. Trailers are dropped if the client cannot take them.
	End(p []byte, trailer http.Header) error
	// Upgrade sends a 101 in place of all the above, and returns what has been read beyond the request. The handler may
	// then use the connection until it returns.
	Upgrade(http.Header) (pending []byte, err error)

	// CloseAfter asks the client for no more requests on this connection. It must precede Begin.
	CloseAfter()
	// AllowPauses lifts the stall timeout from the request's body, where the protocol multiplexes.
	AllowPauses()
}
