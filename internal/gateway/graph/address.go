package graph

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Addressing says where Gateways and Services are served. The zero value serves
// them all on every address, and reports none.
type Addressing struct {
	// Pool, unless empty, gives each an address of its own.
	Pool Pool
	// Bind is where all listen if there is no pool. The zero value means everywhere.
	Bind netip.Addr
	// Advertise is what their statuses then say.
	Advertise []netip.Addr
	// Service, if it has a name, is in front of the gateway. While it exists, statuses say its addresses instead.
	Service types.NamespacedName
}

// A frontend is what Gateways and Services have in common: they want addresses,
// and ports on them.
type frontend struct {
	name string // unique among frontends
	// requested are the addresses in the spec.
	requested, inStatus []netip.Addr

	// A frontend that lacks one requested address is still served on the others.
	bound []netip.Addr
	// advertised are IP addresses, or the hostnames of a Service's load balancer.
	advertised []string
	noAddress  *problem
}

// assignAddresses lets Gateways and Services compete by age.
func (g *Graph) assignAddresses(gateways []*parent) {
	var frontends []*frontend
	ages := map[*frontend]age{}
	add := func(f *frontend, owner age, refused *problem) {
		*f = frontend{name: f.name, requested: f.requested, inStatus: addressesInStatus(g.peek(owner.Ref))}
		if refused == nil {
			frontends, ages[f] = append(frontends, f), owner
		}
	}
	for _, gateway := range gateways {
		add(&gateway.frontend, gateway.age, gateway.refused)
	}
	for _, lb := range g.balancers {
		add(&lb.frontend, lb.age, lb.refused)
	}
	if len(g.addressing.Pool) == 0 {
		for _, f := range frontends {
			f.share(g.addressing.Bind, g.advertised)
		}
		return
	}
	slices.SortFunc(frontends, func(x, y *frontend) int { return ages[x].compare(ages[y]) })
	g.addressing.Pool.assign(frontends)
}

// assign takes the frontends from the oldest.
//
// Statuses are the only record of who has which address. That makes an address
// outlast restarts and changes of leader, and lets no newcomer take it.
func (p Pool) assign(frontends []*frontend) {
	taken := sets.New[netip.Addr]()
	take := func(f *frontend, addr netip.Addr) bool {
		free := p.has(addr) && !taken.Has(addr)
		if free {
			taken.Insert(addr)
			f.bound = append(f.bound, addr)
		}
		return free
	}
	for _, f := range frontends {
		for _, addr := range f.inStatus {
			if slices.Contains(f.requested, addr) || len(f.requested) == 0 && len(f.bound) == 0 {
				take(f, addr)
			}
		}
	}
	for _, f := range frontends {
		for _, addr := range f.requested {
			if !slices.Contains(f.bound, addr) && !take(f, addr) {
				f.noAddress = newProblem(gatewayv1.GatewayReasonAddressNotUsable, "%s is taken, or is not in the address pool", addr)
			}
		}
	}
	for _, f := range frontends {
		if len(f.requested) == 0 && len(f.bound) == 0 {
			if addr, found := p.pick(f.name, taken); found {
				take(f, addr)
			} else {
				f.noAddress = newProblem(gatewayv1.GatewayReasonAddressNotAssigned, "All %d addresses of the pool are taken", len(p))
			}
		}
		slices.SortFunc(f.bound, netip.Addr.Compare)
		f.advertised = texts(f.bound)
	}
}

func (f *frontend) share(bind netip.Addr, advertised []string) {
	for _, addr := range f.requested {
		if !slices.Contains(advertised, addr.String()) {
			f.noAddress = newProblem(gatewayv1.GatewayReasonAddressNotUsable, "%s is not an address of the gateway, which has no address pool", addr)
			return
		}
	}
	f.bound, f.advertised = []netip.Addr{bind}, advertised
}

// sharedAddresses returns what statuses say if there is no pool. Of a Service, those are the addresses that reach
// farthest.
func (g *Graph) sharedAddresses() []string {
	var service *corev1.Service
	if g.addressing.Service.Name != "" {
		service = get[*corev1.Service](g, Ref{kindService, g.addressing.Service})
	}
	if service == nil {
		return texts(g.addressing.Advertise)
	}
	var ingress []string
	for _, point := range service.Status.LoadBalancer.Ingress {
		ingress = append(ingress, cmp.Or(point.IP, point.Hostname))
	}
	for _, addresses := range [][]string{ingress, service.Spec.ExternalIPs, service.Spec.ClusterIPs} {
		if len(addresses) > 0 && addresses[0] != "" && addresses[0] != corev1.ClusterIPNone {
			return addresses[:min(len(addresses), maxAddresses)]
		}
	}
	return texts(g.addressing.Advertise)
}

// maxAddresses is how many the status of a Gateway can have.
const maxAddresses = 16

func addressesInStatus(obj Object) (addrs []netip.Addr) {
	switch obj := obj.(type) {
	case *gatewayv1.Gateway:
		for _, address := range obj.Status.Addresses {
			addrs = appendAddr(addrs, address.Value)
		}
	case *corev1.Service:
		for _, ingress := range obj.Status.LoadBalancer.Ingress {
			addrs = appendAddr(addrs, ingress.IP)
		}
	}
	return addrs
}

func texts(addrs []netip.Addr) (all []string) {
	for _, addr := range addrs {
		all = append(all, addr.String())
	}
	return all
}

func isIP(text string) bool { return len(appendAddr(nil, text)) > 0 }

// appendAddr ignores text that is no address.
func appendAddr(addrs []netip.Addr, text string) []netip.Addr {
	if addr, err := netip.ParseAddr(text); err == nil {
		return append(addrs, addr)
	}
	return addrs
}
