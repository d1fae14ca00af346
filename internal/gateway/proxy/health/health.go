// Package health checks endpoints actively.
package health

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// UserAgent lets a backend tell checks from traffic.
const UserAgent = "holdfast-health-check"

// State is what the checks have shown of an endpoint.
type State int32

const (
	// Unknown is an endpoint that has never passed, and has not yet failed often enough to be Unhealthy. One pass
	// makes it Healthy, since the threshold is there to stop an endpoint from flapping, not to delay a new one.
	Unknown State = iota
	// Healthy lasts until UnhealthyThreshold checks in a row have failed.
	Healthy
	// Unhealthy lasts until HealthyThreshold checks in a row have passed.
	Unhealthy
)

func (s State) String() string {
	return [...]string{"unknown", "healthy", "unhealthy"}[s]
}

// Checker checks one endpoint.
type Checker struct {
	Check    table.HealthCheck
	Endpoint netip.AddrPort
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
}

// Run checks at once, and then at every interval until ctx ends. Starting from state, it calls report for each
// change, with the failure that caused it, if any.
func (c Checker) Run(ctx context.Context, state State, report func(State, error)) {
	record := record{state: state}
	// Endpoints that arrive together should not be checked together for ever.
	wait := c.Check.Interval - rand.N(c.Check.Interval/4+1)
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for ways := c.ways(); ; {
		var err error
		if ways, err = try(ctx, ways); ctx.Err() != nil {
			return
		}
		if record.add(err == nil, c.Check) {
			report(record.state, err)
		}
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			timer.Reset(c.Check.Interval)
		}
	}
}

// ways returns the check as it was asked for, and then what to try if the endpoint does not understand that.
func (c Checker) ways() []probe {
	first := probe{HealthCheck: c.Check, address: c.Endpoint, dial: c.Dial}
	if c.Check.Port != 0 {
		first.address = netip.AddrPortFrom(c.Endpoint.Addr(), c.Check.Port)
	}
	ways := []probe{first}
	if c.Check.OrGRPC {
		grpc := first
		if grpc.Protocol = table.CheckGRPC; first.overTLS() {
			grpc.Protocol = table.CheckGRPCS
		}
		ways = append(ways, grpc)
	}
	for _, port := range c.Check.OrPorts {
		if port != 0 && port != first.address.Port() {
			other := first
			other.address, other.alsoOpen = netip.AddrPortFrom(c.Endpoint.Addr(), port), first.address
			ways = append(ways, other)
		}
	}
	return ways
}

// try runs each way until one is understood, and returns the ways to try next time.
func try(ctx context.Context, ways []probe) ([]probe, error) {
	var first error
	for i, way := range ways {
		err := way.run(ctx)
		switch {
		case err == nil:
			return ways[i : i+1], nil
		case errors.Is(err, errUnhealthy), i == 0 && errors.Is(err, errNoConnection):
			return ways, err
		}
		first = cmp.Or(first, err)
	}
	return ways, first
}

// record turns results into a State.
type record struct {
	state            State
	passes, failures int // in a row
}

func (r *record) add(passed bool, check table.HealthCheck) (changed bool) {
	before := r.state
	if passed {
		r.passes, r.failures = r.passes+1, 0
		if r.state == Unknown || r.passes >= check.HealthyThreshold {
			r.state = Healthy
		}
	} else {
		r.passes, r.failures = 0, r.failures+1
		if r.failures >= check.UnhealthyThreshold {
			r.state = Unhealthy
		}
	}
	return r.state != before
}
