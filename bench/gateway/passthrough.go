package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
)

const (
	bulkStreams = 4
	bulkBlock   = 256 << 10
)

// A transfer is one turn of downloading.
type transfer struct {
	usage.Span
	gibibytes float64
}

func (t transfer) perSecond() float64        { return t.gibibytes / t.Wall.Seconds() }
func (t transfer) millisecondsEach() float64 { return t.CPU.Seconds() * 1000 / t.gibibytes }

func (a *testbed) measurePassthrough(ctx context.Context) (*report.Report, error) {
	transfers, err := inRounds(a.rounds, a.withRole(holdfast, traefik, haproxy, splicing), func(c *proxy) (transfer, error) {
		var received atomic.Int64
		cost, err := usage.During(c.PID(), func() error {
			var streams errgroup.Group
			for range bulkStreams {
				streams.Go(func() error { return c.download(ctx, a.turn, &received) })
			}
			return streams.Wait()
		})
		if err == nil && received.Load() == 0 {
			err = errors.New("nothing arrived")
		}
		return transfer{cost, float64(received.Load()) / (1 << 30)}, err
	})
	if err != nil {
		return nil, err
	}
	return a.passthroughReport(transfers), nil
}

// download sends a real TLS hello, and then takes bytes in the clear. A proxy that passes TLS through cannot tell, and
// encryption at the two ends would use the cores that the proxies are compared on.
func (c *proxy) download(ctx context.Context, length time.Duration, received *atomic.Int64) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(c.address, 443).String())
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(length)); err != nil {
		return err
	}
	if err := tls.Client(writeOnlyConn{conn}, &tls.Config{ServerName: bulkHost}).HandshakeContext(ctx); !errors.Is(err, io.EOF) {
		return fmt.Errorf("send a hello: %w", err)
	}
	for block := make([]byte, bulkBlock); err == nil; {
		var n int
		n, err = conn.Read(block)
		received.Add(int64(n))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}

// writeOnlyConn ends a handshake after its hello.
type writeOnlyConn struct{ net.Conn }

func (writeOnlyConn) Read([]byte) (int, error) { return 0, io.EOF }

func (a *testbed) passthroughReport(transfers map[role][]transfer) *report.Report {
	r := &report.Report{
		Title:   fmt.Sprintf("SNI passthrough, %d downloads at once: median and range of %d turns of %v", bulkStreams, a.rounds, a.turn),
		Columns: []string{"Proxy", "GiB a second", "CPU a GiB, ms"},
	}
	rate := func(of role) []float64 { return each(transfers[of], transfer.perSecond) }
	for _, c := range a.withRole(holdfast, traefik, haproxy, splicing) {
		r.AddRow(c.name, spread(rate(c.role), 2), spread(each(transfers[c.role], transfer.millisecondsEach), 0))
	}
	best := rate(haproxy)
	if len(best) > 0 && stats.Median(rate(splicing)) > stats.Median(best) {
		best = rate(splicing)
	}
	judgeRatio(r, "At least 0.9 x the throughput of the faster HAProxy", rate(holdfast), best, func(x float64) bool { return x >= 0.9 })
	return r
}
