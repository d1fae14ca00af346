package demo

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// A reading is the state of a cluster at one moment.
type reading struct {
	sinceCut              time.Duration // zero before the cut
	readyNodes, endpoints int
	sent, failed          int64
}

// A record sums up the readings of one cluster.
type record struct {
	first, last                  reading
	fewestNodes, fewestEndpoints int
	firstMark                    time.Duration // after the cut; zero if no node was marked
	failover                     time.Duration // from a power loss until its endpoint went; zero if none did
	readings                     int
}

func (r *record) add(now reading) {
	if r.readings == 0 {
		r.first, r.fewestNodes, r.fewestEndpoints = now, now.readyNodes, now.endpoints
	}
	r.readings++
	r.last = now
	r.fewestNodes = min(r.fewestNodes, now.readyNodes)
	r.fewestEndpoints = min(r.fewestEndpoints, now.endpoints)
	if r.firstMark == 0 && now.readyNodes < r.first.readyNodes {
		r.firstMark = now.sinceCut
	}
}

// whole reports whether the cluster has all that it had at first.
func (r *record) whole() bool {
	return r.last.readyNodes >= r.first.readyNodes && r.last.endpoints >= r.first.endpoints
}

// A comparison is the result of a demo.
type comparison struct {
	protected, unprotected record
	// pending is what the protection had not put back at the end.
	pending []string
	// failoverLimit is zero if no node lost power.
	failoverLimit time.Duration
}

// verdict is the exit rule. An outage that harmed neither cluster proves nothing.
func (c comparison) verdict() error {
	var errs []error
	switch p := c.protected.last; {
	case p.sent == 0:
		errs = append(errs, errors.New("the protected cluster was sent no request"))
	case p.failed > 0:
		errs = append(errs, fmt.Errorf("the protected cluster lost %d of %d requests", p.failed, p.sent))
	}
	if c.unprotected.last.failed == 0 {
		errs = append(errs, errors.New("the unprotected cluster lost no request, so the outage proves nothing"))
	}
	if len(c.pending) > 0 {
		errs = append(errs, fmt.Errorf("not back to normal: %s", strings.Join(c.pending, ", ")))
	}
	return errors.Join(append(errs, c.checkFailover())...)
}

// conclude prints the comparison, and returns the verdict.
func (c comparison) conclude(out io.Writer) error {
	rows := []row{
		{"First node marked, after the cut", func(r record) string { return orNever(r.firstMark, time.Second) }},
		{"Fewest Ready nodes", func(r record) string { return outOf(r.fewestNodes, r.first.readyNodes) }},
		{"Fewest ready endpoints", func(r record) string { return outOf(r.fewestEndpoints, r.first.endpoints) }},
		{"Ready nodes at the end", func(r record) string { return outOf(r.last.readyNodes, r.first.readyNodes) }},
		{"Failed requests", func(r record) string { return outOf(r.last.failed, r.last.sent) }},
	}
	summary := fmt.Sprintf("The protected cluster lost no request, and is back to normal. The other lost %d.", c.unprotected.last.failed)
	if c.failoverLimit > 0 {
		rows[3].label, rows[4].label = "Ready nodes after the heal", "Failed requests in the cut"
		rows = append(rows, row{"Dead node's endpoint gone after", func(r record) string { return orNever(r.failover, 100*time.Millisecond) }})
		summary = fmt.Sprintf("The protected cluster lost no request in the cut, and removed the dead node's endpoint within %s.", c.failoverLimit)
	}
	fmt.Fprint(out, "\n", table(c.protected, c.unprotected, rows), "\n")
	if err := c.verdict(); err != nil {
		return err
	}
	fmt.Fprintln(out, summary)
	return nil
}

func orNever(d, precision time.Duration) string {
	if d == 0 {
		return "never"
	}
	return d.Round(precision).String()
}
