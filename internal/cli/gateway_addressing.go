package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/pflag"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
)

// addressingFlags say where the gateway listens.
type addressingFlags struct {
	pool, advertise []string
	bind, service   string
}

func (f *addressingFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.pool, "address-pool", nil, "local addresses, prefixes or ranges (A-B), of which each Gateway and Service gets its own")
	flags.StringVar(&f.bind, "bind-address", "", "without a pool, the address that all listeners share (default: all addresses)")
	flags.StringSliceVar(&f.advertise, "advertise-address", nil, "without a pool, the addresses in statuses (default: --bind-address, or that of the default route)")
	flags.StringVar(&f.service, "advertise-service", "", "without a pool or --advertise-address, the NAMESPACE/NAME of a Service in front of the gateway, whose addresses go in statuses")
}

func (f *addressingFlags) parse() (a graph.Addressing, err error) {
	if len(f.pool) > 0 {
		if f.bind != "" || len(f.advertise) > 0 {
			return a, errors.New("--address-pool cannot be combined with --bind-address or --advertise-address")
		}
		if a.Pool, err = graph.ParsePool(f.pool); err != nil {
			return a, fmt.Errorf("--address-pool: %w", err)
		}
		return a, nil
	}

	if f.bind != "" {
		if a.Bind, err = netip.ParseAddr(f.bind); err != nil {
			return a, fmt.Errorf("--bind-address: %w", err)
		}
	}
	for _, text := range f.advertise {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return a, fmt.Errorf("--advertise-address: %w", err)
		}
		a.Advertise = append(a.Advertise, addr)
	}
	if len(a.Advertise) > 0 {
		return a, nil
	}
	a.Advertise = reachableAt(a.Bind)
	if a.Service.Namespace, a.Service.Name, _ = strings.Cut(f.service, "/"); f.service != "" && (a.Service.Namespace == "" || a.Service.Name == "" || strings.Contains(a.Service.Name, "/")) {
		return a, fmt.Errorf("--advertise-service: %q is not NAMESPACE/NAME", f.service)
	}
	return a, nil
}

// reachableAt guesses as kube-apiserver does. A machine with no default route can
// still serve, so it is no error to find nothing.
func reachableAt(bind netip.Addr) []netip.Addr {
	if bind.IsValid() && !bind.IsUnspecified() {
		return []netip.Addr{bind}
	}
	ip, _ := utilnet.ChooseHostInterface()
	if addr, found := netip.AddrFromSlice(ip); found {
		return []netip.Addr{addr.Unmap()}
	}
	return nil
}
