package port

import (
	"net"
	"testing"
)

func TestReservedPortIsNotGivenOutTwice(t *testing.T) {
	r, err := Reserve()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Release()
	if second, err := reserve(r.Addr().Port()); err == nil {
		second.Release()
		t.Errorf("%s was reserved twice", r.Addr())
	}
	listener, err := r.Listen()
	if err != nil {
		t.Fatalf("the holder cannot use its port: %v", err)
	}
	listener.Close()
}

func TestPortInUseIsNotGivenOut(t *testing.T) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback.AsSlice()})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if r, err := reserve(listener.Addr().(*net.TCPAddr).AddrPort().Port()); err == nil {
		r.Release()
		t.Errorf("reserved %s, on which something listens", r.Addr())
	}
}
