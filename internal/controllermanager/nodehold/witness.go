package nodehold

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const (
	witnessRate = 100 // connections a second
	// witnessTimeout lets a lost SYN be sent once more.
	witnessTimeout     = 2500 * time.Millisecond
	defaultKubeletPort = 10250
)

type kubelet struct {
	node    string
	address netip.AddrPort
}

// probeTargets lists the kubelets to probe, or none outside a hold: those of late nodes
// that are still Ready, and then those of counted nodes that renew. Answers from
// the latter show that there was still a route after the late ones were probed.
func (e *evaluator) probeTargets() []kubelet {
	if !e.status.Held() {
		return nil
	}
	var late, renewing []kubelet
	for name := range e.leaseStates {
		node, err := e.nodes.Get(name)
		if err != nil {
			continue
		}
		_, notReady := notReadySince(node)
		switch address, ok := kubeletAddress(node); {
		case !ok, notReady:
		case e.monitor.Late(name):
			late = append(late, kubelet{name, address})
		case e.counted[name]:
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

func (h *Hold) runWitness(ctx context.Context) {
	limiter := flowcontrol.NewTokenBucketRateLimiter(witnessRate, 1)
	for {
		h.mu.Lock()
		kubelets, pause := h.evaluator.probeTargets(), max(h.evaluator.status.Renewal/4, time.Second)
		h.mu.Unlock()

		if len(kubelets) > 0 {
			answered := h.probe(ctx, limiter, kubelets)
			h.mu.Lock()
			h.evaluator.monitor.ObserveProbes(answered, h.evaluator.counted, time.Now())
			h.mu.Unlock()
		}
		if worker.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// probe connects to each kubelet and closes at once. It sends nothing.
func (h *Hold) probe(ctx context.Context, limiter flowcontrol.RateLimiter, kubelets []kubelet) map[string]bool {
	answered := make(map[string]bool, len(kubelets))
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, k := range kubelets {
		if limiter.Wait(ctx) != nil {
			break
		}
		wg.Go(func() {
			conn, err := h.dial(ctx, "tcp", k.address.String())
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
