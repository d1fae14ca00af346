package fleet

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const canFilter = true

// sourceOffset is where a socket filter finds a packet's IPv4 source: 12 bytes past
// SKF_NET_OFF, as an unsigned number.
const sourceOffset = 1<<32 - 0x100000 + 12

var (
	drop = unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: 0}

	filterPrograms = map[filter][]unix.SockFilter{
		passNone: {drop},
		passClients: {
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: sourceOffset},
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: binary.BigEndian.Uint32(clientIP.AsSlice()), Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: math.MaxUint32},
			drop,
		},
	}
)

// attach replaces the socket's filter. That needs no privilege.
func (f filter) attach(socket syscall.RawConn) (err error) {
	controlErr := socket.Control(func(fd uintptr) {
		if program := filterPrograms[f]; program != nil {
			err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER,
				&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
		} else if err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0); errors.Is(err, unix.ENOENT) {
			err = nil // It had none.
		}
	})
	return errors.Join(controlErr, os.NewSyscallError("setsockopt", err))
}

// shareLocalPorts lets a socket with a source address choose its port when it connects. Otherwise
// each connection would keep one of 28,000 ports to itself, until a minute after its end.
func shareLocalPorts(_, _ string, socket syscall.RawConn) (err error) {
	controlErr := socket.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	})
	return errors.Join(controlErr, os.NewSyscallError("setsockopt", err))
}
