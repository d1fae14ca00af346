package graph

import (
	"net/netip"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A port is a listener of a Gateway or a port of a Service, fit to be served.
type port struct {
	// Listener has all but its Address.
	table.Listener

	// entries are its names in the table: one for each address.
	entries []string
	// displaced is set if a port with precedence is in the way.
	displaced *problem
}

// unavailable says why a port is not served, given what the proxy could not bind.
func (p *port) unavailable(unserved map[string]error) *problem {
	for _, name := range p.entries {
		if err := unserved[name]; err != nil {
			return newProblem(gatewayv1.ListenerReasonPortUnavailable, "Cannot listen: %v", err)
		}
	}
	return p.displaced
}

// shareSockets lists the ports of the frontends, which it takes in order of
// precedence. Without an address pool they meet on one address, and a later one must
// not break what is there.
func shareSockets(frontends []*frontend) []table.Listener {
	type site struct {
		socket   netip.AddrPort
		hostname string
	}
	var listeners []table.Listener
	protocols := map[netip.AddrPort]table.Protocol{}
	sites := map[site]bool{}
	for _, f := range frontends {
		for _, p := range f.ports {
			for _, addr := range f.bound {
				l := p.Listener
				l.Address = netip.AddrPortFrom(addr, l.Port)
				if len(f.bound) > 1 {
					l.Name += "@" + addr.String()
				}
				first, inUse := protocols[l.Address]
				// Plain HTTP listeners can pool their routes. With TLS, one's certificates
				// and client validation would stand in for the other's.
				if inUse && !compatible(first, l.Protocol) || l.Protocol != table.HTTP && sites[site{l.Address, l.Hostname}] {
					p.displaced = newProblem(gatewayv1.ListenerReasonPortUnavailable,
						"Another Gateway or Service has port %d for another protocol or for the same hostname", l.Port)
					continue
				}
				protocols[l.Address], sites[site{l.Address, l.Hostname}] = l.Protocol, true
				p.entries = append(p.entries, l.Name)
				listeners = append(listeners, l)
			}
		}
	}
	return listeners
}

// compatible reports whether a hostname can tell two protocols apart on one socket.
func compatible(x, y table.Protocol) bool {
	overTLS := func(p table.Protocol) bool { return p != table.HTTP && p != table.TCP }
	return x == table.HTTP && y == table.HTTP || overTLS(x) && overTLS(y)
}
