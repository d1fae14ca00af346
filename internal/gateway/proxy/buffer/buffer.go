// Package buffer lends memory to whoever has bytes to move, so that what merely waits holds little or none.
package buffer

import (
	"io"
	"sync"
)

const (
	small = 4 << 10
	large = 64 << 10
	// steady is a little less than a TLS record or an HTTP/2 frame, which is what a busy source returns at least.
	steady = 12 << 10
	// maxKept keeps one large message from being paid for ever after.
	maxKept = 256 << 10
)

var smalls, larges, outputs = newPool(small), newPool(large), newPool(small)

// Buffer is borrowed memory.
type Buffer struct {
	Bytes []byte
	pool  *sync.Pool
	next  *Buffer // in a Queue
}

func newPool(size int) *sync.Pool {
	pool := new(sync.Pool)
	pool.New = func() any { return &Buffer{Bytes: make([]byte, 0, size), pool: pool} }
	return pool
}

func take(from *sync.Pool) *Buffer { return from.Get().(*Buffer) }

// New returns an empty Buffer to append to.
func New() *Buffer { return take(outputs) }

// Append adds texts to the end.
func (b *Buffer) Append(texts ...string) {
	for _, text := range texts {
		b.Bytes = append(b.Bytes, text...)
	}
}

// Release gives back a Buffer, which may be nil.
func (b *Buffer) Release() {
	if b != nil && cap(b.Bytes) <= maxKept {
		b.Bytes, b.next = b.Bytes[:0], nil
		b.pool.Put(b)
	}
}

// Reader reads into memory that is large only while bytes arrive faster than they are read. A gateway in front of API
// servers holds thousands of watches, and each waits with its Reader. The zero Reader is ready for use.
type Reader struct {
	buffer *Buffer
	busy   bool
}

// Next returns bytes that are valid until the next call.
func (r *Reader) Next(from io.Reader) ([]byte, error) {
	pool := smalls
	if r.busy {
		pool = larges
	}
	if r.buffer == nil || r.buffer.pool != pool {
		r.buffer.Release()
		r.buffer = take(pool)
	}
	space := r.buffer.Bytes[:cap(r.buffer.Bytes)]
	n, err := from.Read(space)
	r.busy = n >= min(len(space), steady)
	return space[:n], err
}

// Release gives back the memory until the next call of Next.
func (r *Reader) Release() {
	r.buffer.Release()
	*r = Reader{}
}
