package relay

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newRelay returns a relay to a server that sends each byte back twice.
func newRelay(t *testing.T) *Relay {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	t.Cleanup(func() { listener.Close() })
	wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer conn.Close()
				_, _ = io.Copy(io.MultiWriter(conn, conn), conn)
			})
		}
	})
	r, err := New(listener.Addr().String())
	must(t, err)
	t.Cleanup(r.Close)
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dial(t *testing.T, r *Relay) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.Addr())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func ping(conn net.Conn, timeout time.Duration) error {
	_ = conn.SetDeadline(time.Now().Add(timeout))
	if _, err := conn.Write([]byte("x")); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, 2))
	return err
}

func TestForwardsAndCounts(t *testing.T) {
	r := newRelay(t)
	conn := dial(t, r)
	_, err := conn.Write([]byte("a"))
	must(t, err)
	must(t, conn.(*net.TCPConn).CloseWrite())
	reply, err := io.ReadAll(conn)
	must(t, err)
	if string(reply) != "aa" {
		t.Errorf("reply after a half close = %q, want aa", reply)
	}
	if got, want := r.Traffic(), (Traffic{ToTarget: 1, FromTarget: 2}); got != want {
		t.Errorf("traffic = %+v, want %+v", got, want)
	}
}

func TestCutResetsAndRefuses(t *testing.T) {
	r := newRelay(t)
	conn := dial(t, r)
	must(t, ping(conn, time.Minute))

	r.Cut()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("read on an open connection: %v, want a reset", err)
	}
	if _, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.Addr()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dial: %v, want a refusal", err)
	}

	must(t, r.Heal())
	must(t, ping(dial(t, r), time.Minute))
}

func TestHangDropsEverything(t *testing.T) {
	r := newRelay(t)
	old := dial(t, r)
	must(t, ping(old, time.Minute))
	before := r.Traffic()

	must(t, r.Hang())
	for name, conn := range map[string]net.Conn{"an open": old, "a new": dial(t, r)} {
		if err := ping(conn, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("ping on %s connection: %v, want a timeout", name, err)
		}
	}
	if r.Traffic() != before {
		t.Errorf("traffic went from %+v to %+v", before, r.Traffic())
	}

	must(t, r.Heal())
	if err := ping(old, time.Minute); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("ping on a connection that lost bytes: %v, want it closed", err)
	}
	must(t, ping(dial(t, r), time.Minute))
}

func TestClosedRelayStaysClosed(t *testing.T) {
	r := newRelay(t)
	r.Close()
	if err := r.Heal(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Heal: %v, want %v", err, net.ErrClosed)
	}
}
