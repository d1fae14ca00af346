// Package health checks endpoints actively.
package health

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strings"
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
	for {
		err := c.once(ctx)
		if ctx.Err() != nil {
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

// once uses a connection of its own, because an endpoint that no longer accepts any is not healthy.
func (c Checker) once(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.Check.Timeout)
	defer cancel()

	address := c.Endpoint
	if c.Check.Port != 0 {
		address = netip.AddrPortFrom(address.Addr(), c.Check.Port)
	}
	if c.Check.Protocol == table.CheckTCP {
		conn, err := c.Dial(ctx, "tcp", address.String())
		if err == nil {
			conn.Close()
		}
		return err
	}
	h2c := c.Check.Protocol == table.CheckH2C
	http2 := h2c || c.Check.Protocol == table.CheckHTTP2
	scheme, protocols := "http", new(http.Protocols)
	if c.Check.Protocol == table.CheckHTTPS || http2 && !h2c {
		scheme = "https"
	}
	protocols.SetHTTP1(!http2)
	protocols.SetHTTP2(http2 && !h2c)
	protocols.SetUnencryptedHTTP2(h2c)
	url := scheme + "://" + address.String() + "/" + strings.TrimPrefix(c.Check.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", UserAgent)

	transport := &http.Transport{
		DialContext: c.Dial,
		Protocols:   protocols,
		// A pod's certificate seldom names its address, and a check neither sends nor believes anything but a status.
		TLSClientConfig:        &tls.Config{InsecureSkipVerify: true},
		MaxResponseHeaderBytes: 64 << 10,
	}
	conn, err := transport.NewClientConn(ctx, scheme, address.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	response, err := conn.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	switch {
	case http2 && response.ProtoMajor != 2:
		return fmt.Errorf("answered in %s, not HTTP/2", response.Proto)
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("answered %d", response.StatusCode)
	}
	return nil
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
