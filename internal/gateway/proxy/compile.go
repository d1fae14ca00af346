package proxy

import (
	"fmt"
	"net/netip"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/balance"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// portConfig is what one address serves. It does not change once it is compiled.
type portConfig struct {
	// protocol is that of the first listener.
	protocol  table.Protocol
	listeners match.Hosts[*listener]
	names     []string
}

// listener is all the table's listeners for one hostname of a portConfig.
type listener struct {
	name     string
	protocol table.Protocol
	port     uint16
	tls      *termination // nil unless the listener ends TLS
	rules    match.Router[*rule]
	streams  match.Hosts[*targets]
}

type rule struct {
	grpc     bool
	filters  *table.Filters
	mirrors  []mirror
	targets  *targets
	timeouts table.Timeouts
}

// targets share a route's traffic by weight.
type targets struct {
	route string
	split *balance.Split
	list  []target
	// none stands for the requests that reach no backend.
	none target
}

// noFilters stands for those of a rule or a target that a request does not have.
var noFilters = new(table.Filters)

type target struct {
	backend *backend // nil if the reference is invalid
	filters *table.Filters
	meter   *meter
}

func (t *targets) next() *target {
	if i, ok := t.split.Next(); ok {
		return &t.list[i]
	}
	return &t.none
}

// compilation is a table made ready to serve, with the long-lived things that it refers to.
type compilation struct {
	proxy    *Proxy
	ports    map[netip.AddrPort]*portConfig
	backends map[backendID]*backend
	meters   map[meterID]*meter
	unserved map[string]error
}

// compile also brings the backends that are in use already up to date. The caller holds the proxy's lock.
func compile(p *Proxy, t *table.Table) *compilation {
	c := &compilation{
		proxy:    p,
		ports:    map[netip.AddrPort]*portConfig{},
		backends: make(map[backendID]*backend, len(p.backends)),
		meters:   make(map[meterID]*meter, len(p.metrics.current.Load().meters)),
		unserved: map[string]error{},
	}
	for i := range t.Listeners {
		if err := c.addListener(&t.Listeners[i]); err != nil {
			c.unserved[t.Listeners[i].Name] = err
		}
	}
	return c
}

func usesTLS(p table.Protocol) bool {
	return p == table.HTTPS || p == table.TLSPassthrough || p == table.TLSTerminate
}

func (c *compilation) addListener(spec *table.Listener) error {
	terminates := spec.Protocol == table.HTTPS || spec.Protocol == table.TLSTerminate
	if terminates && len(spec.Certificates) == 0 {
		return fmt.Errorf("a listener for %s needs a certificate", spec.Protocol)
	}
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
	l := config.listeners.Ensure(hostname, func() *listener {
		l := &listener{name: spec.Name, protocol: spec.Protocol, port: spec.Port}
		if l.port == 0 {
			l.port = spec.Address.Port()
		}
		if terminates {
			l.tls = newTermination(spec)
		}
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

	for i := range spec.Routes {
		c.addRoute(l, &spec.Routes[i])
	}
	for i := range spec.Streams {
		c.addStream(l, &spec.Streams[i])
	}
	return nil
}

func (c *compilation) addRoute(l *listener, route *table.Route) {
	for i := range route.Rules {
		spec := &route.Rules[i]
		l.rules.Add(route.Hostnames, spec.Matches, &rule{
			grpc:     route.GRPC,
			filters:  &spec.Filters,
			mirrors:  c.mirrors(spec.Filters.Mirrors),
			targets:  c.targets(route.Name, spec.Backends),
			timeouts: spec.Timeouts,
		})
	}
}

func (c *compilation) addStream(l *listener, route *table.StreamRoute) {
	hostnames := route.Hostnames
	if len(hostnames) == 0 || l.protocol == table.TCP {
		hostnames = []string{""}
	}
	t := c.targets(route.Name, route.Backends)
	for _, hostname := range hostnames {
		l.streams.Ensure(hostname, func() *targets { return t })
	}
}

func (c *compilation) targets(route string, refs []table.BackendRef) *targets {
	none := target{filters: noFilters, meter: c.meter(meterID{route: route})}
	t := &targets{route: route, list: make([]target, len(refs)), none: none}
	weights := make([]int32, len(refs))
	for i := range refs {
		ref := &refs[i]
		weights[i], t.list[i] = ref.Weight, none
		if ref.Backend != nil {
			t.list[i] = target{
				backend: c.backend(ref.Backend),
				filters: &ref.Filters,
				meter:   c.meter(meterID{route: route, backend: ref.Backend.Name}),
			}
		}
	}
	t.split = balance.NewSplit(weights...)
	return t
}

func (c *compilation) backend(spec *table.Backend) *backend {
	id := backendID{name: spec.Name, scope: spec.Scope}
	b := c.backends[id]
	if b == nil {
		if b = c.proxy.backends[id]; b == nil {
			b = newBackend(c.proxy, id)
		}
		b.update(spec)
		c.backends[id] = b
	}
	return b
}

func (c *compilation) meter(id meterID) *meter {
	m := c.meters[id]
	if m == nil {
		if m = c.proxy.metrics.current.Load().meters[id]; m == nil {
			m = &meter{}
		}
		c.meters[id] = m
	}
	return m
}
