package fleet_test

import (
	"context"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// An endpoint is a pod whose program the test stands in for.
type endpoint struct {
	fleet.Container
	node     string
	listener net.Listener
}

func (r rig) runEndpoint(t *testing.T, node string) endpoint {
	t.Helper()
	started := make(chan fleet.Container, 1)
	r.SetProgram("web", func(ctx context.Context, c fleet.Container) error {
		select {
		case started <- c:
		default:
		}
		c.Ready()
		<-ctx.Done()
		return nil
	})
	r.runPod(t, node)
	e := endpoint{Container: <-started, node: node}
	var err error
	e.listener, err = e.Listen(80)
	labtest.Must(t, err)
	t.Cleanup(func() { e.listener.Close() })
	return e
}

// connect returns both ends of a new connection.
func (e endpoint) connect(t *testing.T, to endpoint) (dialed, accepted net.Conn) {
	t.Helper()
	dialed, err := e.Dial(t.Context(), "tcp", to.listener.Addr().String())
	labtest.Must(t, err)
	accepted, err = to.listener.Accept()
	labtest.Must(t, err)
	return dialed, accepted
}

func (e endpoint) expect(t *testing.T, want string, to endpoint) {
	t.Helper()
	if err := labtest.Dials(e.Dial, to.listener.Addr().String(), want)(t.Context()); err != nil {
		t.Errorf("from %s to %s: %v", e.node, to.node, err)
	}
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	labtest.Must(t, err)
}

func receive(conn net.Conn, patience time.Duration) error {
	if err := conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func expectSilence(t *testing.T, what string, conn net.Conn) {
	t.Helper()
	if err := receive(conn, silence); !os.IsTimeout(err) {
		t.Errorf("%s: %v, want silence", what, err)
	}
}

func testPodsDial(t *testing.T, r rig) {
	labtest.NeedNamespace(t)
	controlPlane := fleet.Node{Name: r.Names()[0] + "-control-plane", Labels: map[string]string{fleet.ControlPlaneLabel: ""}}
	labtest.Must(t, r.Join(t.Context(), controlPlane))
	a, b, c := r.runEndpoint(t, r.Names()[0]), r.runEndpoint(t, r.Names()[1]), r.runEndpoint(t, controlPlane.Name)
	fromA, atB := a.connect(t, b)
	toC, atC := a.connect(t, c)
	fromC, atA := c.connect(t, a)

	labtest.Must(t, r.Isolate(a.node, b.node))
	a.expect(t, answered, b)
	a.expect(t, silent, c)
	c.expect(t, silent, a)
	send(t, atB, "x")
	labtest.Must(t, receive(fromA, labtest.Patience))
	send(t, atC, "x")
	expectSilence(t, "an isolated node's connection to the control plane", toC)
	send(t, fromC, "x")
	expectSilence(t, "the control plane's connection to an isolated node", atA)

	labtest.Must(t, r.Heal(a.node, b.node))
	labtest.Must(t, receive(toC, labtest.Patience))
	labtest.Must(t, receive(atA, labtest.Patience))

	labtest.Must(t, r.Kill(a.node))
	fromA.Close()
	expectSilence(t, "a connection from a dead node", atB)
	b.expect(t, silent, a)
	labtest.Must(t, labtest.Dials(b.Dial, net.JoinHostPort(a.IP.String(), "81"), silent)(t.Context()))
}

func testPodsDialAPIServer(t *testing.T, r rig) {
	labtest.NeedNamespace(t)
	e := r.runEndpoint(t, r.Names()[0])
	open := func() net.Conn {
		conn, err := e.DialAPI(t.Context(), "tcp", "kubernetes:443")
		labtest.Must(t, err)
		return conn
	}
	expect := func(want string) {
		t.Helper()
		labtest.Must(t, labtest.Dials(e.DialAPI, "kubernetes:443", want)(t.Context()))
	}

	conn := open()
	labtest.Must(t, r.Hang(e.node))
	expect(silent)
	send(t, conn, "GET / HTTP/1.1\r\n\r\n") // The server answers that it wants TLS.
	expectSilence(t, "a connection that hangs", conn)
	labtest.Must(t, r.Heal(e.node))
	labtest.Must(t, receive(conn, labtest.Patience))

	conn = open()
	labtest.Must(t, r.Cut(e.node))
	expect(refused)
	if err := receive(conn, silence); err == nil || os.IsTimeout(err) {
		t.Errorf("a connection that was cut: %v, want it broken", err)
	}
	labtest.Must(t, r.Heal(e.node))
	conn = open()
	labtest.Must(t, r.CrashContainer(t.Context(), e.Pod))
	if _, err := io.WriteString(conn, "x"); err == nil {
		t.Error("a program that was killed could still write")
	}
	if _, err := e.DialAPI(t.Context(), "tcp", "kubernetes:443"); err == nil {
		t.Error("a program that was killed could still connect")
	}
}
