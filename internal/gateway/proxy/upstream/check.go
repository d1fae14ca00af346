package upstream

import (
	"slices"
	"time"
)

// A pool that has connections checks them at intervals, so that a request needs no timer and reads no clock. Time in
// which the gateway itself does not run is then not held against the endpoint either.
const (
	checkInterval = 500 * time.Millisecond
	// idleTimeout is shorter than the 2 s after which gunicorn hangs up. A request sent just as the server closes
	// cannot be told from one that crashed it, and not every request may be sent again.
	idleTimeout = 1500 * time.Millisecond
	// sharedIdleTimeout is longer because an HTTP/2 server says which requests it has ignored when it hangs up.
	sharedIdleTimeout = 90 * time.Second
	// A silent connection is reported after the first, and closed after the second if the endpoint has been given up.
	reportSilence, maxSilence = 1500 * time.Millisecond, 4 * time.Second
)

func (p *Pool) check() {
	p.mu.Lock()
	var silence time.Duration
	var overdue []*conn
	for c := range p.open {
		if c.silentFor += checkInterval; !c.isSilent() {
			c.silentFor = 0
		}
		if silence = max(silence, c.silentFor); c.silentFor >= maxSilence {
			overdue = append(overdue, c)
		}
	}
	expired := p.expire(checkInterval)
	p.forgetDials()
	if p.checking = len(p.open) > 0; p.checking {
		time.AfterFunc(checkInterval, p.check)
	}
	p.mu.Unlock()

	closeAll(expired)
	if silence >= reportSilence && p.config.Silent() {
		closeAll(overdue)
	}
}

func (c *conn) isSilent() bool {
	if c.http2 != nil {
		return c.http2.Silent()
	}
	return c.http1.Silent()
}

// expire lets time pass, and removes the connections that are then to be closed. The caller holds the lock.
func (p *Pool) expire(passed time.Duration) (expired []*conn) {
	isExpired := func(c *conn) bool {
		limit := idleTimeout
		if c.http2 != nil {
			requests, usable := c.http2.State()
			switch c.idle = requests == 0; {
			case !usable:
				limit = 0
			case c.preface == "": // Any other serves one client's connection.
				limit = sharedIdleTimeout
			}
		}
		if !c.idle {
			return false
		}
		if c.idleFor += passed; c.idleFor < limit && !p.retired && p.ctx.Err() == nil {
			return false
		}
		delete(p.open, c)
		expired = append(expired, c)
		return true
	}
	p.idle, p.shared = slices.DeleteFunc(p.idle, isExpired), slices.DeleteFunc(p.shared, isExpired)
	return expired
}

func closeAll(conns []*conn) {
	for _, c := range conns {
		c.close()
	}
}
