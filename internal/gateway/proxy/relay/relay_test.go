package relay

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func pair(t *testing.T) (near, far *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if far, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { far.Close() })
	if near, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	return near, far
}

// firstPart is more than a relay reads before it splices, and less than loopback takes without a reader.
const firstPart = 72 << 10

func TestNothingIsLostWhenASpliceEnds(t *testing.T) {
	a, client := pair(t)
	b, server := pair(t)
	sent := make([]byte, 2*firstPart)
	_, _ = rand.Read(sent)
	// With more than a buffer waiting, the relay splices. It counts those bytes when the spell is over.
	if _, err := client.Write(sent[:firstPart]); err != nil {
		t.Fatal(err)
	}
	var counted atomic.Int64
	spellOver, joined := make(chan struct{}), make(chan error)
	count := func(n int64) {
		if counted.Add(n) == firstPart && n > 0 {
			close(spellOver)
		}
	}
	go func() {
		joined <- Join(t.Context(), End{Conn: a, Count: count}, End{Conn: b, Count: count}, 0, time.Hour)
	}()
	go func() {
		select {
		case <-spellOver:
			_, _ = client.Write(sent[firstPart:])
		case <-time.After(30 * time.Second):
		}
		client.Close()
	}()

	got, err := io.ReadAll(server)
	server.Close()
	if joinErr := <-joined; err != nil || joinErr != nil || !bytes.Equal(got, sent) || counted.Load() != int64(len(sent)) {
		t.Errorf("%d of %d bytes arrived and %d were counted; errors: %v, %v", len(got), len(sent), counted.Load(), err, joinErr)
	}
}
