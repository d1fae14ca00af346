package fleet_test

import (
	"errors"
	"net/netip"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
)

// expectNoPacket shows that connecting to addr sends nothing, even on a machine with
// a default route. That machine is one more namespace, in which nothing else runs.
func expectNoPacket(t *testing.T, addr netip.AddrPort) {
	labtest.NeedNamespace(t)
	runtime.LockOSThread() // Never unlocked, so the thread ends with the test.
	labtest.Must(t, unix.Unshare(unix.CLONE_NEWNET))
	routeAllToLoopback(t)
	if netns.IsLocal(netns.Fleets) {
		t.Error("a fleet would take this for a lab's namespace, because of the environment")
	}

	if sent, err := packetsOfConnect(t, addr); sent != 0 || !errors.Is(err, unix.ENETUNREACH) {
		t.Errorf("connecting to %s sent %d packets and returned %v, want none and ENETUNREACH", addr, sent, err)
	}
	control := netip.AddrPortFrom(netns.Pool.Addr().Next(), addr.Port())
	if sent, err := packetsOfConnect(t, control); sent == 0 {
		t.Errorf("connecting to %s sent no packet either (%v), so this shows nothing", control, err)
	}
}

func routeAllToLoopback(t *testing.T) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	labtest.Must(t, err)
	defer unix.Close(socket)
	lo, err := unix.NewIfreq("lo")
	labtest.Must(t, err)
	lo.SetUint16(unix.IFF_UP)
	labtest.Must(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo))

	netlink, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	labtest.Must(t, err)
	defer unix.Close(netlink)
	request := struct {
		header unix.NlMsghdr
		route  unix.RtMsg
		attr   unix.RtAttr
		device uint32
	}{
		header: unix.NlMsghdr{Type: unix.RTM_NEWROUTE, Flags: unix.NLM_F_REQUEST | unix.NLM_F_CREATE},
		route:  unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN, Scope: unix.RT_SCOPE_LINK, Type: unix.RTN_UNICAST},
		attr:   unix.RtAttr{Len: unix.SizeofRtAttr + 4, Type: unix.RTA_OIF},
		device: 1, // lo, in every namespace
	}
	request.header.Len = uint32(unsafe.Sizeof(request))
	// The kernel acts before the write returns. The control shows whether it worked.
	_, err = unix.Write(netlink, unsafe.Slice((*byte)(unsafe.Pointer(&request)), request.header.Len))
	labtest.Must(t, err)
}

// packetsOfConnect returns what connect did on this thread, without waiting for an answer.
func packetsOfConnect(t *testing.T, addr netip.AddrPort) (sent int, connectErr error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	labtest.Must(t, err)
	defer unix.Close(socket)
	before := packetsSent(t)
	connectErr = unix.Connect(socket, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())})
	return packetsSent(t) - before, connectErr
}

func packetsSent(t *testing.T) int {
	table, err := os.ReadFile("/proc/thread-self/net/dev")
	labtest.Must(t, err)
	_, row, _ := strings.Cut(string(table), " lo:")
	const sentPackets = 9 // after eight columns for receiving, and the bytes sent
	count, err := strconv.Atoi(strings.Fields(row)[sentPackets])
	labtest.Must(t, err)
	return count
}
