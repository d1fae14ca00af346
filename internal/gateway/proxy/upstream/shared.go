package upstream

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/h2"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

// maxUnusable is how many new connections in a row may take no request before the endpoint counts as unreachable.
const maxUnusable = 3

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
		call, pending, err := p.send(request)
		switch {
		case err != nil:
			return nil, err
		case call != nil:
			return call.Response(ctx)
		case giveUp.IsZero():
			giveUp = time.Now().Add(p.config.ConnectTimeout)
		case unusable == maxUnusable || time.Now().After(giveUp):
			return nil, p.reportUnreachable(errors.New("new connections have no room for the request"))
		}
		c, err := pending.wait(ctx)
		if err != nil {
			return nil, err
		}
		if _, usable := c.http2.State(); !usable {
			unusable++
		}
	}
}

// send begins a request on the first connection that has room, or else returns the one to wait for. A silent connection
// is used only until another has been opened: it may be the connection that is lost, or the endpoint that pauses.
func (p *Pool) send(request *Request) (*h2.Call, *dial, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if call, err := p.sendOn(request, false); call != nil || err != nil {
		return call, nil, err
	}
	if p.forgetDials(); p.dialing == nil {
		p.dialing = map[string]*dial{}
	}
	if p.dialing[request.Preface] == nil {
		p.dialing[request.Preface] = p.startDial(request.Preface, true)
	}
	call, err := p.sendOn(request, true)
	return call, p.dialing[request.Preface], err
}

func (p *Pool) forgetDials() {
	maps.DeleteFunc(p.dialing, func(_ string, d *dial) bool { return d.isDone() })
}

func (p *Pool) sendOn(request *Request, silent bool) (*h2.Call, error) {
	for _, c := range p.shared {
		if c.preface != request.Preface || (c.silentFor >= reportSilence) != silent {
			continue
		}
		if call, err := c.http2.Send(&request.Request); call != nil || err != nil {
			c.idle, c.idleFor = false, 0
			return call, err
		}
	}
	return nil, nil
}
