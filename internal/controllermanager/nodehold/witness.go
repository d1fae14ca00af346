package nodehold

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

// The witness opens at most 1,000 connections a second.
const (
	probesPerBurst = 20
	burstInterval  = 20 * time.Millisecond
)

// runWitness makes rounds of probes for as long as a node is late.
func (h *Hold) runWitness(ctx context.Context) {
	for {
		started := time.Now()
		h.mu.Lock()
		probes, probing, renewal := h.evaluator.rules.Probes(started), h.evaluator.rules.Probing(), h.evaluator.status.Renewal
		h.mu.Unlock()

		switch {
		case len(probes) > 0:
			results := h.probeAll(ctx, probes, hold.ProbeTimeout(renewal))
			if ctx.Err() != nil {
				return // those probes were cut short, and prove nothing
			}
			h.mu.Lock()
			h.evaluator.rules.ObserveProbes(results, started)
			h.evaluator.evaluate(time.Now())
			h.mu.Unlock()
		case !probing:
			select {
			case <-h.wakeWitness:
			case <-ctx.Done():
			}
		}
		if worker.Sleep(ctx, time.Until(started.Add(hold.ProbeTimeout(renewal)/2))) != nil {
			return
		}
	}
}

func (h *Hold) probeAll(ctx context.Context, probes []hold.Probe, timeout time.Duration) []hold.ProbeResult {
	results := make([]hold.ProbeResult, len(probes))
	var wg sync.WaitGroup
	for i, probe := range probes {
		if i > 0 && i%probesPerBurst == 0 && worker.Sleep(ctx, burstInterval) != nil {
			break
		}
		wg.Go(func() { results[i] = hold.ProbeResult{Probe: probe, Outcome: h.probe(ctx, probe, timeout)} })
	}
	wg.Wait()
	results = slices.DeleteFunc(results, func(r hold.ProbeResult) bool { return r.Outcome == 0 })
	for _, r := range results {
		h.metrics.connections.WithLabelValues(r.Outcome.String()).Inc()
	}
	return results
}

// probe connects and closes. It returns zero if this machine could not even try.
func (h *Hold) probe(ctx context.Context, probe hold.Probe, timeout time.Duration) hold.Outcome {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := h.dial(ctx, "tcp", probe.Address.String())
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return hold.Refused
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOBUFS):
		return 0
	case err != nil:
		return hold.Silent
	}
	defer conn.Close()
	if probe.Pod == "" {
		completeHandshake(ctx, conn)
	}
	return hold.Answered
}

// completeHandshake spares the kubelet's log, in which a connection that closes before
// that is an error. Nothing is sent or trusted, so neither is the certificate checked.
func completeHandshake(ctx context.Context, conn net.Conn) {
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	client := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	if client.HandshakeContext(ctx) == nil && client.CloseWrite() == nil {
		// Closing with unread data would reset the connection, and that is logged too.
		_, _ = io.CopyN(io.Discard, client, 1<<10)
	}
}

func localAddresses() []netip.Addr {
	addresses, _ := net.InterfaceAddrs() // without them, no node is taken for this machine
	var local []netip.Addr
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			local = append(local, prefix.Addr())
		}
	}
	return local
}
