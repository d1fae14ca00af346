package proxy

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/upstream"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// exchange is one request on its way to an endpoint, and the response on its way back.
type exchange struct {
	requestRecord
	socket *socket
	conn   *clientConn
	w      http.ResponseWriter
	r      *http.Request
	body   *requestBody // nil if the request has none

	matched match.Request
	// filtered is what the filters see and change.
	filtered table.Request
	// The rule's filters come before the target's.
	filters [2]*table.Filters
	cookie  *http.Cookie // of affinity, if the client needs one
	out     upstream.Request
	status  int // zero until the response has begun
}

// ServeHTTP routes a request by the socket's current portConfig.
func (s *socket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p := s.proxy
	if !p.traffic.begin() {
		panic(http.ErrAbortHandler)
	}
	defer p.traffic.end()

	conn := r.Context().Value(connKey{}).(*clientConn)
	x := &exchange{
		requestRecord: requestRecord{proxy: p, began: time.Now(), client: p.trusted.client(conn.peer, r.Header), meter: &p.metrics.unrouted},
		socket:        s,
		conn:          conn,
		w:             w,
		r:             r,
		filters:       [2]*table.Filters{noFilters, noFilters},
	}
	if r.ContentLength != 0 {
		x.body = newRequestBody(x)
		defer x.body.finish()
	}

	switch peer := conn.peer.Addr(); {
	case r.ProtoMajor == 1: // one to a connection, and those are limited
		x.serve()
	case p.admit(&p.streams, peer):
		defer p.streams.release(clientOf(peer))
		x.serve()
	default:
		x.failure = overloaded
	}

	brokeOff := x.failure != noFailure && x.status != 0 && x.status != http.StatusSwitchingProtocols
	if x.status == 0 {
		x.status = failures[x.failure].status
		x.finishHeader()
		x.failure.answer(w, r)
	}
	x.reportRequest(r, x.matched.Path, x.status)
	if brokeOff {
		// Returning would end the response properly, and the client would take a part for the whole.
		panic(http.ErrAbortHandler)
	}
}

// serve either begins a response, or names a failure, or both.
func (x *exchange) serve() {
	if !x.parse() {
		x.failure = badRequest
		return
	}
	l, refusal := x.findListener()
	if x.failure = refusal; refusal != noFailure {
		return
	}
	x.listener = l.name
	// First, so that rules see the forwarding headers that the backend will.
	upgrade := x.sanitizeRequest()
	found, ok := l.rules.Find(&x.matched)
	if !ok {
		x.failure = noRoute
		return
	}

	rule := found.Rule
	x.filters[0] = &rule.Filters
	x.filtered = table.Request{
		HTTP: x.r, Scheme: x.scheme(), Hostname: x.matched.Hostname, Port: l.port, Host: x.r.Host, Path: x.matched.Path, Rest: found.Rest,
	}
	x.setTarget(rule.targets, &rule.targets.none)
	for _, f := range rule.Filters.Answer {
		if status := f.Answer(&x.filtered, x.w.Header()); status != 0 {
			x.answer(status)
			return
		}
	}
	target := rule.targets.next()
	x.setTarget(rule.targets, target)
	x.filters[1] = target.filters
	x.forward(rule, upgrade)
}

func (x *exchange) parse() bool {
	r := x.r
	// EscapedPath alone would decode an escaped slash in a path that also has a character that needs escaping.
	escaped := r.URL.RawPath
	if escaped == "" {
		escaped = cmp.Or(r.URL.EscapedPath(), "/")
	}
	path, err := match.NormalPath(escaped)
	x.matched = match.Request{
		Hostname:  match.Hostname(r.Host),
		Authority: r.Host,
		Path:      path,
		Method:    r.Method,
		RawQuery:  r.URL.RawQuery,
		Header:    r.Header,
	}
	return err == nil && r.Method != http.MethodConnect && r.URL.Opaque == "" &&
		upstream.ValidLine(r.Method, r.RequestURI, r.Host)
}

func (x *exchange) findListener() (*listener, failure) {
	config, handshake := x.socket.config.Load(), x.conn.termination
	l := config.listeners.Best(x.matched.Hostname)
	switch {
	case l == nil:
		return nil, noRoute
	case handshake == nil && l.protocol == table.HTTP:
		return l, noFailure
	case handshake != nil && l != config.listeners.Best(x.conn.serverName):
		// The handshake was another listener's, with its certificate and its demands on the client.
		return nil, misdirected
	case handshake != nil && l.protocol == table.HTTPS && x.conn.satisfies(l.tls.validation, x.r.TLS):
		return l, noFailure
	default:
		// The listener has changed since the connection was made. A new connection will fit it.
		x.w.Header().Set("Connection", "close")
		return nil, misdirected
	}
}

func (x *exchange) forward(rule *rule, upgrade string) {
	if x.backend == nil {
		x.failure = invalidBackend
		return
	}
	spec := x.backend.current.Load().spec
	ctx := x.r.Context()
	if timeout := shortest(rule.Timeouts.Request, rule.Timeouts.BackendRequest, spec.Policy.Timeout); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, x.began.Add(timeout))
		defer cancel()
	}

	var pin affinity
	pin, x.cookie = requestAffinity(spec.Policy.Affinity, x.r, x.client)
	if x.cookie != nil {
		x.cookie.Secure = x.filtered.Scheme == "https"
	}
	x.prepare(upgrade)
	x.out.HTTP2 = upgrade == "" && (rule.route.GRPC || spec.Protocol == table.HTTP2)
	if x.body != nil && !x.body.attach(ctx, &x.out, len(rule.mirrors) > 0) {
		x.failure = cmp.Or(x.body.failure(), timedOut)
		return
	}
	switch {
	case len(rule.mirrors) == 0 || upgrade != "":
	case x.out.Stream == nil:
		x.mirror(rule)
	default:
		defer x.mirror(rule)
	}

	var (
		response *http.Response
		err      error
	)
	x.endpoint, err = x.backend.attempt(ctx, pin, func(e *endpoint) (err error) {
		response, err = e.pool.Load().RoundTrip(ctx, &x.out) //nolint:bodyclose // It is closed below.
		return err
	})
	if err != nil {
		x.failRequest(ctx, err)
		return
	}
	defer response.Body.Close()
	if tunnel, ok := response.Body.(*upstream.Tunnel); ok {
		x.switchProtocols(response, tunnel, upgrade)
	} else {
		x.respond(ctx, response)
	}
}

// failRequest blames the client if it was its body that broke.
func (x *exchange) failRequest(ctx context.Context, err error) {
	if x.body != nil {
		x.failure = x.body.failure()
	}
	if x.failure == noFailure {
		x.fail(ctx, err)
	}
}

// prepare makes the outgoing request, except for its body.
func (x *exchange) prepare(upgrade string) {
	r := x.r
	for _, filters := range x.filters {
		for _, f := range filters.Request {
			f.EditRequest(&x.filtered)
		}
	}
	x.out = upstream.Request{Method: r.Method, Host: x.filtered.Host, Target: x.filtered.Path + x.filtered.Query(), Header: r.Header}
	if upgrade != "" {
		r.Header.Set("Connection", "Upgrade")
		r.Header.Set("Upgrade", upgrade)
	}
}

// shortest returns the least of the timeouts that are set, or zero.
func shortest(timeouts ...time.Duration) time.Duration {
	var least time.Duration
	for _, timeout := range timeouts {
		if timeout > 0 && (least == 0 || timeout < least) {
			least = timeout
		}
	}
	return least
}
