package graph

import (
	"net/netip"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A socket is where listeners meet: one port of one address, for protocols that a hostname can tell apart.
type socket struct {
	hostPort
	// scheme is http, tls or tcp.
	scheme string
}

// A hostPort is a port of an address.
type hostPort struct {
	// frontend names who has the address to itself. It is empty if there is no pool.
	frontend string
	port     uint16
}

func (a Addressing) socketOf(f *frontend, l *table.Listener) socket {
	s := socket{hostPort{port: l.Port}, "tls"}
	if len(a.Pool) > 0 {
		s.frontend = f.name
	}
	switch l.Protocol {
	case table.HTTP:
		s.scheme = "http"
	case table.TCP:
		s.scheme = "tcp"
	default:
	}
	return s
}

// A port is a listener of a parent, or a port of a Service.
type port struct {
	// Listener has all but its Address.
	table.Listener
	socket socket

	// entries are its names in the table: one for each address.
	entries []string
	// displaced is set if something with precedence is in the way.
	displaced *problem
	// held is whether the last layout gave it its port and its hostname.
	held     bool
	standing standing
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

// appendTo adds the port to a table, once for each address.
func (p *port) appendTo(listeners []table.Listener, bound []netip.Addr) []table.Listener {
	for _, addr := range bound {
		l := p.Listener
		l.Address = netip.AddrPortFrom(addr, l.Port)
		if len(bound) > 1 {
			l.Name += "@" + addr.String()
		}
		p.entries = append(p.entries, l.Name)
		listeners = append(listeners, l)
	}
	return listeners
}

// occupancy is what has been given out, to ports in order of precedence.
type occupancy struct {
	schemes   map[hostPort]string
	hostnames map[site]bool
}

// A site is a hostname on a socket.
type site struct {
	socket
	hostname string
}

func newOccupancy() occupancy { return occupancy{map[hostPort]string{}, map[site]bool{}} }

// takePort fails if the port is used for another protocol.
func (o occupancy) takePort(p *port) bool {
	if first, inUse := o.schemes[p.socket.hostPort]; inUse {
		return first == p.socket.scheme
	}
	o.schemes[p.socket.hostPort] = p.socket.scheme
	return true
}

// takeHostname fails if another listener has the same.
func (o occupancy) takeHostname(p *port) bool {
	taken := o.hostnames[site{p.socket, p.Hostname}]
	o.hostnames[site{p.socket, p.Hostname}] = true
	return !taken
}

func portUnavailable(p *port) *problem {
	return newProblem(gatewayv1.ListenerReasonPortUnavailable, "Another Gateway or Service has port %d for another protocol or for the same hostname", p.Port)
}
