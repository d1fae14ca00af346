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

// testimony is the result of one round of connections to the kubelets.
type testimony struct {
	answered map[string]bool
	// routed means that most renewing nodes answered. Otherwise silence proves
	// nothing: there may be no way from here to any node.
	routed bool
}

func (t testimony) alive(node string) bool { return t.answered[node] }

func (t testimony) dead(node string) bool {
	answered, asked := t.answered[node]
	return t.routed && asked && !answered
}

type kubelet struct {
	node    string
	address netip.AddrPort
}

// summons lists the kubelets of the counted nodes, or none outside a hold. The
// renewing ones come last, so that their answers vouch for the route as it was
// after the late ones were tried.
func (j *judge) summons() []kubelet {
	if !j.status.Phase.Held() || j.status.released {
		return nil
	}
	var late, renewing []kubelet
	for name, counts := range j.counted {
		node, err := j.nodes.Get(name)
		if !counts || err != nil || j.pulses[name] == nil {
			continue
		}
		if address, ok := kubeletAddress(node); ok && j.monitor.Late(name) {
			late = append(late, kubelet{name, address})
		} else if ok {
			renewing = append(renewing, kubelet{name, address})
		}
	}
	return append(late, renewing...)
}

// kubeletAddress takes IP addresses only: DNS may be what has failed.
func kubeletAddress(node *corev1.Node) (netip.AddrPort, bool) {
	port := uint16(cmp.Or(node.Status.DaemonEndpoints.KubeletEndpoint.Port, defaultKubeletPort))
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == kind {
				return netip.AddrPortFrom(ip, port), true
			}
		}
	}
	return netip.AddrPort{}, false
}

func (j *judge) hear(answered map[string]bool) {
	renewing, reached := 0, 0
	for name, ok := range answered {
		if !j.monitor.Late(name) {
			renewing++
			if ok {
				reached++
			}
		}
	}
	j.testimony = testimony{answered: answered, routed: 2*reached > renewing}
}

func (h *Hold) runWitness(ctx context.Context) {
	limiter := flowcontrol.NewTokenBucketRateLimiter(witnessRate, 1)
	for {
		h.mu.Lock()
		kubelets, pause := h.judge.summons(), max(h.judge.status.Renewal/2, time.Second)
		h.mu.Unlock()

		if len(kubelets) > 0 {
			answered := h.knock(ctx, limiter, kubelets)
			h.mu.Lock()
			h.judge.hear(answered)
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
