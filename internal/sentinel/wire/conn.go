package wire

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// MaxMessage is in bytes. It is twice the largest [Assignment] or [Report].
const MaxMessage = 32 << 10

// The ways in which a message is refused. Each ends its connection.
var (
	ErrOversized = errors.New("the message is too large")
	ErrMalformed = errors.New("the message is malformed")
)

// A Message is one line of JSON. Unknown fields are ignored, so that versions can mix.
type Message interface{ Hello | Assignment | Report }

// A Conn carries messages over TLS, which refuses whatever is replayed. One goroutine
// may send while another receives.
type Conn struct {
	net.Conn
	lines *bufio.Scanner
}

// NewConn returns a Conn that takes little memory while its messages are small.
func NewConn(conn net.Conn) *Conn {
	lines := bufio.NewScanner(conn)
	lines.Buffer(make([]byte, 512), MaxMessage)
	return &Conn{conn, lines}
}

// Send writes a message.
func Send[M Message](c *Conn, message M, timeout time.Duration) error {
	if err := c.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	return json.NewEncoder(c).Encode(message)
}

// Receive reads a message.
func Receive[M Message](c *Conn, timeout time.Duration) (message M, err error) {
	if err := c.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return message, err
	}
	scanned := c.lines.Scan()
	switch err := c.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return message, ErrOversized
	case err != nil, !scanned:
		return message, cmp.Or(err, io.EOF)
	}
	if err := json.Unmarshal(c.lines.Bytes(), &message); err != nil {
		return message, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return message, nil
}
