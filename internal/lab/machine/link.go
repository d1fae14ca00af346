package machine

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
)

// Limit is how many machines a process can have at once.
const Limit = 255

// PodRange has the Pods of all machines.
var PodRange = netip.MustParsePrefix("10.244.0.0/16")

// The router's end of a link stays while its machine is off, and knows the machine's MAC
// address for good. So packets for a dead machine vanish, and nobody reports it unreachable.
const (
	routerMAC  = "02:00:00:00:00:01"
	machineMAC = "02:00:00:00:00:02"
)

// A Link joins one machine to the router. Machines share none, so all that they send to
// each other passes the router's filters.
type Link struct {
	// Addr is the machine's address, and Gateway the router's.
	Addr, Gateway netip.Addr
	// Pods is routed to the machine.
	Pods netip.Prefix

	number int
}

var links struct {
	sync.Mutex
	used [Limit]bool
}

func newLink(ctx context.Context) (Link, error) {
	links.Lock()
	defer links.Unlock()
	free := slices.Index(links.used[:], false)
	if free < 0 {
		return Link{}, fmt.Errorf("there are addresses for only %d machines", Limit)
	}
	links.used[free] = true
	n := byte(free + 1)
	l := Link{
		Gateway: netip.AddrFrom4([4]byte{172, 30, n, 1}),
		Addr:    netip.AddrFrom4([4]byte{172, 30, n, 2}),
		Pods:    netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, n, 0}), 24),
		number:  int(n),
	}
	err := ip(ctx,
		fmt.Sprintf("link add %s address %s type bridge", l.bridge(), routerMAC),
		fmt.Sprintf("link set %s up", l.bridge()),
		fmt.Sprintf("address add %s/24 dev %s", l.Gateway, l.bridge()),
		fmt.Sprintf("neighbour add %s lladdr %s dev %s nud permanent", l.Addr, machineMAC, l.bridge()),
		fmt.Sprintf("route add %s via %s", l.Pods, l.Addr),
	)
	if err != nil {
		return Link{}, fmt.Errorf("the kernel must have bridges: run `modprobe bridge`: %w", err)
	}
	return l, nil
}

func (l Link) bridge() string { return "link" + strconv.Itoa(l.number) }

func (l Link) veth() string { return "veth" + strconv.Itoa(l.number) }

// plug gives the network namespace of a process its eth0.
func (l Link) plug(ctx context.Context, pid int) error {
	err := ip(ctx,
		fmt.Sprintf("link add %s type veth peer name eth0 address %s netns %d", l.veth(), machineMAC, pid),
		fmt.Sprintf("link set %s master %s up", l.veth(), l.bridge()),
	)
	if err != nil {
		return fmt.Errorf("the kernel must have veth devices: run `modprobe veth`: %w", err)
	}
	path, err := programs.Find("ip")
	if err != nil {
		return err
	}
	// Without the blackhole, a packet for a pod that is gone would go back to the router.
	commands := fmt.Sprintf(`link set lo up
link set eth0 up
address add %s/24 dev eth0
route add default via %s
route add blackhole %s
`, l.Addr, l.Gateway, l.Pods)
	_, err = programs.Run(ctx, commands, "nsenter", "--net", "--target", strconv.Itoa(pid), path, "-batch", "-")
	return err
}

func (l Link) unplug() error { return ip(context.Background(), "link delete "+l.veth()) }

// remove frees the link's addresses. The kernel would delete the veth too, but in its own time.
func (l Link) remove() {
	_ = l.unplug()
	if ip(context.Background(), "link delete "+l.bridge()) == nil {
		links.Lock()
		defer links.Unlock()
		links.used[l.number-1] = false
	}
}
