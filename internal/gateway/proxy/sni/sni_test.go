package sni_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/sni"
)

type recorder struct {
	net.Conn
	written bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) { return r.written.Write(p) }
func (*recorder) Read([]byte) (int, error)      { return 0, io.EOF }
func (*recorder) Close() error                  { return nil }

func hello(t testing.TB, serverName string) []byte {
	var conn recorder
	_ = tls.Client(&conn, &tls.Config{ServerName: serverName, InsecureSkipVerify: true}).HandshakeContext(t.Context()) // Nobody answers.
	return conn.written.Bytes()
}

// fragment spreads one record's content over many.
func fragment(record []byte) (records []byte) {
	for part := range slices.Chunk(record[5:], 50) {
		records = slices.Concat(records, record[:3], []byte{0, byte(len(part))}, part)
	}
	return records
}

func TestRead(t *testing.T) {
	for _, want := range []string{"api.example.test", ""} {
		whole := hello(t, want)
		for _, sent := range [][]byte{whole, fragment(whole)} {
			got, consumed, err := sni.Read(iotest.OneByteReader(bytes.NewReader(sent)))
			if got != want || err != nil || !bytes.Equal(consumed, sent) {
				t.Errorf("got %q, %d of %d bytes and %v, want %q", got, len(consumed), len(sent), err, want)
			}
			if _, _, err := sni.Read(bytes.NewReader(sent[:len(sent)-1])); err == nil {
				t.Error("a truncated hello was accepted")
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(hello(f, "example.test"))
	f.Add(append(fragment(hello(f, "example.test")), "early data"...))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		reader := bytes.NewReader(sent)
		name, consumed, err := sni.Read(reader)
		if err != nil {
			return
		}
		if rest, _ := io.ReadAll(reader); !bytes.Equal(append(consumed, rest...), sent) {
			t.Error("the endpoint would not get what the client sent")
		}
		if again, _, err := sni.Read(bytes.NewReader(consumed)); again != name || err != nil {
			t.Errorf("routed by %q, but the endpoint reads %q, %v", name, again, err)
		}
	})
}
