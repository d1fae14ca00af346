package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/upstream"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// exchange is one request on its way to an endpoint, and the response on its way back.
type exchange struct {
	requestRecord
	conn *clientConn
	w    message.Responder
	r    *http.Request
	body *requestBody // nil if the request has none
	grpc bool

	added   [4]string // the values of the headers that every request gets
	matched match.Request
	rule    *rule
	// filtered is what the filters see and change.
	filtered table.Request
	// The rule's filters come before the target's.
	filters [2]*table.Filters
	upgrade string // the protocol that the client asks for, if any
	pin     affinity
	cookie  *http.Cookie // of affinity, if the client needs one
	out     upstream.Request
	ignored int // how often an endpoint has ignored the request

	// header is what filters have put into the response before there was one. It is mostly nil.
	header http.Header
	status int // zero until the response has begun
}

// exchanges spare the collector a third of what a request would allocate.
var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// Serve routes a request by the socket's current portConfig.
func (c *clientConn) Serve(ctx context.Context, w message.Responder, r *http.Request) {
	p := c.socket.proxy
	x := exchanges.Get().(*exchange)
	*x = exchange{
		requestRecord: requestRecord{proxy: p, began: time.Now(), client: p.trusted.client(c.peer, r.Header), meter: &p.metrics.unrouted},
		conn:          c,
		w:             w,
		r:             r,
		grpc:          isGRPC(r),
		filters:       [2]*table.Filters{noFilters, noFilters},
	}
	if r.ContentLength != 0 {
		x.body = &requestBody{x: x}
		defer x.body.finish()
	}

	switch peer := c.peer.Addr(); {
	case r.ProtoMajor == 1: // one to a connection, and those are limited
		x.serve(ctx)
	case p.admit(&p.streams, peer):
		defer p.streams.release(clientOf(peer))
		x.serve(ctx)
	default:
		x.failure = overloaded
	}
	if x.status == 0 {
		x.answerFailure()
	}
	x.reportRequest(r, x.matched.Path, x.status)
	if x.body == nil { // Otherwise an upload's goroutine may still have it.
		exchanges.Put(x)
	}
}

// Malformed reports what did not get as far as Serve.
func (c *clientConn) Malformed(status int, cause error) {
	p := c.socket.proxy
	rec := requestRecord{proxy: p, began: time.Now(), client: c.peer, meter: &p.metrics.unrouted, failure: badRequest, cause: cause}
	switch status {
	case http.StatusRequestTimeout:
		rec.failure = slowClient
	case http.StatusRequestHeaderFieldsTooLarge:
		rec.failure = headersTooLarge
	}
	rec.reportRequest(&http.Request{Proto: "HTTP"}, "", status)
}

// serve either begins a response, or names a failure, or both.
func (x *exchange) serve(ctx context.Context) {
	if x.r.Method == http.MethodOptions && x.r.RequestURI == "*" { // It concerns the server, and no route.
		x.answer(http.StatusOK, "")
		return
	}
	sentPath, err := x.parse()
	if err != nil {
		x.failure, x.cause = badRequest, err
		return
	}
	l, refusal := x.findListener()
	if x.failure = refusal; refusal != noFailure {
		return
	}
	x.listener = l.name
	// First, so that rules see the forwarding headers that the backend will.
	x.sanitizeRequest()
	found, ok := x.findRule(l, sentPath)
	if !ok {
		x.failure = noRoute
		return
	}

	rule := found.Rule
	x.rule, x.filters[0] = rule, &rule.Filters
	x.filtered = table.Request{
		HTTP: x.r, Scheme: x.scheme(), Hostname: x.matched.Hostname, Port: l.port, Host: x.r.Host, Path: x.matched.Path, Rest: found.Rest,
	}
	x.setTarget(rule.targets, &rule.targets.none)
	for _, f := range rule.Filters.Answer {
		if status := f.Answer(&x.filtered, x.ownHeader()); status != 0 {
			x.answer(status, "")
			return
		}
	}
	target := rule.targets.next()
	x.setTarget(rule.targets, target)
	if x.filters[1] = target.filters; x.backend == nil {
		x.failure = invalidBackend
		return
	}
	x.forward(ctx)
}

// parse returns the path as it was sent.
func (x *exchange) parse() (string, error) {
	r := x.r
	// EscapedPath alone would decode an escaped slash in a path that also has a character that needs escaping.
	sent := r.URL.RawPath
	if sent == "" {
		sent = cmp.Or(r.URL.EscapedPath(), "/")
	}
	path, err := match.NormalPath(sent)
	x.matched = match.Request{
		Hostname:  match.Hostname(r.Host),
		Authority: r.Host,
		Path:      path,
		Method:    r.Method,
		RawQuery:  r.URL.RawQuery,
		Header:    r.Header,
	}
	switch {
	case r.Method == http.MethodConnect:
		err = errors.New("CONNECT is not supported")
	case r.URL.Opaque != "" || !message.ValidLine(r.Method, r.RequestURI, r.Host):
		err = errors.New("the method, the target or the host is invalid")
	}
	return sent, err
}

func (x *exchange) findListener() (*listener, failure) {
	config, handshake := x.conn.socket.config.Load(), x.conn.termination
	l := config.listeners.Best(x.matched.Hostname)
	switch {
	case l == nil:
		return nil, noRoute
	case handshake == nil && l.protocol == table.HTTP:
		return l, noFailure
	case handshake != nil && l != config.listeners.Best(x.conn.serverName):
		// The handshake was another listener's, with its certificate and its demands on the client.
		return nil, misdirected
	case handshake != nil && l.protocol == table.HTTPS && x.conn.satisfies(l.tls.validation):
		return l, noFailure
	default:
		// The listener has changed since the connection was made. A new connection will fit it.
		x.w.CloseAfter()
		return nil, misdirected
	}
}

// findRule matches the normal path. A route that keeps paths gets the one that was sent instead, unless a backend could
// read that as another rule's.
func (x *exchange) findRule(l *listener, sentPath string) (match.Found[*rule], bool) {
	found, ok := l.rules.Find(&x.matched)
	if !ok || !found.Rule.route.KeepPaths || sentPath == x.matched.Path || strings.Contains(x.r.URL.Path+"/", "/../") {
		return found, ok
	}
	asSent := x.matched
	asSent.Path = sentPath
	if kept, ok := l.rules.Find(&asSent); ok && kept.Rule == found.Rule {
		x.matched.Path = sentPath
		return kept, true
	}
	return found, true
}
