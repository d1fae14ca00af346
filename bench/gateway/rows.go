package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
)

// A row is one kind of work, and what it may cost.
type row struct {
	name, work string
	// manyRoutes makes it a row of the holdfast with many routes.
	manyRoutes bool
	turn       turn
	// limit is the largest figure that meets the target. Zero means that there is no such target.
	limit float64
	peers []peer
	// once is for a figure that a second round would not make more exact.
	once bool
	// noProfile is for a turn that a CPU profile cannot follow.
	noProfile bool
}

// A turn measures one proxy once.
type turn func(context.Context, *testbed, *proxy) (result, error)

// A peer stands beside holdfast in a row. A bound of zero is no target.
type peer struct {
	role role
	// maxRatio bounds holdfast's figure, and minRateRatio its work a second, as multiples of the peer's.
	maxRatio, minRateRatio float64
}

// The order matters. Peak memory is taken before other work can raise it, the second cluster starts late so that it
// disturbs few rows, and churn is last because it leaves other pods and a filter on the route.
var rows = []row{
	{name: "http1", work: "HTTP/1.1: CPU a request, µs", turn: http1Load.cpu,
		peers: []peer{{role: haproxy, maxRatio: 1.3}, {role: traefik, maxRatio: 0.6}}},
	{name: "peak", work: "HTTP/1.1: peak memory, MiB", turn: memoryAfterLoad(peakBytes), once: true,
		peers: []peer{{role: haproxy}, {role: traefik, maxRatio: 1}}},
	{name: "http2", work: "HTTP/2 over TLS: CPU a request, µs", turn: http2Load.cpu,
		peers: []peer{{role: haproxy, maxRatio: 2}}},
	{name: "grpc", work: "Unary gRPC: CPU a call, µs", turn: grpcLoad.cpu,
		peers: []peer{{role: haproxy, maxRatio: 2.5}}},
	{name: "latency", work: "HTTP/1.1 at half load: 99th percentile, ms", turn: tailLatency,
		peers: []peer{{role: haproxy, maxRatio: 1.5}}},
	{name: "idle", work: "Memory for an idle connection, KiB", turn: idleMemory, limit: 8, noProfile: true,
		peers: []peer{{role: haproxy}}},

	{name: "filters", work: "Header filters and a rewrite: CPU a request, µs", turn: filtersLoad.cpu,
		peers: []peer{{role: haproxy}}},
	{name: "download", work: "Replies of 1 MiB: CPU for each, µs", turn: workload{4, 1, largeGet.dial}.cpu,
		peers: []peer{{role: haproxy}, {role: splicing}}},
	{name: "upload", work: "Uploads of 1 MiB: CPU for each, µs", turn: workload{4, 1, largePost.dial}.cpu,
		peers: []peer{{role: haproxy}, {role: splicing}}},
	{name: "websocket", work: "WebSocket: CPU an echo, µs", turn: workload{connections, 1, dialWebSocket}.cpu,
		peers: []peer{{role: haproxy}}},
	{name: "handshake", work: "A TLS handshake and one request: CPU, µs", turn: workload{16, 1, dialEachTime}.cpu,
		peers: []peer{{role: haproxy}}},
	{name: "tcp", work: "TCP relay: CPU a MiB, µs", turn: workload{4, 1, dialTCPRelay}.cpu,
		peers: []peer{{role: haproxy}, {role: splicing}}},
	{name: "sni", work: "SNI relay: CPU a MiB, µs", turn: workload{4, 1, dialSNIRelay}.cpu,
		peers: []peer{{role: haproxy, minRateRatio: 0.9}, {role: splicing, minRateRatio: 0.9}, {role: traefik}}},
	{name: "new-route", work: "Until a new route answers, ms", turn: timeNewRoutes, limit: 30,
		peers: []peer{{role: traefik}}},

	{name: "routes-new", work: "Many routes: until a new one answers, ms", manyRoutes: true, turn: timeNewRoutes, limit: 15,
		peers: []peer{{role: haproxyManyRoutes}}},
	{name: "routes-endpoint", work: "Many routes: CPU a changed endpoint, ms", manyRoutes: true, turn: endpointCPU, limit: 2,
		peers: []peer{{role: haproxyManyRoutes}}},
	{name: "routes-memory", work: "Many routes: memory, MiB", manyRoutes: true, turn: memoryAfterLoad(residentBytes), limit: 80, once: true,
		peers: []peer{{role: haproxyManyRoutes}}},
	{name: "routes-peak", work: "Many routes: peak memory, MiB", manyRoutes: true, turn: memoryAfterLoad(peakBytes), once: true,
		peers: []peer{{role: haproxyManyRoutes}}},
	{name: "routes-http1", work: "Many routes: CPU a request, µs", manyRoutes: true, turn: http1Load.cpu,
		peers: []peer{{role: holdfast, maxRatio: 1.1}}},

	{name: "churn", work: "A route and a pod change 5 times a second: new pods that got traffic", turn: churn, once: true, noProfile: true,
		peers: []peer{{role: traefik}}},
}

func (r row) subject() role {
	if r.manyRoutes {
		return holdfastManyRoutes
	}
	return holdfast
}

// measure gives each proxy of the row a turn in each round. The order alternates, so that a drift in the machine
// falls on all alike.
func (a *testbed) measure(ctx context.Context, r row) (map[role][]result, error) {
	var order []*proxy
	for _, p := range append([]peer{{role: r.subject()}}, r.peers...) {
		c, err := a.proxy(ctx, p.role)
		if err != nil {
			return nil, err
		}
		if c != nil {
			order = append(order, c)
		}
	}
	log.Print("measuring ", r.name)
	rounds := a.rounds
	if r.once {
		rounds = 1
	}
	results := map[role][]result{}
	for range rounds {
		for _, c := range order {
			got, err := a.takeTurn(ctx, r, c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.role, err)
			}
			if got.failed > 0 {
				log.Printf("%s: %d failed, the first with: %v", c.role, got.failed, got.firstFailure)
			}
			results[c.role] = append(results[c.role], got)
		}
		slices.Reverse(order)
	}
	return results, nil
}

func (a *testbed) takeTurn(ctx context.Context, r row, c *proxy) (result, error) {
	turnCtx, cancel := context.WithTimeout(ctx, 5*a.turn+turnPatience)
	defer cancel()
	got, err := r.turn(turnCtx, a, c)
	return got, errors.Join(err, c.CheckRunning(), ctx.Err())
}
