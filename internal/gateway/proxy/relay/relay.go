// Package relay copies bytes both ways between two connections.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/buffer"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/tcp"
)

const (
	// spliceFrom is the size of a read that shows a stream to be busy.
	spliceFrom = 16 << 10
	// splicePeriod is how long the kernel copies before the relay checks again whether the stream is busy.
	splicePeriod = time.Second
	// halfBrokenTimeout is how long one direction may go on after the other has broken. A peer that answers and hangs up
	// breaks the way towards it while its answer is still on the way back.
	halfBrokenTimeout = 5 * time.Second
)

// ErrIdle ends a relay that was silent for too long.
var ErrIdle = errors.New("idle for too long")

// ErrLingered ends a relay whose first end stayed, in silence, after the second had finished.
var ErrLingered = errors.New("silent after the other end had finished")

var errWrite = errors.New("a write has failed")

// End is one side of a relay.
type End struct {
	Conn net.Conn
	// Pending was read from Conn already, and is relayed first.
	Pending []byte
	// Count is told of the bytes that were relayed from this end, as they go.
	Count func(int64)
}

// Join relays until both ends have finished sending, ctx ends, or, unless idle is zero, neither has sent anything for
// that long. When one end finishes the other is told so, and can still answer; but once b has finished, a may be silent
// only for linger. If ctx ends or one connection breaks, both are reset, so that nobody takes a part for the whole. Join closes
// both connections.
//
// It returns the cause of ctx, ErrIdle or ErrLingered if that ended the relay. A peer that closes or resets is no error.
func Join(ctx context.Context, a, b End, idle, linger time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	closeBoth := sync.OnceFunc(func() {
		a.Conn.Close()
		b.Conn.Close()
	})
	resetBoth := func() {
		tcp.Reset(a.Conn)
		tcp.Reset(b.Conn)
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, func() {
		if cause := context.Cause(ctx); !errors.Is(cause, ErrIdle) && !errors.Is(cause, ErrLingered) {
			resetBoth()
		}
		closeBoth()
	})()

	var progress func()
	if idle > 0 {
		timer := time.AfterFunc(idle, func() { cancel(ErrIdle) })
		defer timer.Stop()
		progress = func() { timer.Reset(idle) }
	}
	broken := time.AfterFunc(halfBrokenTimeout, closeBoth)
	broken.Stop()
	defer broken.Stop()

	var lingering atomic.Pointer[time.Timer] // nil until b has finished
	count := a.Count
	a.Count = func(n int64) {
		if timer := lingering.Load(); timer != nil && n > 0 {
			timer.Reset(linger)
		}
		count(n)
	}

	// The kernel tells only once that a connection has broken. If a write learns of it, the read merely ends.
	var aborted atomic.Bool
	direction := func(to net.Conn, from End) {
		switch err := pump(to, from, progress); {
		case errors.Is(err, net.ErrClosed): // Whoever has closed one closes the other, or ends ctx.
		case errors.Is(err, syscall.EPIPE): // The peer had closed properly.
			broken.Reset(halfBrokenTimeout)
		case errors.Is(err, errWrite):
			aborted.Store(true)
			broken.Reset(halfBrokenTimeout)
		case err != nil || aborted.Load():
			resetBoth()
		case tcp.CloseWrite(to) != nil:
			broken.Reset(halfBrokenTimeout)
		}
	}
	var directions sync.WaitGroup
	directions.Go(func() {
		direction(a.Conn, b)
		lingering.Store(time.AfterFunc(linger, func() { cancel(ErrLingered) }))
	})
	direction(b.Conn, a)
	directions.Wait()
	lingering.Load().Stop()
	return context.Cause(ctx)
}

// pump copies until the source ends, and calls progress, unless it is nil, whenever bytes have moved.
//
// A busy stream between two TCP connections is left to the kernel. That takes a pipe, and so two more descriptors,
// which thousands of quiet watches should not hold. It also hides progress.
func pump(to net.Conn, from End, progress func()) error {
	write := func(p []byte) error {
		if len(p) == 0 {
			return nil
		}
		n, err := to.Write(p)
		from.Count(int64(n))
		if progress != nil {
			progress()
		}
		if err != nil {
			return errors.Join(errWrite, err)
		}
		return nil
	}
	if err := write(from.Pending); err != nil {
		return err
	}

	source, sink := tcp.Plain(from.Conn), tcp.Plain(to)
	var parts buffer.Reader
	defer parts.Release()
	for {
		part, err := parts.Next(from.Conn)
		if err := write(part); err != nil {
			return err
		}
		if err == nil && len(part) >= spliceFrom && source != nil && sink != nil && progress == nil {
			parts.Release()
			err = splice(sink, source, from.Count)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// splice copies for one spell. A read deadline strikes only while the pipe is empty, so it loses nothing.
func splice(sink, source *net.TCPConn, count func(int64)) error {
	if err := source.SetReadDeadline(time.Now().Add(splicePeriod)); err != nil {
		return err
	}
	n, err := sink.ReadFrom(source)
	count(n)
	switch {
	case err == nil:
		return io.EOF
	case errors.Is(err, os.ErrDeadlineExceeded):
		return source.SetReadDeadline(time.Time{})
	default:
		return err
	}
}
