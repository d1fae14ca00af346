package upstream

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/h2"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

// maxUnusable is how many new connections in a row may take no request before the endpoint counts as unreachable.
const maxUnusable = 3

// dial is an HTTP/2 connection that is being opened.
type dial struct {
	done chan struct{}
	conn *conn
	err  error
}

func (p *Pool) roundTrip2(ctx context.Context, request *Request) (*message.Response, error) {
	if request.Host == "" {
		request = new(*request)
		request.Host = p.config.Address
	}
	var (
		giveUp   time.Time
		unusable int
	)
	for {
		call, pending := p.send(request)
		if call != nil {
			return call.Response(ctx)
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(p.config.ConnectTimeout)
		} else if unusable == maxUnusable || time.Now().After(giveUp) {
			return nil, unreachable(errors.New("new connections have no room for the request"))
		}

		select {
		case <-ctx.Done():
			return nil, unreachable(ctx.Err())
		case <-pending.done:
		}
		if pending.err != nil {
			return nil, pending.err
		}
		if _, usable := pending.conn.http2.State(); !usable {
			unusable++
		}
	}
}

// send begins a request on the first connection that has room, or else returns the one to wait for.
func (p *Pool) send(request *Request) (*h2.Call, *dial) {
	p.mu.Lock()
	defer p.mu.Unlock()
	preface := request.Preface
	for _, c := range p.shared {
		if c.preface != preface {
			continue
		}
		if call := c.http2.Send(&request.Request); call != nil {
			c.idle, c.idleFor = false, 0
			return call, nil
		}
	}

	if p.dialing == nil {
		p.dialing = map[string]*dial{}
	}
	if p.dialing[preface] == nil {
		pending := &dial{done: make(chan struct{})}
		p.dialing[preface] = pending
		// It does not end with this request, since others may be waiting for it by then.
		p.config.Go(func() {
			defer close(pending.done)
			pending.conn, pending.err = p.connect(p.ctx, preface, true)
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.dialing, preface)
		})
	}
	return nil, p.dialing[preface]
}
