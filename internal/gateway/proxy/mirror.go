package proxy

import (
	"context"
	"io"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/balance"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/upstream"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A mirror must never slow or starve real traffic, so a copy beyond these limits is not sent.
const (
	maxMirrors         = 1024
	maxMirrorsPerScope = 256
	maxMirroredBody    = 256 << 10
	mirrorTimeout      = 10 * time.Second
)

type mirror struct {
	backend *backend
	// share chooses between sending a copy, which is its first option, and not.
	share *balance.Split
}

func (p *Proxy) newMirrors(specs []table.Mirror) (mirrors []mirror) {
	for _, spec := range specs {
		share := balance.NewSplit(spec.Numerator, spec.Denominator-spec.Numerator)
		if spec.Denominator == 0 {
			share = balance.NewSplit(1)
		}
		if b := p.backends[spec.Backend]; b != nil {
			mirrors = append(mirrors, mirror{b, share})
		}
	}
	return mirrors
}

// mirror sends copies of the outgoing request in the background. A streamed body must have been sent by now.
func (x *exchange) mirror() {
	request := upstream.Request{Request: message.Request{
		Method: x.out.Method,
		Host:   x.out.Host,
		Target: x.out.Target,
		Header: x.out.Header.Clone(),
		Body:   x.out.Body,
	}}
	if x.out.Stream != nil {
		var whole bool
		if request.Body, whole = x.body.copyOfWhole(); !whole {
			return
		}
	}
	for _, m := range x.rule.mirrors {
		if choice, ok := m.share.Next(); ok && choice == 0 {
			spec := m.backend.current.Load().spec
			request.HTTP2, request.Preface = x.rule.route.GRPC || spec.Protocol == table.HTTP2, x.conn.preface(spec.ProxyProtocol)
			x.proxy.sendCopy(m.backend, request)
		}
	}
}

func (p *Proxy) sendCopy(to *backend, request upstream.Request) {
	if !p.mirrors.take(to.id.Scope, maxMirrors, maxMirrorsPerScope) {
		return
	}
	p.traffic.Add(1)
	p.spawn(func() {
		defer p.traffic.Done()
		defer p.mirrors.release(to.id.Scope)
		ctx, cancel := context.WithTimeout(p.ctx, mirrorTimeout)
		defer cancel()
		_, err := to.attempt(ctx, affinity{}, nil, func(e *endpoint) error {
			response, err := e.pool.Load().RoundTrip(ctx, &request)
			if err != nil {
				return err
			}
			if response.Tunnel != nil {
				return response.Tunnel.Close()
			}
			defer response.Body.Close()
			// Reading to the end lets the connection be used again.
			_, err = io.Copy(io.Discard, io.LimitReader(response.Body, maxMirroredBody))
			return err
		})
		if err != nil {
			p.log.V(1).Info("Mirror failed a request", "backend", to.id.Name, "cause", err.Error())
		}
	})
}
