package h1

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

// watchAfter is how long a request runs before a goroutine watches for its client to leave. Most are over by then.
const watchAfter = 100 * time.Millisecond

// maxKeptHead keeps one large head from being paid for ever after.
const maxKeptHead = 16 << 10

// What an input is reading, which decides its deadline.
type phase int8

const (
	readingHead phase = iota
	readingBody
	awaitingRequest
)

// input is what a client sends. Its Read feeds the buffer from which net/http parses.
type input struct {
	conn    net.Conn
	config  *message.ServerConfig
	gone    context.CancelFunc
	*parser // nil while the connection is parked

	phase phase
	timed bool // the deadline for the head has been set
	// ahead was read to learn that the client is there, and is yet to be parsed.
	ahead    [1]byte
	hasAhead bool

	afterPost bool
	begun     atomic.Bool // the client has sent something
	bodyEnded atomic.Bool

	watcher  *time.Timer
	watching bool
	watched  sync.WaitGroup

	mu          sync.Mutex // orders an interruption with the deadline of a read
	interrupted bool
}

type parser struct {
	reader *bufio.Reader
	plain  plainReader
	// head is the current request's as it was sent, and perhaps some of what follows.
	head []byte
	// readErr tells the connection's errors from the parser's.
	readErr error
}

var parsers = sync.Pool{New: func() any { return &parser{reader: bufio.NewReader(nil)} }}

func (in *input) open() {
	in.parser = parsers.Get().(*parser)
	in.reader.Reset(in)
}

func (in *input) close() {
	in.reader.Reset(nil)
	if cap(in.head) <= maxKeptHead {
		parsers.Put(in.parser)
	}
	in.parser, in.watcher = nil, nil
}

// buffered reports whether the next request has begun. The line break that some clients add to a POST is none.
func (in *input) buffered() bool {
	if rest := peekBuffered(in.reader); in.afterPost && string(rest) == "\r\n" {
		_, _ = in.reader.Discard(len(rest)) // It is buffered.
		in.afterPost = false
	}
	return in.hasAhead || in.reader.Buffered() > 0
}

func (in *input) takeBuffered() []byte {
	buffered := bytes.Clone(peekBuffered(in.reader))
	if in.hasAhead {
		buffered, in.hasAhead = append(buffered, in.ahead[0]), false
	}
	return buffered
}

// await reports whether the next request has begun within the limit.
func (in *input) await(limit time.Duration) bool {
	in.phase = awaitingRequest
	if in.setDeadline(time.Now().Add(limit)) != nil {
		return false
	}
	_, err := in.reader.Peek(1)
	return err == nil
}

// readAhead waits for a byte, without a buffer.
func (in *input) readAhead(deadline time.Time) error {
	if err := in.setDeadline(deadline); err != nil {
		return err
	}
	n, err := in.conn.Read(in.ahead[:])
	if in.hasAhead = n > 0; in.hasAhead {
		return nil
	}
	return err
}

func (in *input) Read(p []byte) (n int, err error) {
	switch {
	case in.phase == readingHead && len(in.head) >= in.config.MaxHeaderBytes:
		err = errHeadTooLarge
	case in.hasAhead:
		n, in.hasAhead = copy(p, in.ahead[:]), false
	default:
		n, err = in.readConn(p)
	}
	if in.readErr = err; in.phase == readingHead && n > 0 {
		in.head = append(in.head, p[:n]...)
		in.begun.Store(true)
	}
	return n, err
}

func (in *input) readConn(p []byte) (int, error) {
	var err error
	switch {
	case in.phase == readingBody:
		err = in.setDeadline(time.Now().Add(in.config.StallTimeout))
	case in.phase == readingHead && !in.timed:
		in.timed, err = true, in.setDeadline(time.Now().Add(in.config.HeaderTimeout))
	}
	if err != nil {
		return 0, err
	}
	n, err := in.conn.Read(p)
	if n > 0 {
		return n, nil // TLS returns its end with the last bytes, and then again.
	}
	in.noteGone(err)
	return 0, err
}

func (in *input) noteGone(err error) {
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		in.gone()
	}
}

func (in *input) setDeadline(deadline time.Time) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.interrupted {
		return os.ErrDeadlineExceeded
	}
	return in.conn.SetReadDeadline(deadline)
}

// interrupt fails the current read, and those to come.
func (in *input) interrupt() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.interrupted = true
	_ = in.conn.SetReadDeadline(time.Unix(1, 0)) // Only a closed connection refuses.
}

// endBody begins to watch the connection, which nothing else reads until the response has ended.
func (in *input) endBody() {
	if in.bodyEnded.Swap(true) || in.hasAhead {
		return
	}
	in.watching = true
	in.watched.Add(1)
	if in.watcher != nil {
		in.watcher.Reset(watchAfter)
		return
	}
	in.watcher = time.AfterFunc(watchAfter, func() {
		defer in.watched.Done()
		in.noteGone(in.readAhead(time.Time{}))
	})
}

// endRequest stops the watching, and lifts any interruption.
func (in *input) endRequest() {
	switch {
	case !in.watching:
	case in.watcher.Stop():
		in.watched.Done()
	default:
		in.interrupt()
		in.watched.Wait()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.watching, in.interrupted = false, false
}

// body is a request's, as net/http frames it.
type body struct {
	input  *input
	framed io.Reader
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.framed.Read(p)
	if errors.Is(err, io.EOF) {
		b.input.endBody()
	}
	return n, err
}

// Close does not close net/http's body, which would read it to its end.
func (b *body) Close() error {
	if !b.input.bodyEnded.Load() {
		b.input.interrupt()
	}
	return nil
}

func (in *input) beginBody(r *http.Request) {
	in.phase = readingBody
	in.bodyEnded.Store(false)
	if r.Body == http.NoBody {
		in.endBody()
	} else {
		r.Body = &body{input: in, framed: r.Body}
	}
}
