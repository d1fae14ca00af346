package conformance

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync"

	"sigs.k8s.io/gateway-api/conformance/echo-basic/tcpserver"
)

func (e echo) serveTCP(ctx context.Context, l net.Listener) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		wg.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			e.converse(conn)
		})
	}
}

// converse greets a client, and answers the suite's three commands.
func (e echo) converse(conn net.Conn) {
	if _, err := io.WriteString(conn, tcpserver.WelcomeMessage); err != nil {
		return
	}
	seen := tcpserver.TCPAssertions{Context: tcpserver.Context{Namespace: e.pod.Namespace, Pod: e.pod.Name}}
	if secure, ok := conn.(*tls.Conn); ok {
		state := secure.ConnectionState()
		seen.IsTLS = true
		seen.TLSAssertion = &tcpserver.TLSAssertions{ServerName: state.ServerName, NegotiatedProtocol: state.NegotiatedProtocol}
	}
	for commands := bufio.NewScanner(conn); commands.Scan(); {
		switch commands.Text() {
		case "PING":
			fmt.Fprintln(conn, "PONG")
		case "IS_TLS":
			fmt.Fprintln(conn, seen.IsTLS)
		case "TEST":
			_ = json.NewEncoder(conn).Encode(seen)
		}
	}
}
