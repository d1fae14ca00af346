package h2

import (
	"encoding/binary"
	"net"
	"runtime"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/buffer"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/tcp"
)

const (
	// maxPendingData is how much may wait to be written before bodies have to wait. The peer has to when so much of it
	// answers its own frames. Had it to wait for more, two such peers could wait for each other.
	maxPendingData, maxPendingReplies = 96 << 10, 96 << 10
	// goodWrite is large enough not to wait for more.
	goodWrite = 16 << 10
)

// output is where the framer writes.
type output conn

func (o *output) Write(p []byte) (int, error) {
	(*conn)(o).append(p)
	return len(p), nil
}

// sent takes the result of a framer's method. Those fail only if they are misused, since the output takes all.
func (c *conn) sent(err error) {
	if err != nil {
		c.fail(err)
	}
}

func (c *conn) pending() int {
	if c.out == nil {
		return 0
	}
	return len(c.out.Bytes)
}

func (c *conn) append(p []byte) {
	if c.err != nil || c.closing {
		return
	}
	if c.out == nil {
		c.out = buffer.New()
	}
	c.out.Bytes = append(c.out.Bytes, p...)
	c.flushSoon()
}

// frame is for frames with a large payload, which the framer would copy once more, into a buffer that it keeps.
func (c *conn) frame(kind http2.FrameType, flags http2.Flags, id uint32, payload []byte) {
	var header [9]byte
	binary.BigEndian.PutUint32(header[:], uint32(len(payload))<<8|uint32(kind))
	header[4] = byte(flags)
	binary.BigEndian.PutUint32(header[5:], id)
	c.append(header[:])
	c.append(payload)
}

func (c *conn) field(name, value string) {
	_ = c.encoder.WriteField(hpack.HeaderField{Name: name, Value: value}) // A write to memory cannot fail.
}

// sendBlock sends the fields that have been encoded since the last time.
func (c *conn) sendBlock(id uint32, endStream bool) {
	kind, flags := http2.FrameHeaders, http2.Flags(0)
	if endStream {
		flags = http2.FlagHeadersEndStream
	}
	for c.block.Len() > maxFrameSize {
		c.frame(kind, flags, id, c.block.Next(maxFrameSize))
		kind, flags = http2.FrameContinuation, 0
	}
	c.frame(kind, flags|http2.FlagHeadersEndHeaders, id, c.block.Bytes())
	c.block.Reset()
}

func (c *conn) closeAfterOutput() {
	if !c.closing {
		c.closing = true
		c.flushSoon()
	}
}

func (c *conn) flushSoon() {
	if !c.flushing {
		c.flushing = true
		c.spawn(c.flushTask)
	}
}

// flush takes the lock, and writes until nothing is left.
func (c *conn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.out != nil {
		if len(c.streams) > 0 && c.pending() < goodWrite {
			// A write costs more than all else in a request. Streams that are ready to run can share this one.
			c.unlocked(runtime.Gosched)
		}
		if c.pending() >= maxPendingData {
			c.writable.Broadcast()
		}
		out := c.out
		c.out, c.replies = nil, 0
		var err error
		c.unlocked(func() { _, err = c.net.Write(out.Bytes) })
		out.Release()
		if err != nil {
			c.fail(err)
			c.out = nil
			// What has arrived is still worth reading: a GOAWAY says which requests can be sent again.
			stopReading(c.net)
			return
		}
	}
	// After the last write, flushing stays set.
	if c.flushing = c.closing; c.closing {
		c.unlocked(func() { _ = tcp.CloseWrite(c.net) }) // The reader learns of a broken connection.
		stopReading(c.net)
	}
}

func stopReading(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now().Add(message.Linger)) // Only a closed connection refuses.
}

func (c *conn) unlocked(f func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	f()
}
