// Package relay forwards TCP connections, and fails on demand in the two ways
// that a load balancer or a NAT gateway does.
package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/holdfast-k8s/holdfast/internal/lab/port"
)

// A Relay listens on loopback and forwards every connection to one target.
// Its methods may be called concurrently.
type Relay struct {
	target string
	port   *port.Reservation

	hung                 atomic.Bool
	toTarget, fromTarget atomic.Int64

	mu     sync.Mutex
	stop   func() // resets all connections and stops listening; nil while cut
	closed bool
}

// Traffic counts forwarded bytes: TLS records, without TCP/IP headers.
type Traffic struct {
	ToTarget, FromTarget int64
}

// New starts a relay to target, a host:port.
func New(target string) (*Relay, error) {
	p, err := port.Reserve()
	if err != nil {
		return nil, err
	}
	r := &Relay{target: target, port: p}
	if err := r.Heal(); err != nil {
		p.Release()
		return nil, err
	}
	return r, nil
}

// Addr returns the host:port that clients dial. It outlasts every fault.
func (r *Relay) Addr() string { return r.port.Addr().String() }

// Traffic returns what has been forwarded since New.
func (r *Relay) Traffic() Traffic {
	return Traffic{ToTarget: r.toTarget.Load(), FromTarget: r.fromTarget.Load()}
}

// Cut resets the open connections and refuses new ones.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
}

// Hang keeps connections open and accepts new ones, but drops all that is sent.
func (r *Relay) Hang() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hung.Store(true)
	return r.listen()
}

// Heal ends a cut or a hang. Connections that hung are reset, because they may
// have lost bytes.
func (r *Relay) Heal() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hung.Load() {
		r.cut()
		r.hung.Store(false)
	}
	return r.listen()
}

// Close cuts the relay for good, and returns when its goroutines have ended.
func (r *Relay) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
	r.closed = true
	r.port.Release()
}

func (r *Relay) cut() {
	if r.stop != nil {
		r.stop()
		r.stop = nil
	}
}

func (r *Relay) listen() error {
	if r.closed {
		return fmt.Errorf("relay to %s: %w", r.target, net.ErrClosed)
	}
	if r.stop != nil {
		return nil
	}
	listener, err := r.port.Listen()
	if err != nil {
		return fmt.Errorf("relay to %s: %w", r.target, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { r.serve(ctx, listener) })
	r.stop = func() {
		cancel()
		wg.Wait()
	}
	return nil
}

// Serve forwards a listener's connections to target, without faults. When ctx ends it
// resets them, and closes the listener.
func Serve(ctx context.Context, listener *net.TCPListener, target string) {
	(&Relay{target: target}).serve(ctx, listener)
}

func (r *Relay) serve(ctx context.Context, listener *net.TCPListener) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		<-ctx.Done()
		listener.Close()
	})
	for ctx.Err() == nil {
		if client, err := listener.AcceptTCP(); err == nil {
			wg.Go(func() { r.forward(ctx, client) })
		}
	}
}

// forward serves one client until both directions have ended, or ctx does.
func (r *Relay) forward(ctx context.Context, client *net.TCPConn) {
	defer client.Close()
	defer context.AfterFunc(ctx, func() { reset(client) })()
	if r.hung.Load() {
		_, _ = io.Copy(io.Discard, client)
		return
	}

	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.target)
	if err != nil {
		reset(client)
		return
	}
	server := conn.(*net.TCPConn)
	defer server.Close()
	defer context.AfterFunc(ctx, func() { reset(server) })()

	var wg sync.WaitGroup
	wg.Go(func() { r.pump(ctx, server, client, &r.toTarget) })
	r.pump(ctx, client, server, &r.fromTarget)
	wg.Wait()
}

// pump copies one direction, and passes on the way in which it ended.
func (r *Relay) pump(ctx context.Context, dst, src *net.TCPConn, forwarded *atomic.Int64) {
	buf := make([]byte, 32<<10)
	for {
		n, err := src.Read(buf)
		if r.hung.Load() {
			if err != nil {
				<-ctx.Done() // A black hole swallows the FIN too.
				return
			}
			continue
		}
		if n > 0 {
			// Counted first, so that whoever has the bytes finds them counted.
			forwarded.Add(int64(n))
			_, err = dst.Write(buf[:n])
		}
		switch {
		case errors.Is(err, io.EOF):
			_ = dst.CloseWrite()
			return
		case err != nil:
			reset(dst)
			reset(src)
			return
		}
	}
}

// reset closes conn with a RST in place of a FIN.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	conn.Close()
}
