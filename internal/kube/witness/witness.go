// Package witness makes the probes that package hold asks for.
package witness

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const (
	// A round opens at most 1,000 connections a second.
	probesPerBurst = 20
	burstInterval  = 20 * time.Millisecond

	// attemptInterval is between the connections that [Silent] tries. The kernel would
	// take a second to send a lost SYN again.
	attemptInterval = 150 * time.Millisecond

	handshakeTimeout = 2 * time.Second
)

// Dial opens a connection, as [net.Dialer.DialContext] does.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Direct is the Dial of a process that runs on a real network.
var Direct Dial = (&net.Dialer{}).DialContext

// Round makes the probes, and leaves out those that this machine could not even try.
func Round(ctx context.Context, dial Dial, probes []hold.Probe, timeout time.Duration) []hold.ProbeResult {
	results := make([]hold.ProbeResult, len(probes))
	var wg sync.WaitGroup
	for i, p := range probes {
		if i > 0 && i%probesPerBurst == 0 && worker.Sleep(ctx, burstInterval) != nil {
			break
		}
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			deadline, _ := ctx.Deadline()
			conn, outcome := connect(ctx, dial, p)
			results[i] = hold.ProbeResult{Probe: p, Outcome: outcome}
			hangUp(conn, p, deadline)
		})
	}
	wg.Wait()
	return slices.DeleteFunc(results, func(r hold.ProbeResult) bool { return r.Outcome == 0 })
}

// Silent returns those of the probes that get no answer and no refusal, though they are
// tried again and again for d. It returns early if there are none.
func Silent(ctx context.Context, dial Dial, probes []hold.Probe, d time.Duration) []hold.Probe {
	silent := make([]hold.Probe, len(probes))
	var wg sync.WaitGroup
	for i, p := range probes {
		wg.Go(func() {
			if staysSilent(ctx, dial, p, d) {
				silent[i] = p
			}
		})
	}
	wg.Wait()
	return slices.DeleteFunc(silent, func(p hold.Probe) bool { return p == hold.Probe{} })
}

// staysSilent counts attempts, not time. If this process stalls, that proves nothing of another.
func staysSilent(ctx context.Context, dial Dial, p hold.Probe, d time.Duration) bool {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, heard := context.WithCancel(ctx)
	defer heard()
	for range d / attemptInterval {
		wg.Go(func() {
			conn, outcome := connect(ctx, dial, p)
			if outcome != hold.Silent {
				heard()
			}
			hangUp(conn, p, time.Now().Add(handshakeTimeout))
		})
		if worker.Sleep(ctx, attemptInterval) != nil {
			return false
		}
	}
	return true
}

// connect gives no outcome if this machine could not even try.
func connect(ctx context.Context, dial Dial, p hold.Probe) (net.Conn, hold.Outcome) {
	switch conn, err := dial(ctx, "tcp", p.Address.String()); {
	case err == nil:
		return conn, hold.Answered
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, hold.Refused
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOBUFS):
		return nil, 0
	default:
		return nil, hold.Silent
	}
}

// hangUp closes conn, if there is one. With a kubelet it first completes a TLS handshake, or
// that would log an error. Nothing is sent or trusted, so neither is the certificate checked.
func hangUp(conn net.Conn, p hold.Probe, deadline time.Time) {
	if conn == nil {
		return
	}
	defer conn.Close()
	if p.Pod != "" {
		return
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	_ = conn.SetDeadline(deadline)
	client := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	if client.HandshakeContext(ctx) == nil && client.CloseWrite() == nil {
		// Closing with unread data would reset the connection, and that is logged too.
		_, _ = io.CopyN(io.Discard, client, 1<<10)
	}
}

// LocalAddresses returns those of the machine that this process runs on.
func LocalAddresses() []netip.Addr {
	addresses, _ := net.InterfaceAddrs() // without them, no node is taken for this machine
	var local []netip.Addr
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			local = append(local, prefix.Addr())
		}
	}
	return local
}
