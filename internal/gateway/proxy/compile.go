package proxy

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// portConfig is what one address serves. It does not change once it is compiled.
type portConfig struct {
	// protocol is that of the first listener.
	protocol  table.Protocol
	listeners match.Hosts[*listener]
	names     []string
	// passthrough are those of the listeners, in the table's order, that relay TLS untouched.
	passthrough []*listener
}

// claimant returns the listener with a route for a PROXY protocol header's target, if there is one.
func (c *portConfig) claimant(o *origin) *listener {
	for _, l := range c.passthrough {
		if o.find(l.byProxyTarget) != nil {
			return l
		}
	}
	return nil
}

// listener is all the table's listeners for one hostname of a portConfig.
type listener struct {
	name     string
	protocol table.Protocol
	port     uint16
	tls      *termination // nil unless the listener ends TLS
	sources  prefixes     // nil admits all
	*routing
}

// listenerID finds a listener's routing in the previous table.
type listenerID struct {
	address  netip.AddrPort
	hostname string
}

// compilation is a table's listeners, made ready to serve.
type compilation struct {
	ports     map[netip.AddrPort]*portConfig
	listeners map[listenerID]*listener
	routes    map[listenerID]*routeLists
	unserved  map[string]error
}

// compile returns what to serve on each address, and why the other listeners cannot be served. The caller holds the
// proxy's lock, and has brought the backends up to date.
func (p *Proxy) compile(listeners []table.Listener) (map[netip.AddrPort]*portConfig, map[string]error) {
	c := &compilation{
		ports:     map[netip.AddrPort]*portConfig{},
		listeners: map[listenerID]*listener{},
		routes:    map[listenerID]*routeLists{},
		unserved:  map[string]error{},
	}
	for i := range listeners {
		if err := c.addListener(&listeners[i]); err != nil {
			c.unserved[listeners[i].Name] = err
		}
	}

	var dropped []*targets
	drop := func(t *targets) { dropped = append(dropped, t) }
	routings := make(map[listenerID]*routing, len(c.listeners))
	for id, l := range c.listeners {
		l.routing = p.reroute(cmp.Or(p.routings[id], new(routing)), *c.routes[id], drop)
		routings[id] = l.routing
	}
	for id, old := range p.routings {
		if routings[id] == nil {
			p.reroute(old, routeLists{}, drop)
		}
	}
	p.routings = routings
	// Last, so that a route which has changed or moved keeps its counts.
	for _, t := range dropped {
		p.releaseMeters(t)
	}
	return c.ports, c.unserved
}

func usesTLS(p table.Protocol) bool {
	return p == table.HTTPS || p == table.TLSPassthrough || p == table.TLSTerminate
}

func (c *compilation) addListener(spec *table.Listener) error {
	config := c.ports[spec.Address]
	if config == nil {
		config = &portConfig{protocol: spec.Protocol}
		c.ports[spec.Address] = config
	}
	if config.protocol != spec.Protocol && (!usesTLS(config.protocol) || !usesTLS(spec.Protocol)) {
		return fmt.Errorf("port %d serves %s for %s", spec.Address.Port(), config.protocol, config.names[0])
	}

	hostname := spec.Hostname
	if spec.Protocol == table.TCP {
		hostname = ""
	}
	id := listenerID{spec.Address, hostname}
	l := config.listeners.Ensure(hostname, func() *listener {
		l := &listener{name: spec.Name, protocol: spec.Protocol, port: cmp.Or(spec.Port, spec.Address.Port()), sources: spec.SourceRanges}
		if spec.Protocol == table.HTTPS || spec.Protocol == table.TLSTerminate {
			l.tls = newTermination(spec)
		}
		if spec.Protocol == table.TLSPassthrough {
			config.passthrough = append(config.passthrough, l)
		}
		c.listeners[id], c.routes[id] = l, new(routeLists)
		return l
	})
	if l.protocol != spec.Protocol {
		return fmt.Errorf("hostname %q on port %d serves %s for %s", hostname, spec.Address.Port(), l.protocol, l.name)
	}
	if l.tls != nil && !l.tls.validatesAs(spec.ClientValidation) {
		// Joining would serve this listener's routes to clients that it does not accept.
		return fmt.Errorf("hostname %q on port %d accepts other clients for %s", hostname, spec.Address.Port(), l.name)
	}
	config.names = append(config.names, spec.Name)
	routes := c.routes[id]
	routes.http, routes.streams = append(routes.http, spec.Routes...), append(routes.streams, spec.Streams...)
	return nil
}
