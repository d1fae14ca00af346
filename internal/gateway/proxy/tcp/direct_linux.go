package tcp

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Direct returns a connection that reads and writes for less CPU, one Read and one Write at a time.
//
// Package net tells the scheduler of each system call in case it blocks, which none on these sockets can. Under load the
// scheduler then polls for threads to relieve, and hands their work around. It also calls read and write, which take a
// detour through the file system's layer.
func Direct(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	d := &direct{Conn: conn, raw: rawConn(tcp)}
	d.reading.try, d.writing.try = d.reading.receive, d.writing.send
	return d
}

type direct struct {
	net.Conn
	raw              syscall.RawConn
	reading, writing transfer
}

// transfer is a Read or a Write in progress. Its methods report whether it is over, or has to wait for the socket.
type transfer struct {
	try   func(fd uintptr) bool
	bytes []byte
	done  int
	errno syscall.Errno
}

func (t *transfer) call(trap, fd, flags uintptr) (over bool) {
	rest := t.bytes[t.done:]
	n, _, errno := unix.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(rest))), uintptr(len(rest)), flags|unix.MSG_DONTWAIT, 0, 0)
	switch errno {
	case 0:
		t.done += int(n)
	case unix.EAGAIN:
		return false
	default:
		t.errno = errno
	}
	return true
}

func (t *transfer) receive(fd uintptr) bool { return t.call(unix.SYS_RECVFROM, fd, 0) }

func (t *transfer) send(fd uintptr) bool {
	for t.done < len(t.bytes) && t.errno == 0 {
		if !t.call(unix.SYS_SENDTO, fd, unix.MSG_NOSIGNAL) {
			return false
		}
	}
	return true
}

// run returns errors in the form that package net does.
func (d *direct) run(t *transfer, op string, wait func(syscall.RawConn, func(uintptr) bool) error, p []byte) (int, error) {
	t.bytes, t.done, t.errno = p, 0, 0
	err := wait(d.raw, t.try)
	if t.bytes = nil; t.errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Source: d.LocalAddr(), Addr: d.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	return t.done, err
}

func (d *direct) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := d.run(&d.reading, "read", syscall.RawConn.Read, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (d *direct) Write(p []byte) (int, error) {
	return d.run(&d.writing, "write", syscall.RawConn.Write, p)
}

func (d *direct) NetConn() net.Conn { return d.Conn }

func (d *direct) CloseWrite() error { return CloseWrite(d.Conn) }

// isQuiet may lose a byte, of a connection that is then closed.
func isQuiet(fd uintptr) bool {
	var one [1]byte
	t := transfer{bytes: one[:]}
	return !t.receive(fd)
}
