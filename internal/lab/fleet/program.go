package fleet

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A Program is what a pod does. It should return soon after its container is told
// to stop, and must when ctx ends, which stands for SIGKILL. If it returns
// unasked, it is started again.
type Program func(ctx context.Context, c Container) error

// A Container is a Program's view of its pod.
type Container struct {
	// Pod is the pod as it was when it started. It must not be changed.
	Pod *corev1.Pod
	// IP is the pod's address.
	IP netip.Addr
	// Listen listens on a TCP port of that address, subject to the node's faults. The
	// program closes the listener before it returns.
	Listen func(port uint16) (net.Listener, error)
	// Dial connects to a node or a pod of the fleet, subject to the faults of both nodes. Its
	// connections, and those of DialAPI, end when the program does or is killed.
	Dial DialFunc
	// DialAPI connects to the API server, whatever the address. Its connections are broken
	// by a Cut and stalled by a Hang, as the kubelet's are.
	DialAPI DialFunc
	// Stop is closed when the pod is being deleted. It stands for SIGTERM.
	Stop <-chan struct{}
	// Ready marks the pod Ready until the program returns.
	Ready func()
}

// whileRunning ends a program's connections with it. A program that is killed still runs its way out,
// and must not hand over a Lease, or keep its node waiting, on that way.
func whileRunning(running context.Context, dial DialFunc) DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if running.Err() != nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: net.ErrClosed}
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(running, cancel)()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return programConn{conn, running, context.AfterFunc(running, func() { conn.Close() })}, nil
	}
}

type programConn struct {
	net.Conn
	running context.Context
	forget  func() bool
}

func (c programConn) Write(data []byte) (int, error) {
	if c.running.Err() != nil {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(data)
}

func (c programConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

// SetProgram adds to [Options.Programs], for the pods that start from now on.
func (f *Fleet) SetProgram(image string, program Program) {
	f.programsMu.Lock()
	defer f.programsMu.Unlock()
	f.programs[image] = program
}

func (f *Fleet) program(image string) Program {
	f.programsMu.Lock()
	defer f.programsMu.Unlock()
	if program := f.programs[image]; program != nil {
		return program
	}
	return serveHTTP
}

// serveHTTP is the default Program. It answers every request with the pod's name.
func serveHTTP(ctx context.Context, c Container) error {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, c.Pod.Name)
	})}
	var wg sync.WaitGroup
	defer wg.Wait()
	defer server.Close()
	for port := range declaredPorts(c.Pod) {
		listener, err := c.Listen(port)
		if err != nil {
			return err
		}
		wg.Go(func() { _ = server.Serve(listener) })
	}
	c.Ready()
	select {
	case <-ctx.Done():
	case <-c.Stop:
	}
	return nil
}

func declaredPorts(pod *corev1.Pod) sets.Set[uint16] {
	ports := sets.New[uint16]()
	for _, c := range pod.Spec.Containers {
		for _, p := range c.Ports {
			if p.Protocol == corev1.ProtocolTCP {
				ports.Insert(uint16(p.ContainerPort))
			}
		}
	}
	return ports
}
