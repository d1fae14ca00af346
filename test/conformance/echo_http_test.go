package conformance

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/websocket"
	"sigs.k8s.io/gateway-api/conformance/utils/roundtripper"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

func (e echo) serveHTTP(ctx context.Context, l net.Listener) error {
	return serveUntil(ctx, l, &http.Server{Handler: e})
}

// serveH2C refuses HTTP/1.1, which is how the suite knows that HTTP/2 was spoken.
func (e echo) serveH2C(ctx context.Context, l net.Listener) error {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return serveUntil(ctx, l, &http.Server{Handler: e, Protocols: protocols})
}

func serveUntil(ctx context.Context, l net.Listener, server *http.Server) error {
	defer context.AfterFunc(ctx, func() { server.Close() })()
	return server.Serve(l)
}

// attempts counts the requests with each uuid.
var attempts sync.Map

// failureFor returns responseCode until a request has failed succeedAfter times, and otherwise zero.
func failureFor(query url.Values) (status int) {
	failures, err := strconv.Atoi(query.Get("succeedAfter"))
	if err != nil {
		return 0
	}
	if count, _ := attempts.LoadOrStore(query.Get("uuid"), new(atomic.Int32)); int(count.(*atomic.Int32).Add(1)) <= failures {
		status, _ = strconv.Atoi(query.Get("responseCode"))
	}
	return status
}

func (e echo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.logs.record(e.pod, r)
	if r.URL.Path == "/ws" {
		websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }).ServeHTTP(w, r)
		return
	}
	if delay, err := time.ParseDuration(r.URL.Query().Get("delay")); err == nil && !lab.Sleep(r.Context(), delay) {
		return
	}
	if status := failureFor(r.URL.Query()); status != 0 {
		w.WriteHeader(status)
		return
	}

	// The suite asks for response headers as name:value pairs, and expects them in
	// the case that it wrote and on one line for each name.
	for pair := range strings.SplitSeq(strings.Join(r.Header.Values("X-Echo-Set-Header"), ","), ",") {
		if name, value, ok := strings.Cut(strings.TrimSpace(pair), ":"); ok {
			w.Header()[name] = []string{strings.Join(append(w.Header()[name], value), ",")}
		}
	}
	w.Header().Set("Content-Type", "application/json")
	seen := roundtripper.CapturedRequest{
		Path:      r.RequestURI,
		Host:      r.Host,
		Method:    r.Method,
		Protocol:  r.Proto,
		Headers:   r.Header,
		Namespace: e.pod.Namespace,
		Pod:       e.pod.Name,
	}
	if r.TLS != nil {
		seen.TLS.ServerName = r.TLS.ServerName
	}
	_ = json.NewEncoder(w).Encode(seen)
}
