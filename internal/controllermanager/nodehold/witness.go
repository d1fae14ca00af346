package nodehold

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/flowcontrol"
)

const (
	witnessRate = 100 // connections a second
	// witnessTimeout lets a lost SYN be sent once more.
	witnessTimeout     = 2500 * time.Millisecond
	defaultKubeletPort = 10250
)

// testimony is what the witness has heard of one node. Only rounds count in which
// most renewing nodes answered. Without a route to the nodes, silence proves
// nothing, and an answer comes from something else.
type testimony struct {
	answeredAt   time.Time
	silentRounds int // since then, in a row
}

// dead takes two rounds: in one, the route may have returned between trying the
// late nodes and trying the renewing ones.
func (t testimony) dead() bool { return t.silentRounds >= 2 }

type kubelet struct {
	node    string
	address netip.AddrPort
}

// summons lists the kubelets to try, or none outside a hold: those of late nodes
// that are not marked, and then those of counted nodes that renew. Answers from
// these vouch for the route as it was after the late ones were tried.
func (j *judge) summons() []kubelet {
	if !j.status.Phase.Held() || j.status.released {
		return nil
	}
	var late, renewing []kubelet
	for name := range j.pulses {
		node, err := j.nodes.Get(name)
		if err != nil {
			continue
		}
		_, marked := markedAt(node)
		switch address, ok := kubeletAddress(node); {
		case !ok, marked:
		case j.monitor.Late(name):
			late = append(late, kubelet{name, address})
		case j.counted[name]:
			renewing = append(renewing, kubelet{name, address})
		}
	}
	return append(late, renewing...)
}

// kubeletAddress takes IP addresses only, since DNS may be what has failed, and
// none that is link-local or cannot be a machine's.
func kubeletAddress(node *corev1.Node) (netip.AddrPort, bool) {
	port := uint16(cmp.Or(node.Status.DaemonEndpoints.KubeletEndpoint.Port, defaultKubeletPort))
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == kind && (ip.IsGlobalUnicast() || ip.IsLoopback()) {
				return netip.AddrPortFrom(ip, port), true
			}
		}
	}
	return netip.AddrPort{}, false
}

func (j *judge) hear(answered map[string]bool, now time.Time) {
	renewing, reached := 0, 0
	for name, ok := range answered {
		if j.counted[name] && !j.monitor.Late(name) {
			renewing++
			if ok {
				reached++
			}
		}
	}
	for name, ok := range answered {
		heard := j.testimony[name]
		switch {
		case 2*reached <= renewing:
			heard.silentRounds = 0
		case !ok:
			heard.silentRounds++
		case j.monitor.Late(name):
			heard = testimony{answeredAt: now}
		default: // it renews; should it die, this answer must not delay its marking
			heard = testimony{}
		}
		j.testimony[name] = heard
	}
}

func (h *Hold) runWitness(ctx context.Context) {
	limiter := flowcontrol.NewTokenBucketRateLimiter(witnessRate, 1)
	for {
		h.mu.Lock()
		kubelets, pause := h.judge.summons(), max(h.judge.status.Renewal/4, time.Second)
		h.mu.Unlock()

		if len(kubelets) > 0 {
			answered := h.knock(ctx, limiter, kubelets)
			h.mu.Lock()
			h.judge.hear(answered, time.Now())
			h.mu.Unlock()
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// knock connects to each kubelet and closes at once. It sends nothing.
func (h *Hold) knock(ctx context.Context, limiter flowcontrol.RateLimiter, kubelets []kubelet) map[string]bool {
	answered := make(map[string]bool, len(kubelets))
	dialer := net.Dialer{Timeout: witnessTimeout}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, k := range kubelets {
		if limiter.Wait(ctx) != nil {
			break
		}
		wg.Go(func() {
			conn, err := dialer.DialContext(ctx, "tcp", k.address.String())
			result := "silent"
			if err == nil {
				result = "answered"
				_ = conn.Close()
			}
			h.metrics.connections.WithLabelValues(result).Inc()
			mu.Lock()
			defer mu.Unlock()
			answered[k.node] = err == nil
		})
	}
	wg.Wait()
	if ctx.Err() != nil {
		return nil // those were not refusals
	}
	return answered
}
