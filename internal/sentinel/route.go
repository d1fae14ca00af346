package sentinel

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// maxOffers bounds the relays that wait to be used.
const maxOffers = 16

var errNoRoute = errors.New("no agent reaches the API server either")

// route is a writer's way to the API server: direct if it can be, and otherwise through the
// agent of any node that is still connected. TLS ends at the server either way.
type route struct {
	direct witness.Dial
	period time.Duration
	ask    func() // for offers

	tls       *tls.Config
	transport *http.Transport
	offers    chan net.Conn
	logErrors rate.Sometimes
	// open ends with the writer. The transport's dials and connections would outlast it.
	open  context.Context
	close context.CancelFunc

	relays atomic.Int32 // in use
	skew   atomic.Int64 // how far the server's clock is ahead
}

func newRoute(direct witness.Dial, period time.Duration, ask func()) *route {
	r := &route{direct: direct, period: period, ask: ask, offers: make(chan net.Conn, maxOffers), logErrors: rate.Sometimes{Interval: time.Minute}}
	r.open, r.close = context.WithCancel(context.Background())
	return r
}

func (r *route) configure(cluster *rest.Config) (*rest.Config, error) {
	secure, err := rest.TLSConfigFor(cluster)
	if err != nil {
		return nil, err
	}
	r.tls = cmp.Or(secure, &tls.Config{})
	r.tls.NextProtos = []string{"h2", "http/1.1"}
	r.transport = &http.Transport{
		DialTLSContext:    r.dial,
		ForceAttemptHTTP2: true,
		// By default it takes 45 s to notice that a connection has fallen silent.
		HTTP2: &http.HTTP2Config{SendPingTimeout: r.period / 4, PingTimeout: r.period / 2},
	}
	cluster = rest.CopyConfig(cluster)
	cluster.Transport, cluster.TLSClientConfig, cluster.Dial = r, rest.TLSClientConfig{}, nil
	return cluster, nil
}

// RoundTrip has a read wait for a route. An informer that got the error would back off for
// up to a minute, and so miss the first node that returns.
func (r *route) RoundTrip(req *http.Request) (*http.Response, error) {
	for {
		resp, err := r.transport.RoundTrip(req)
		if err == nil {
			if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
				r.skew.Store(int64(time.Until(date)))
			}
			return resp, nil
		}
		if !errors.Is(err, errNoRoute) || req.Method != http.MethodGet || r.open.Err() != nil || req.Context().Err() != nil {
			return nil, err
		}
	}
}

// WrappedRoundTripper keeps client-go from logging each request that times out.
func (r *route) WrappedRoundTripper() http.RoundTripper { return r.transport }

// serverTime is by the control plane's clock, which the policy goes by. A node's is not trusted.
func (r *route) serverTime() time.Time { return time.Now().Add(time.Duration(r.skew.Load())) }

// offer takes over a connection on which an agent relays.
func (r *route) offer(conn net.Conn) {
	_ = conn.SetDeadline(time.Time{})
	select {
	case r.offers <- r.own(conn, func() {}):
	default:
		conn.Close()
	}
}

// dial takes at least half a period to fail.
func (r *route) dial(request context.Context, _, address string) (net.Conn, error) {
	log := klog.FromContext(request)
	conn, err := r.dialDirect(address)
	if err == nil {
		return conn, nil
	}
	r.logErrors.Do(func() { log.Error(err, "Cannot reach the API server; trying through the agents") })
	r.ask()

	// Offers are tried side by side: anyone can make one, and then stall.
	var trying sync.WaitGroup
	defer trying.Wait()
	ctx, cancel := context.WithTimeout(r.open, r.period/2)
	defer cancel()
	relayed := make(chan *tls.Conn)
	for {
		select {
		case offered := <-r.offers:
			trying.Go(func() {
				if conn, err := r.useRelay(klog.NewContext(ctx, log), offered, address); err == nil {
					select {
					case relayed <- conn:
					case <-ctx.Done():
						conn.Close()
					}
				}
			})
		case conn := <-relayed:
			return conn, nil
		case <-ctx.Done():
			return nil, fmt.Errorf("%w, and %w", err, errNoRoute)
		}
	}
}

func (r *route) dialDirect(address string) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(r.open, r.period/4)
	defer cancel()
	conn, err := r.direct(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return r.handshake(r.open, r.own(conn, func() {}), address)
}

// useRelay gives the relay up as soon as the direct way works again. The relay's node
// could be the next to die, and would take the connection with it.
func (r *route) useRelay(ctx context.Context, offered net.Conn, address string) (*tls.Conn, error) {
	inUse, closed := context.WithCancel(r.open)
	relay := r.own(offered, closed)
	conn, err := r.handshake(ctx, relay, address)
	if err != nil {
		return nil, err
	}
	r.relays.Add(1)
	go func() {
		defer r.relays.Add(-1)
		for worker.Sleep(inUse, r.period) == nil {
			if direct, err := r.dialDirect(address); err == nil {
				klog.FromContext(ctx).Info("The API server can be reached directly again")
				direct.Close()
				relay.Close()
			}
		}
	}()
	return conn, nil
}

// handshake is what shows that a route works: a load balancer may accept a connection, and
// have nowhere to take it. It closes conn if it fails.
func (r *route) handshake(ctx context.Context, conn net.Conn, address string) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, r.period/2)
	defer cancel()
	config := r.tls.Clone()
	host, _, _ := net.SplitHostPort(address) // It has been dialled.
	config.ServerName = cmp.Or(config.ServerName, host)
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secure, nil
}

// own returns conn as one that ends with the route, and calls closed when it does.
func (r *route) own(conn net.Conn, closed func()) net.Conn {
	forget := context.AfterFunc(r.open, func() { conn.Close() })
	return ownedConn{conn, sync.OnceFunc(func() {
		forget()
		closed()
	})}
}

type ownedConn struct {
	net.Conn
	closed func()
}

func (c ownedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
