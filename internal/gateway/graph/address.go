package graph

import (
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
}

// A frontend is what Gateways and Services have in common: they want addresses,
// and ports on them.
type frontend struct {
	name  string // unique among frontends
	owner *metav1.ObjectMeta
	// requested are the addresses in the spec.
	requested, inStatus []netip.Addr
	ports               []*port

	// A frontend that lacks one requested address is still served on the others.
	bound, advertised []netip.Addr
	noAddress         *problem
}

// assign takes the frontends from the oldest.
//
// Statuses are the only record of who has which address. That makes an address
// outlast restarts and changes of leader, and lets no newcomer take it.
func (a Addressing) assign(frontends []*frontend) {
	if len(a.Pool) == 0 {
		for _, f := range frontends {
			a.share(f)
		}
		return
	}

	taken := sets.New[netip.Addr]()
	take := func(f *frontend, addr netip.Addr) bool {
		free := a.Pool.has(addr) && !taken.Has(addr)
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
			if addr, found := a.Pool.pick(f.name, taken); found {
				take(f, addr)
			} else {
				f.noAddress = newProblem(gatewayv1.GatewayReasonAddressNotAssigned, "All %d addresses of the pool are taken", len(a.Pool))
			}
		}
		slices.SortFunc(f.bound, netip.Addr.Compare)
		f.advertised = f.bound
	}
}

func (a Addressing) share(f *frontend) {
	for _, addr := range f.requested {
		if !slices.Contains(a.Advertise, addr) {
			f.noAddress = newProblem(gatewayv1.GatewayReasonAddressNotUsable, "%s is not an address of the gateway, which has no address pool", addr)
			return
		}
	}
	f.bound, f.advertised = []netip.Addr{a.Bind}, a.Advertise
}

// appendAddr ignores text that is no address.
func appendAddr(addrs []netip.Addr, text string) []netip.Addr {
	if addr, err := netip.ParseAddr(text); err == nil {
		return append(addrs, addr)
	}
	return addrs
}
