package sentinel

import (
	"cmp"
	"context"
	"hash/crc32"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// observersPerNode leaves a quorum when one of them is down too.
const observersPerNode = 3

// member is a node whose agent is ready.
type member struct {
	node, zone string
	address    netip.AddrPort
}

// assignPeers follows the agents' pods. It goes by the API alone, so all writers agree.
func (w *Writer) assignPeers(ctx context.Context) {
	for {
		members := map[string]member{}
		for pod, address := range w.caches.agentAddresses() {
			node, exists := w.caches.nodes.Get(cache.NewObjectName("", pod.Spec.NodeName))
			if exists && nodehold.PodReady(pod) && pod.DeletionTimestamp == nil {
				members[node.Name] = member{node.Name, node.Labels[corev1.LabelTopologyZone], address}
			}
		}
		w.agents.setMembers(slices.Collect(maps.Values(members)))

		if worker.Sleep(ctx, hold.PeerInterval/2) != nil {
			return
		}
		select {
		case <-w.caches.agentsChanged:
		case <-ctx.Done():
			return
		}
	}
}

// choosePeers returns whom each member watches.
//
// The members stand in a ring, in an order that mixes the zones. A member's observers are
// among the few that follow it, from other zones if possible. So none watches more than
// that few, however uneven the zones, and one that comes or goes changes only its neighbours.
func choosePeers(members []member) map[string][]member {
	position := func(m member) uint32 { return crc32.ChecksumIEEE([]byte(m.node)) }
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(cmp.Compare(position(a), position(b)), cmp.Compare(a.node, b.node))
	})
	peers := make(map[string][]member, len(members))
	for i, m := range members {
		var elsewhere, nearby []string
		for step := 1; step <= min(wire.MaxPeers, len(members)-1); step++ {
			if next := members[(i+step)%len(members)]; next.zone != m.zone {
				elsewhere = append(elsewhere, next.node)
			} else {
				nearby = append(nearby, next.node)
			}
		}
		observers := slices.Concat(elsewhere, nearby)
		for _, observer := range observers[:min(observersPerNode, len(observers))] {
			peers[observer] = append(peers[observer], m)
		}
	}
	return peers
}
