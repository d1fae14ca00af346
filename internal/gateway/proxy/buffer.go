package proxy

import (
	"io"
	"sync"
)

const (
	smallBuffer = 4 << 10
	largeBuffer = 32 << 10
)

var smallBuffers, largeBuffers = newBufferPool(smallBuffer), newBufferPool(largeBuffer)

func newBufferPool(size int) *sync.Pool {
	return &sync.Pool{New: func() any { return new(make([]byte, size)) }}
}

// copyBuffer is large only while a body arrives faster than it is read. A gateway in front of API servers holds
// thousands of watches, and each waits with its buffer. The zero copyBuffer is ready for use.
type copyBuffer struct {
	from  *sync.Pool
	bytes *[]byte
	busy  bool
}

// read returns bytes that are valid until the next call.
func (b *copyBuffer) read(r io.Reader) ([]byte, error) {
	pool := smallBuffers
	if b.busy {
		pool = largeBuffers
	}
	if pool != b.from {
		b.release()
		b.from, b.bytes = pool, pool.Get().(*[]byte)
	}
	n, err := r.Read(*b.bytes)
	// Half, since a reader with a buffer of its own often returns a little less than was asked for.
	b.busy = n > smallBuffer/2
	return (*b.bytes)[:n], err
}

func (b *copyBuffer) release() {
	if b.from != nil {
		b.from.Put(b.bytes)
	}
}
